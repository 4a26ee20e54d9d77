//! Keeps the coordinator's own matrices within memory. They cannot spill, so what outgrows their share goes to the
//! workers, and what the workers could not hold even on disk is refused before any of it is made.

use std::sync::Arc;

use matloom_dml::Span;
use matloom_kernels::{Block, Kernel, KernelError, Operand, ReusingAllocator, Shape, Storage};

use super::blocked::{Form, form};
use super::choice::{enclosing, updates_remote};
use super::cluster::update_targets;
use super::cost::read_bytes;
use super::estimate::{self, Described, Estimate, area};
use super::{Arrangement, Machines, Placer};
use crate::{RunError, Stored, Task};

/// The coordinator always has room for this many bytes.
const SMALL_BYTES: f64 = ReusingAllocator::COUNTED_FROM as f64;
/// The share of the memory that its matrices may keep, and the share that they may take during one task.
const KEPT_SHARE: f64 = 0.5;
const PASSING_SHARE: f64 = 0.875;
/// A block is cut to this share of a worker's memory, so that a task's operands and results fit with room to spare.
const BLOCK_SHARE: f64 = 1.0 / 16.0;
/// Where workers only lend their disks, a task that reads up to this share from them still runs in the coordinator.
const FETCHED_SHARE: f64 = 1.0 / 256.0;

/// The processes of a running job, as far as their memory goes.
pub trait Host: Send + Sync {
    /// What the coordinator has allocated for itself; `None` unless it is under the same limit as each worker.
    fn own_bytes(&self) -> Option<usize>;

    /// Has a worker in the coordinator's process spill until `bytes` are free.
    fn make_room(&self, bytes: usize) -> Result<(), RunError>;

    /// The disk space of the worker that has least.
    fn spill_space(&self) -> usize;
}

/// The host of a plan that is not run.
pub(super) struct Unlimited;

impl Host for Unlimited {
    fn own_bytes(&self) -> Option<usize> {
        None
    }

    fn make_room(&self, _: usize) -> Result<(), RunError> {
        Ok(())
    }

    fn spill_space(&self) -> usize {
        usize::MAX
    }
}

/// What a task would add to the coordinator's memory: at its height, and once it is done.
struct Growth {
    passing: f64,
    kept: f64,
}

/// The address of a block's values, and how many blocks share them.
fn sharing(block: &Block) -> Option<(usize, usize)> {
    fn of<T>(values: &Arc<T>) -> Option<(usize, usize)> {
        Some((Arc::as_ptr(values).addr(), Arc::strong_count(values)))
    }
    match block.storage() {
        Storage::Zero => None,
        Storage::Dense(cells) => of(cells),
        Storage::Single(cells) => of(cells),
        Storage::Sparse(csr) => of(csr.shared_values()),
    }
}

/// The bytes of the operand's block, if nothing but `operands` holds it, divided among those that do.
fn freed_bytes(operand: &Operand<Stored>, operands: &[Operand<Stored>]) -> f64 {
    let Some(Stored::Local(block)) = operand.source() else { return 0.0 };
    let Some(shared @ (_, holders)) = sharing(block) else { return 0.0 };
    let is_holder =
        |other: &&Operand<_>| matches!(other.source(), Some(Stored::Local(b)) if sharing(b) == Some(shared));
    let is_freed = holders == 1 || (holders <= operands.len() && operands.iter().filter(is_holder).count() == holders);
    if is_freed { block.bytes() as f64 / holders as f64 } else { 0.0 }
}

/// Whether an update of `target` can write to the cells that it has.
fn is_reused(target: &Operand<Stored>, operands: &[Operand<Stored>]) -> bool {
    target.source().is_some_and(|source| source.sparse_cells().is_none()) && freed_bytes(target, operands) > 0.0
}

/// A bound on the new bytes of a pipeline's results that is far cheaper than their estimate.
#[inline]
fn most_result_bytes(kernel: &Kernel, operands: &[Operand<Stored>]) -> f64 {
    let Kernel::Pipeline(pipeline) = kernel else { return f64::INFINITY };
    let targets = update_targets(kernel).map(|(_, target)| &operands[target]);
    let targets = targets.filter(|target| !is_reused(target, operands)).filter_map(Operand::source).map(Stored::shape);
    let Shape { rows, cols } = enclosing(operands.iter().map(Operand::shape).chain(targets));
    8.0 * area(Shape::new(rows.max(cols), cols)) * pipeline.outputs.len() as f64
}

impl Machines {
    /// The most bytes that a block should have.
    pub(super) fn block_bytes(&self) -> f64 {
        BLOCK_SHARE * self.memory as f64
    }
}

impl Placer {
    pub(super) fn block_bytes(&self) -> f64 {
        self.machines.block_bytes()
    }

    fn share(&self, share: f64) -> f64 {
        share * self.machines.memory as f64
    }

    /// Whether the coordinator can grow so. If it can, the room is made.
    #[inline]
    fn take_room(&self, Growth { passing, kept }: Growth) -> Result<bool, RunError> {
        if passing.max(kept) < SMALL_BYTES {
            return Ok(true);
        }
        let own = self.host.own_bytes().unwrap_or(0) as f64;
        let fits = |bytes: f64, share| bytes < SMALL_BYTES || own + bytes <= self.share(share);
        if !fits(kept, KEPT_SHARE) || !fits(passing, PASSING_SHARE) {
            return Ok(false);
        }
        self.host.make_room(passing as usize).map(|()| true)
    }

    /// Whether the task can go straight to the coordinator's kernels, with nothing to place.
    #[inline]
    pub fn stays_local(&self, task: &Task, operands: &[Operand<Stored>]) -> Result<bool, RunError> {
        if !self.only_overflows {
            return Ok(self.is_local());
        }
        if operands.iter().any(|operand| matches!(operand.source(), Some(Stored::Remote(_)))) {
            return Ok(false);
        }
        let bound = most_result_bytes(&task.kernel, operands);
        if bound <= self.share(FETCHED_SHARE) && self.take_room(Growth { passing: bound, kept: bound })? {
            return Ok(true);
        }
        let sized = |operand: &Operand<Stored>| match operand.source() {
            // Its value may decide whether a sparse operand stays sparse, as in `S > mean(S)`.
            Some(Stored::Local(block))
                if block.shape() == Shape::SCALAR && update_targets(&task.kernel).next().is_none() =>
            {
                Operand::Fill { value: block.get(0, 0), shape: operand.shape() }
            }
            _ => operand.as_ref().map(|source| Arrangement::of(source).size),
        };
        let described: Vec<_> = operands.iter().map(sized).collect();
        self.has_room_for(&task.kernel, operands, &described, &vec![false; operands.len()])
    }

    fn has_room_for(
        &self,
        kernel: &Kernel,
        operands: &[Operand<Stored>],
        described: &[Described],
        remote: &[bool],
    ) -> Result<bool, RunError> {
        let fetched: f64 = described.iter().zip(remote).filter(|(_, remote)| **remote).map(|x| read_bytes(x.0)).sum();
        if updates_remote(kernel, remote) || (self.only_overflows && fetched > self.share(FETCHED_SHARE)) {
            return Ok(false);
        }
        let made: f64 = estimate::results(kernel, described).into_iter().map(Estimate::bytes).sum();
        let targets = update_targets(kernel).filter(|&(_, target)| is_reused(&operands[target], operands));
        let reused: f64 =
            targets.filter_map(|(_, target)| described[target].source()).map(|target| target.bytes()).sum();
        let freed: f64 = operands.iter().map(|operand| freed_bytes(operand, operands)).sum();
        // What is fetched comes in parts, which are then assembled.
        self.take_room(Growth { passing: 2.0 * fetched + made - reused, kept: made - freed })
    }

    /// Whether a task runs on the workers, once memory has had its say on `wanted`.
    pub(super) fn goes_to_workers(
        &self,
        task: &Task,
        operands: &[Operand<Stored>],
        described: &[Described],
        remote: &[bool],
        wanted: bool,
    ) -> Result<bool, RunError> {
        let kernel = &task.kernel;
        if self.is_local() || (!wanted && self.has_room_for(kernel, operands, described, remote)?) {
            return Ok(false);
        }
        if !wanted && !updates_remote(kernel, remote) {
            match form(kernel, &described.iter().map(Operand::shape).collect::<Vec<_>>(), &self.machines) {
                None => return Ok(false),
                Some(Form::Whole) if self.host.own_bytes().is_none() => return Ok(false),
                Some(_) => {}
            }
        }
        if most_result_bytes(kernel, operands) <= self.share(1.0) {
            return Ok(true);
        }
        let read: f64 = described.iter().filter_map(Operand::source).map(|source| source.bytes()).sum();
        let is_vast = |size: &Estimate| size.bytes() > read.max(self.share(1.0));
        let Some(size) = estimate::results(kernel, described).into_iter().find(is_vast) else { return Ok(true) };
        let allowed =
            self.machines.memory.saturating_add(self.host.spill_space()).saturating_mul(self.machines.workers);
        if size.bytes() <= allowed as f64 {
            return Ok(true);
        }
        // An estimate from sparse operands may be far too high. Then only the kernel can tell.
        if described.iter().filter_map(Operand::source).any(|source| source.sparse_cells().is_some()) {
            return Ok(wanted || remote.contains(&true));
        }
        let error = KernelError::OverCapacity { shape: size.shape, needed: size.bytes() as u128, allowed };
        Err(RunError::Kernel { error, site: task.site() })
    }

    /// Whether a matrix that the coordinator has made outside any kernel may stay there.
    pub(super) fn may_stay(&self, size: Estimate) -> bool {
        let own = self.host.own_bytes().map_or(size.bytes(), |own| own as f64);
        self.is_local() || size.bytes() < SMALL_BYTES || own <= self.share(KEPT_SHARE)
    }

    /// Whether the coordinator could keep so many more bytes.
    pub fn could_keep(&self, bytes: f64) -> bool {
        self.is_local()
            || bytes < SMALL_BYTES
            || self.host.own_bytes().unwrap_or(0) as f64 + bytes <= self.share(KEPT_SHARE)
    }

    /// Whether a result of the workers may come back to the coordinator.
    pub(super) fn may_return(&self, size: Estimate) -> bool {
        size.bytes() <= self.block_bytes().max(SMALL_BYTES) && self.could_keep(size.bytes())
    }

    /// Makes room for a matrix or a frame that the script needs whole.
    pub fn make_room_to_collect(&self, needed: usize, site: Span) -> Result<(), RunError> {
        let allowed = self.machines.memory;
        if needed > allowed && self.host.own_bytes().is_some() {
            return Err(RunError::Kernel { error: KernelError::OverBudget { needed, allowed }, site });
        }
        self.host.make_room(needed)
    }
}
