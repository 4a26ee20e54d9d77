//! Runs one job's kernels on a device, and counts what they cost. A worker process and the embedded worker share it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use matloom_formats::ObjectStorage;
use matloom_kernels::{Block, Device, DeviceCounter, Kernel, KernelError, Operand, Pipeline, Resident, View, cpu};

use crate::chore::{Chore, Done, measured};
use crate::demand::Demand;
use crate::memory::Pin;
use crate::messages::{Failure, Label, Usage};
use crate::{Held, Memory, lock};

/// A chore gets one part in this many of the budget, for about a block in its file's form and in memory's.
const CHORE_PARTS: usize = 4;

#[derive(Default)]
struct Ledger {
    usage: Usage,
    time: BTreeMap<Label, Duration>,
    latest: Label,
}

pub struct Engine {
    device: Arc<dyn Device>,
    memory: Memory,
    counters_at_start: Vec<DeviceCounter>,
    ledger: Mutex<Ledger>,
    /// With this process's own credentials.
    storage: LazyLock<ObjectStorage>,
}

fn failed(label: Label) -> impl Fn(KernelError) -> Failure {
    move |error| Failure::Kernel { error, label }
}

impl Engine {
    pub fn new(device: Arc<dyn Device>, memory: &Memory) -> Self {
        Self {
            counters_at_start: device.counters(),
            device,
            memory: memory.for_job(),
            ledger: Mutex::default(),
            storage: LazyLock::new(ObjectStorage::from_env),
        }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Takes a block from elsewhere.
    pub fn import(&self, label: Label, block: Block) -> Result<Held, Failure> {
        let bytes = block.bytes();
        let held = self.adopt(label, block)?;
        self.ledger().usage.bytes_received += bytes as u64;
        Ok(held)
    }

    /// The cells as a block in host memory, to be sent elsewhere.
    pub fn export(&self, label: Label, cells: Operand<Held>) -> Result<Block, Failure> {
        let block = self.host_cells(label, cells)?;
        self.ledger().usage.bytes_sent += block.bytes() as u64;
        Ok(block)
    }

    fn host_cells(&self, label: Label, cells: Operand<Held>) -> Result<Block, Failure> {
        let cells = match measured(cells, Held::shape) {
            Operand::View(View { source, window, transposed })
                if window.shape != source.shape()
                    && let Some(part) = source.read_window(window)? =>
            {
                let whole = Operand::whole(self.adopt(label, part)?, window.shape);
                if transposed { whole.transpose() } else { whole }
            }
            cells => cells,
        };
        let pinned = cells.map(Held::pin);
        let cells = pinned.as_ref().try_map(Pin::cells)?;
        let started = Instant::now();
        let block = self.host_block(cells).map_err(failed(label))?;
        drop(self.charge(label, started));
        Ok(block)
    }

    pub fn run(&self, label: Label, kernel: &Kernel, operands: Vec<Operand<Held>>) -> Result<Vec<Held>, Failure> {
        let demand = Demand::new(operands).narrowed(kernel, self.memory.budget(), |part| self.copy(label, part))?;
        let results = self.run_within_budget(label, kernel, demand)?;
        self.ledger().usage.kernels += 1;
        Ok(results)
    }

    fn run_within_budget(&self, label: Label, kernel: &Kernel, demand: Demand) -> Result<Vec<Held>, Failure> {
        let (allowed, bytes) = (self.memory.budget(), demand.bytes());
        let growth = demand.growth(kernel, allowed);
        let needed = bytes.saturating_add(growth.least);
        if needed > allowed {
            return Err(failed(label)(KernelError::OverBudget { needed, allowed }));
        }
        let _turn = self.memory.take_turn(bytes.saturating_add(growth.likely));
        let pins: Vec<_> = demand.blocks.into_iter().map(Held::pin).collect();
        let operands = demand.operands.into_iter().map(|operand| operand.try_map(|block| pins[block].cells()));
        let operands = operands.collect::<Result<_, _>>()?;
        let room = self.memory.set_aside(growth.likely)?;
        let given_up: Vec<_> = pins.iter().filter_map(Pin::give_up).collect();
        let started = Instant::now();
        let results = self.device.run(kernel, operands).map_err(failed(label))?;
        drop((self.charge(label, started), room, given_up, pins));
        let keep = |cells| match cells {
            // A write makes an all-zero block dense, which placement cannot always foresee.
            Resident::Host(block) if block.is_dense() && block.bytes() > allowed => {
                self.adopt(label, block.compacted().map_err(failed(label))?)
            }
            cells => self.hold(cells),
        };
        results.into_iter().map(keep).collect()
    }

    /// A window as a block of its own. If it is on disk, the rest of its block may stay there.
    fn copy(&self, label: Label, part: Operand<Held>) -> Result<Held, Failure> {
        if let Operand::View(View { source, window, transposed: false }) = &part
            && let Some(block) = source.read_window(*window)?
        {
            return self.adopt(label, block);
        }
        Ok(self.run_within_budget(label, &Pipeline::copy().into(), Demand::new(vec![part]))?.remove(0))
    }

    /// Charges the wait for a block from elsewhere.
    pub(crate) fn await_block<T>(&self, wait: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let block = wait();
        self.ledger().usage.moving_time += started.elapsed();
        block
    }

    pub fn chore(&self, label: Label, chore: &Chore, operands: Vec<Operand<Held>>) -> Result<Done<Held>, Failure> {
        let operands = operands.into_iter().map(|cells| self.host_cells(label, cells)).collect::<Result<_, _>>()?;
        let room = self.memory.set_aside(self.memory.budget() / CHORE_PARTS)?;
        let started = Instant::now();
        let Done { report, results } = chore.perform(operands, &self.storage);
        drop((self.charge(label, started), room));
        let keep = |block| self.adopt(label, block);
        let results = match results {
            Ok(blocks) => Ok(blocks.into_iter().map(keep).collect::<Result<_, _>>()?),
            Err(refusal) => Err(refusal),
        };
        Ok(Done { report: keep(report)?, results })
    }

    /// Waits for the device. A fault is put down to the latest work.
    pub fn synchronize(&self) -> Result<(), Failure> {
        self.device.synchronize().map_err(|error| failed(self.ledger().latest)(error))
    }

    pub fn usage(&self) -> Usage {
        let since_start = |mut counter: DeviceCounter| {
            if let Some(before) = self.counters_at_start.iter().find(|before| before.name == counter.name) {
                counter.count = counter.count.saturating_sub(before.count);
                counter.bytes = counter.bytes.saturating_sub(before.bytes);
                counter.time = counter.time.saturating_sub(before.time);
            }
            counter
        };
        let counters = self.device.counters().into_iter().map(since_start).collect();
        let ledger = self.ledger();
        let time = ledger.time.iter().map(|(&label, &time)| (label, time)).collect();
        Usage { peak_memory: self.memory.peak(), spilling: self.memory.spilling(), time, counters, ..ledger.usage }
    }

    fn host_block(&self, cells: Operand<Resident>) -> Result<Block, KernelError> {
        match cells {
            Operand::View(View { source: Resident::Host(source), window, transposed }) => {
                cpu::materialize(Operand::View(View { source, window, transposed }))
            }
            Operand::View(View { source, window, transposed: false }) if window.shape == source.shape() => {
                self.device.fetch(&source)
            }
            part => self.device.fetch(&self.device.run(&Pipeline::copy().into(), vec![part])?[0]),
        }
    }

    fn adopt(&self, label: Label, block: Block) -> Result<Held, Failure> {
        self.hold(self.device.adopt(block).map_err(failed(label))?)
    }

    fn hold(&self, cells: Resident) -> Result<Held, Failure> {
        Held::new(cells, &self.device, &self.memory)
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    fn charge(&self, label: Label, started: Instant) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger();
        *ledger.time.entry(label).or_default() += started.elapsed();
        ledger.latest = label;
        ledger
    }
}
