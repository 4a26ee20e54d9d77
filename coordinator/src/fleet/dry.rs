//! The executor of `explain`: it places tasks as a real one would, with estimates in place of cells.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard};

use matloom_compiler::placement::{
    Arrangement, Cluster, Decision, Estimate, ExecutionOptions, Handle, Machines, Placer, result_shapes,
};
use matloom_compiler::{Executor, PlanOptions, RunError, Stored, Task};
use matloom_dml::Span;
use matloom_kernels::{Block, Kernel, Operand, Shape};
use rustc_hash::FxHashMap;

use super::Explanation;
use super::survey::{self, Report};
use crate::files::PathPolicy;
use crate::lock;
use crate::script::{Event, Placeholder, Program};

/// Workers that do nothing. A handle is the shape of its block.
struct Imaginary;

impl Cluster for Imaginary {
    fn put(&self, _: Span, _: usize, cells: Operand<Block>) -> Result<Handle, RunError> {
        Ok(Arc::new(cells.shape()))
    }

    fn send(&self, _: Span, _: usize, _: usize, cells: Operand<Handle>, _: usize) -> Result<Handle, RunError> {
        Ok(Arc::new(cells.shape()))
    }

    fn fetch(&self, _: Span, parts: Vec<(usize, Operand<Handle>)>) -> Result<Vec<Block>, RunError> {
        Ok(parts.iter().map(|(_, cells)| Block::zero(cells.shape())).collect())
    }

    fn run(&self, _: Span, _: usize, kernel: &Kernel, operands: Vec<Operand<Handle>>) -> Result<Vec<Handle>, RunError> {
        let shape_of =
            |handle: &Handle| *handle.downcast_ref::<Shape>().expect("a cluster is only given its own handles");
        Ok(result_shapes(kernel, &operands, shape_of).into_iter().map(|shape| Arc::new(shape) as Handle).collect())
    }

    fn run_here(&self, _: Span, kernel: &Kernel, operands: Vec<Operand<Block>>) -> Result<Vec<Block>, RunError> {
        Ok(result_shapes(kernel, &operands, Block::shape).into_iter().map(Block::zero).collect())
    }

    fn wait(&self) -> Result<(), RunError> {
        Ok(())
    }

    fn computes(&self) -> bool {
        false
    }
}

/// One task, or one matrix from outside any kernel. Matrices are numbered in the order that they are made.
pub(super) struct Record {
    pub kernel: Option<Kernel>,
    pub sites: Vec<Span>,
    /// A source with no number is one that no task has made.
    pub operands: Vec<Operand<(Option<usize>, Shape)>>,
    pub results: Vec<(usize, Arrangement)>,
    pub decision: Decision,
}

pub(super) enum Entry {
    Task(Record),
    Control(Event),
}

#[derive(Default)]
struct Trace {
    entries: Vec<Entry>,
    /// By the address of each matrix. One that reuses an address replaces the entry.
    numbers: FxHashMap<usize, usize>,
    matrices: usize,
}

fn address(stored: &Stored) -> Option<usize> {
    match stored {
        Stored::Remote(matrix) if !(matrix.as_ref() as &dyn Any).is::<Placeholder>() => {
            Some(Arc::as_ptr(matrix).addr())
        }
        _ => None,
    }
}

impl Trace {
    fn push(&mut self, mut record: Record, results: &[Stored]) {
        for result in results {
            self.numbers.extend(address(result).map(|address| (address, self.matrices)));
            record.results.push((self.matrices, Arrangement::of(result)));
            self.matrices += 1;
        }
        self.entries.push(Entry::Task(record));
    }
}

pub struct DryExecutor {
    placer: Placer,
    trace: Mutex<Trace>,
    report: Option<Report>,
}

impl DryExecutor {
    /// Plans for `workers` worker processes, or for the embedded worker if that is zero. `memory` is each worker's.
    pub fn new(options: &ExecutionOptions, workers: usize, gpu: bool, memory: usize) -> Self {
        let machines = Machines { workers: workers.max(1), memory, gpu, networked: workers > 0 };
        Self { placer: Placer::new(options, machines, Arc::new(Imaginary)), trace: Mutex::default(), report: None }
    }

    /// Makes the choices that a run of `program` would make before it starts.
    pub fn optimized(self, program: &Program, paths: Arc<dyn PathPolicy>) -> Self {
        Self { report: Some(survey::optimize(program, &self.placer, paths)), ..self }
    }

    /// Whether `threads` of the CPU are likely to finish `program` before a GPU has started.
    pub fn is_brief(&self, program: &Program, paths: Arc<dyn PathPolicy>, threads: usize) -> bool {
        survey::is_brief(program, &self.placer, paths, threads)
    }

    pub fn plan_options(&self) -> PlanOptions {
        self.placer.plan_options()
    }

    /// Notes the loop or branch that the next tasks lie in.
    pub fn observe(&self, event: Event) {
        self.trace().entries.push(Entry::Control(event));
    }

    /// The tasks so far. `locate` names the file and line of an expression.
    pub fn explanation(&self, locate: &dyn Fn(Span) -> String) -> Explanation {
        Explanation::new(&self.trace().entries, self.report, locate)
    }

    /// A matrix of which the walk knows only the size is taken to lie where one that was read would.
    fn adopt(&self, stored: Stored, site: Span) -> Result<Stored, RunError> {
        let Stored::Remote(matrix) = &stored else { return Ok(stored) };
        let Some(&Placeholder { shape, sparse_cells, read_at }) = (matrix.as_ref() as &dyn Any).downcast_ref() else {
            return Ok(stored);
        };
        let size =
            Estimate::holding(shape, sparse_cells.unwrap_or(shape.cells()) as f64).stored_in(self.placer.precision());
        self.placer.place(Block::zero(shape), size, read_at.unwrap_or(site))
    }

    fn trace(&self) -> MutexGuard<'_, Trace> {
        lock(&self.trace)
    }
}

impl Executor for DryExecutor {
    fn run(&self, task: &Task, operands: Vec<Operand<Stored>>) -> Result<Vec<Stored>, RunError> {
        let mut trace = self.trace();
        let numbered =
            |stored: &Stored| (address(stored).and_then(|at| trace.numbers.get(&at).copied()), stored.shape());
        let read = operands.iter().map(|operand| operand.as_ref().map(numbered)).collect();
        let adopted = operands.into_iter().map(|operand| operand.try_map(|stored| self.adopt(stored, task.site())));
        let (results, decision) = self.placer.run(task, adopted.collect::<Result<_, _>>()?)?;
        let (kernel, sites) = (Some(task.kernel.clone()), task.sites.clone());
        trace.push(Record { kernel, sites, operands: read, results: Vec::new(), decision }, &results);
        Ok(results)
    }

    fn place(&self, block: Block, site: Span) -> Result<Stored, RunError> {
        let size = Estimate::of_block(&block);
        let stored = self.placer.place(block, size, site)?;
        let on_workers = Arrangement::of(&stored).block.is_some();
        let decision =
            Decision { on_workers, moved_bytes: if on_workers { size.bytes() } else { 0.0 }, ..Decision::default() };
        let record = Record { kernel: None, sites: vec![site], operands: Vec::new(), results: Vec::new(), decision };
        self.trace().push(record, std::slice::from_ref(&stored));
        Ok(stored)
    }

    fn collect(&self, _: Operand<Stored>, _: Span) -> Result<Block, RunError> {
        Err(RunError::NotKnown)
    }

    fn wait(&self) -> Result<(), RunError> {
        Ok(())
    }
}
