//! Device memory within a budget. An array moves to the device when a kernel needs it, and stays until room is needed
//! for another: then the one that was used longest ago goes back to the host.
//!
//! Invariant: only the arrays of the launch being prepared are pinned, so any launch that fits the budget can run.

mod array;
mod pool;
mod transfer;

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub(super) use array::Array;
use array::{Host, Tenant};
use pool::{Allocation, Extent, Pool};
use transfer::Transfers;

use super::counters::{Activity, Counters};
use super::foreign::{Address, Context, Plain, Stream};
use super::{Outcome, Refusal};
use crate::KernelError;

/// Keeps an array on the device until the work that uses it has been started.
#[derive(Debug)]
pub(super) struct Pin(Option<Arc<Allocation>>);

impl Pin {
    /// Null for an empty array.
    pub(super) fn address(&self) -> Address {
        self.0.as_ref().map_or(0, |allocation| allocation.extent.address)
    }
}

#[derive(Debug)]
pub(super) struct Memory {
    pub(super) counters: Counters,
    transfers: Transfers,
    pool: Arc<Pool>,
    tenants: Vec<Weak<dyn Tenant>>,
    budget: usize,
    /// The bytes that the driver has given us, spares included.
    held: usize,
    clock: u64,
}

impl Memory {
    /// More spares than a loop's body is likely to use only lengthen the search.
    const MOST_SPARES: usize = 64;

    pub(super) fn new(context: &Arc<Context>, budget: usize, timed: bool) -> Result<Self, KernelError> {
        context.keep_pooled(budget)?;
        let (transfers, pool) = (Transfers::new(Stream::new(context)?)?, Pool::new(Stream::new(context)?));
        Ok(Self { counters: Counters::new(timed), transfers, pool, tenants: Vec::new(), budget, held: 0, clock: 0 })
    }

    /// The stream of every kernel.
    pub(super) fn stream(&self) -> &Stream {
        &self.pool.stream
    }

    pub(super) fn budget(&self) -> usize {
        self.budget
    }

    /// Counts and times the work that `start` puts on the stream.
    pub(super) fn enqueue(
        &mut self,
        activity: Activity,
        bytes: usize,
        start: impl FnOnce(&Stream) -> Result<(), KernelError>,
    ) -> Result<(), KernelError> {
        let stream = &self.pool.stream;
        self.counters.time(activity, bytes, stream, || start(stream))
    }

    pub(super) fn wait(&mut self) -> Result<(), KernelError> {
        let started = Instant::now();
        self.stream().synchronize()?;
        self.counters.add(Activity::Wait, 0, started.elapsed());
        Ok(())
    }

    /// Brings the array to the device to be read.
    pub(super) fn pin<T: Plain>(&mut self, array: &Array<T>) -> Outcome<Pin> {
        self.clock += 1;
        let (host, zeroed) = {
            let mut copies = array.copies();
            copies.last_use = self.clock;
            if copies.device.is_some() || array.len() == 0 {
                return Ok(Pin(copies.device.clone()));
            }
            (copies.host.clone(), copies.zeroed)
        };
        let allocation = Arc::new(self.allocate(array.bytes(), host.is_some())?);
        let address = allocation.extent.address;
        if let Some(host) = host {
            let started = Instant::now();
            self.transfers.upload(&self.pool.stream, address, host.values())?;
            self.counters.add(Activity::Upload, array.bytes(), started.elapsed());
        } else if zeroed {
            self.stream().zero(address, array.bytes())?;
        }
        array.copies().device = Some(Arc::clone(&allocation));
        if self.tenants.len() == self.tenants.capacity() {
            self.tenants.retain(|tenant| tenant.strong_count() > 0);
            self.tenants.reserve(self.tenants.len());
        }
        self.tenants.push(array.as_tenant());
        Ok(Pin(Some(allocation)))
    }

    /// Brings the array to the device to be changed.
    pub(super) fn pin_to_write<T: Plain>(&mut self, array: &Array<T>) -> Outcome<Pin> {
        let pin = self.pin(array)?;
        array.copies().host = None;
        Ok(pin)
    }

    pub(super) fn duplicate<T: Plain>(&mut self, array: &Array<T>) -> Outcome<Array<T>> {
        let copy = Array::unwritten(array.len());
        if array.len() > 0 {
            let (from, to) = (self.pin(array)?, self.pin_to_write(&copy)?);
            let bytes = array.bytes();
            self.enqueue(Activity::DeviceCopy, bytes, |stream| stream.copy(to.address(), from.address(), bytes))?;
        }
        Ok(copy)
    }

    /// The values on the host. They are copied only if the array was written since the last time.
    pub(super) fn fetch<T: Plain>(&mut self, array: &Array<T>) -> Result<Arc<Vec<T>>, KernelError> {
        let mut copies = array.copies();
        let values = match (&copies.host, &copies.device) {
            (Some(Host::Values(values)), _) => return Ok(Arc::clone(values)),
            (Some(part), _) => return Ok(Arc::new(part.values().to_vec())),
            (None, Some(allocation)) => Arc::new(self.download(allocation.extent.address, array.len())?),
            (None, None) => {
                let mut zeros = transfer::reserve(array.len())?;
                zeros.resize(array.len(), T::default());
                return Ok(Arc::new(zeros));
            }
        };
        copies.host = Some(Host::Values(Arc::clone(&values)));
        Ok(values)
    }

    /// One value, without moving the rest.
    pub(super) fn fetch_one<T: Plain>(&mut self, array: &Array<T>, index: usize) -> Result<T, KernelError> {
        let copies = array.copies();
        Ok(match (&copies.host, &copies.device) {
            (Some(host), _) => host.values()[index],
            (None, Some(allocation)) => {
                self.download(allocation.extent.address + (index * size_of::<T>()) as u64, 1)?[0]
            }
            (None, None) => T::default(),
        })
    }

    fn download<T: Plain>(&mut self, from: Address, len: usize) -> Result<Vec<T>, KernelError> {
        self.wait()?;
        let started = Instant::now();
        let values = self.transfers.download(&self.pool.stream, from, len)?;
        self.counters.add(Activity::Download, len * size_of::<T>(), started.elapsed());
        Ok(values)
    }

    /// An upload never takes a spare: kernels may still be using it, and the upload would have to wait for them.
    fn allocate(&mut self, bytes: usize, for_upload: bool) -> Outcome<Allocation> {
        if bytes > self.budget {
            return Err(Refusal::NoRoom);
        }
        while self.pool.spares().len() > Self::MOST_SPARES {
            self.free_oldest_spare()?;
        }
        let extent = loop {
            if !for_upload && let Some(spare) = self.pool.take_spare(bytes) {
                self.counters.add(Activity::Reuse, bytes, Duration::ZERO);
                break spare;
            }
            if bytes <= self.budget - self.held
                && let Some(address) = self.ask_driver(bytes, for_upload)?
            {
                break Extent { address, bytes };
            }
            if !self.free_oldest_spare()? && !self.evict_one()? {
                return Err(Refusal::NoRoom);
            }
        };
        Ok(Allocation { extent, pool: Arc::clone(&self.pool) })
    }

    fn ask_driver(&mut self, bytes: usize, for_upload: bool) -> Result<Option<Address>, KernelError> {
        let started = Instant::now();
        let stream = if for_upload { &self.transfers.uploads } else { &self.pool.stream };
        let mut address = stream.allocate(bytes)?;
        if address.is_none() {
            // What we have freed is only the driver's again once the stream has got that far.
            self.pool.stream.synchronize()?;
            address = stream.allocate(bytes)?;
        }
        if address.is_some() {
            self.held += bytes;
            self.counters.add(Activity::Allocate, bytes, started.elapsed());
            tracing::debug!(bytes, held = self.held, budget = self.budget, "allocated device memory");
        }
        Ok(address)
    }

    fn free_oldest_spare(&mut self) -> Result<bool, KernelError> {
        let Some(spare) = self.pool.spares().pop_front() else { return Ok(false) };
        let started = Instant::now();
        self.stream().free(spare.address)?;
        self.held -= spare.bytes;
        self.counters.add(Activity::Free, spare.bytes, started.elapsed());
        Ok(true)
    }

    fn evict_one(&mut self) -> Result<bool, KernelError> {
        let idle =
            self.tenants.iter().enumerate().filter_map(|(at, tenant)| Some((tenant.upgrade()?.idle_since()?, at)));
        let Some((_, oldest)) = idle.min() else { return Ok(false) };
        if let Some(tenant) = self.tenants.swap_remove(oldest).upgrade() {
            let started = Instant::now();
            let bytes = tenant.evict(self)?;
            self.counters.add(Activity::Evict, bytes, started.elapsed());
            tracing::debug!(bytes, held = self.held, budget = self.budget, "evicted an array to the host");
        }
        Ok(true)
    }
}
