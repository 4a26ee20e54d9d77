//! The dry walk that shows a whole program to the optimizer, before any of it is placed.
//!
//! Invariant: it reads no cells of any file, and reports no error. Whatever it cannot foresee is placed as it comes.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use matloom_compiler::optimizer::{Dataflow, Flow, Summary};
use matloom_compiler::placement::{Estimate, Placer};
use matloom_compiler::{Executor, RemoteMatrix, RunError, Stored, Task};
use matloom_dml::Span;
use matloom_kernels::{Block, Operand, Precision};
use serde::Serialize;

use crate::files::{DryFiles, PathPolicy, Undescribed};
use crate::lock;
use crate::script::{Event, Placeholder, Program};

/// For the driver, a context and cuBLAS, as measured on an H100.
const GPU_START_SECONDS: f64 = 0.5;

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    summary: Summary,
    /// For the walk and the search.
    milliseconds: f64,
}

/// Plans `program`, and has `placer` follow the plan.
pub(super) fn optimize(program: &Program, placer: &Placer, paths: Arc<dyn PathPolicy>) -> Report {
    let started = Instant::now();
    let (choices, summary) = walk(program, placer, paths).state().graph.optimize();
    placer.follow(choices);
    Report { summary, milliseconds: 1e3 * started.elapsed().as_secs_f64() }
}

/// Whether `threads` of the CPU are likely to finish `program` before a GPU has started.
pub(super) fn is_brief(program: &Program, placer: &Placer, paths: Arc<dyn PathPolicy>, threads: usize) -> bool {
    // Cores share the memory's bandwidth: sixteen are about eight times as fast as one.
    let speedup = (threads as f64).powf(0.75);
    let seconds = walk(program, placer, paths).state().graph.most_seconds();
    seconds.is_some_and(|seconds| seconds / speedup < GPU_START_SECONDS)
}

fn walk(program: &Program, placer: &Placer, paths: Arc<dyn PathPolicy>) -> Arc<Survey> {
    let survey = Arc::new(Survey(Mutex::new(State {
        graph: Dataflow::new(placer.setting()),
        inputs: Vec::new(),
        precision: placer.precision(),
    })));
    let files = DryFiles::new(paths, Undescribed::Unknown);
    // The run reports the same errors when it meets them, after the output that comes before.
    drop(program.walk_dry(survey.clone(), placer.plan_options(), &files, &mut |event| survey.observe(event)));
    survey
}

struct Survey(Mutex<State>);

struct State {
    graph: Dataflow,
    /// The files that have been met. Holding each keeps its address from being used again.
    inputs: Vec<(Arc<dyn RemoteMatrix>, Flow)>,
    precision: Precision,
}

impl State {
    fn flow(&mut self, stored: Stored) -> Flow {
        let size = Estimate::holding(stored.shape(), stored.sparse_cells().unwrap_or(stored.shape().cells()) as f64)
            .stored_in(self.precision);
        let Stored::Remote(matrix) = stored else { return Flow::unplanned(size) };
        let any: &dyn Any = matrix.as_ref();
        let Some(&Placeholder { read_at: Some(site), .. }) = any.downcast_ref() else {
            return any.downcast_ref().copied().unwrap_or(Flow::unplanned(size));
        };
        if let Some(&(_, flow)) = self.inputs.iter().find(|(known, _)| Arc::ptr_eq(known, &matrix)) {
            return flow;
        }
        let flow = self.graph.file(size, site);
        self.inputs.push((matrix, flow));
        flow
    }
}

impl Survey {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    fn observe(&self, event: Event) {
        let graph = &mut self.state().graph;
        match event {
            Event::LoopEntered { trips, .. } => graph.enter_loop(trips),
            Event::LoopRepeated => graph.repeat(),
            Event::BranchEntered { .. } => graph.enter_branch(),
            Event::LoopLeft | Event::BranchLeft => graph.leave(),
            Event::NotKnown { .. } | Event::Abandoned { .. } => graph.leave_out(),
        }
    }
}

fn stored(flow: Flow) -> Stored {
    Stored::Remote(Arc::new(flow))
}

impl Executor for Survey {
    fn run(&self, task: &Task, operands: Vec<Operand<Stored>>) -> Result<Vec<Stored>, RunError> {
        let mut state = self.state();
        let operands: Vec<_> = operands.into_iter().map(|operand| operand.map(|source| state.flow(source))).collect();
        Ok(state.graph.task(task, &operands).into_iter().map(stored).collect())
    }

    fn place(&self, block: Block, site: Span) -> Result<Stored, RunError> {
        Ok(stored(self.state().graph.input(Estimate::of_block(&block), site)))
    }

    fn collect(&self, operand: Operand<Stored>, _: Span) -> Result<Block, RunError> {
        let mut state = self.state();
        let operand = operand.map(|source| state.flow(source));
        state.graph.collect(&operand);
        Err(RunError::NotKnown)
    }

    fn wait(&self) -> Result<(), RunError> {
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { initial_cost, optimal_cost, enumerated, pruned_invalid, pruned_suboptimal, costed, mismatches } =
            self.summary;
        writeln!(f, "optimizer: initial cost {initial_cost:.6} s, optimal cost {optimal_cost:.6} s")?;
        write!(f, "  plans: {enumerated} enumerated, {pruned_invalid} pruned as invalid, ")?;
        writeln!(f, "{pruned_suboptimal} pruned as suboptimal, {costed} costed")?;
        writeln!(f, "  mismatches: {mismatches}\n  time: {:.1} ms", self.milliseconds)
    }
}
