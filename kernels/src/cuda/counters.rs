//! What the device has done, for `--stats`. Work on the GPU is timed by events, so timing it makes nobody wait.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::foreign::{Event, Stream};
use crate::{DeviceCounter, KernelError};

/// Kernels that are reported together. Their bytes are those of the arrays that they write to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Family {
    CellWise,
    Aggregate,
    Product,
    SparseProduct,
    Scan,
    Sort,
    Scatter,
    Move,
    SparseLayout,
    Conversion,
    Random,
    Solve,
    Image,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    Kernel(Family),
    /// A kernel of this name ran on the CPU instead.
    Fallback(&'static str),
    Cut,
    Upload,
    Download,
    DeviceCopy,
    Allocate,
    Reuse,
    Free,
    Evict,
    Wait,
    Compile,
    LoadCompiled,
}

impl Family {
    fn name(self) -> &'static str {
        match self {
            Self::CellWise => "cell-wise pipeline",
            Self::Aggregate => "aggregate",
            Self::Product => "product",
            Self::SparseProduct => "sparse product",
            Self::Scan => "scan",
            Self::Sort => "sort",
            Self::Scatter => "scatter",
            Self::Move => "moving cells",
            Self::SparseLayout => "sparse layout",
            Self::Conversion => "sparse-dense conversion",
            Self::Random => "rand",
            Self::Solve => "solve",
            Self::Image => "convolution and pooling",
        }
    }
}

impl Activity {
    fn name(self) -> String {
        match self {
            Self::Kernel(family) => return format!("on the GPU: {}", family.name()),
            Self::Fallback(kernel) => return format!("on the CPU: {kernel}"),
            Self::Cut => "cut in two to fit",
            Self::Upload => "host-to-device copy",
            Self::Download => "device-to-host copy",
            Self::DeviceCopy => "device-to-device copy",
            Self::Allocate => "allocation",
            Self::Reuse => "reuse",
            Self::Free => "freeing",
            Self::Evict => "eviction",
            Self::Wait => "waiting",
            Self::Compile => "kernel compilation",
            Self::LoadCompiled => "kernel from the disk cache",
        }
        .to_owned()
    }
}

/// Has a lock of its own, so that reading it does not wait for whoever holds the GPU. Cloning shares it.
#[derive(Clone, Debug, Default)]
pub(super) struct Totals(Arc<Mutex<BTreeMap<Activity, DeviceCounter>>>);

impl Totals {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Activity, DeviceCounter>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, activity: Activity, bytes: usize, time: Duration) {
        let mut totals = self.lock();
        let total = totals.entry(activity).or_default();
        total.count += 1;
        total.bytes += bytes as u64;
        total.time += time;
    }

    pub(super) fn report(&self) -> Vec<DeviceCounter> {
        self.lock().iter().map(|(activity, total)| DeviceCounter { name: activity.name(), ..*total }).collect()
    }
}

#[derive(Debug, Default)]
pub(super) struct Counters {
    timed: bool,
    totals: Totals,
    /// Work that has been started, with the events before and after it, oldest first.
    running: VecDeque<(Activity, Event, Event)>,
    spare_events: Vec<Event>,
}

impl Counters {
    /// The host waits once it is this many timed launches ahead of the GPU.
    const MOST_RUNNING: usize = 512;

    pub(super) fn new(timed: bool) -> Self {
        Self { timed, ..Self::default() }
    }

    pub(super) fn add(&mut self, activity: Activity, bytes: usize, time: Duration) {
        self.totals.add(activity, bytes, time);
    }

    /// Counts the work that `start` puts on `stream`.
    pub(super) fn time(
        &mut self,
        activity: Activity,
        bytes: usize,
        stream: &Stream,
        start: impl FnOnce() -> Result<(), KernelError>,
    ) -> Result<(), KernelError> {
        self.settle_until(Self::MOST_RUNNING)?;
        let before = self.timed.then(|| self.mark(stream)).transpose()?;
        start()?;
        if let Some(before) = before {
            let after = self.mark(stream)?;
            self.running.push_back((activity, before, after));
        }
        self.add(activity, bytes, Duration::ZERO);
        Ok(())
    }

    fn mark(&mut self, stream: &Stream) -> Result<Event, KernelError> {
        let event = self.spare_events.pop().map_or_else(|| Event::new(stream.context()), Ok)?;
        stream.record(&event)?;
        Ok(event)
    }

    /// Waits for the oldest work and adds its time, until no more than `running` launches are left.
    pub(super) fn settle_until(&mut self, running: usize) -> Result<(), KernelError> {
        for (activity, before, after) in self.running.drain(..self.running.len().saturating_sub(running)) {
            let time = after.since(&before)?;
            self.totals.lock().entry(activity).or_default().time += time;
            self.spare_events.extend([before, after]);
        }
        Ok(())
    }

    pub(super) fn totals(&self) -> Totals {
        self.totals.clone()
    }
}
