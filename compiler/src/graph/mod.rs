//! Records matrix operators as the script meets them, and has them run when a value is needed.
//!
//! Shapes are exact from the moment that an operator is recorded. Callers check them first, and report a mismatch in
//! the script's terms; the methods here only assert it.

mod extract;
mod matrix;
mod operators;
mod rounding;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use matloom_dml::Span;
use matloom_kernels::{Block, Kernel, Operand, Pipeline, Precision, Shape, View, Window};
pub use matrix::Matrix;
pub use operators::Per;
use smallvec::SmallVec;

use self::extract::{Demand, Extraction};
use self::matrix::{Node, Operation, State};
use crate::plan::Planner;
use crate::plan::dag::Op;
use crate::{Executor, PlanOptions, RunError, Stored, Task};

/// The graph runs when this many operators are pending, which bounds the time to plan and the depth of any recursion.
const MAX_PENDING: usize = 256;

pub struct Graph {
    executor: Arc<dyn Executor>,
    planner: RefCell<Planner>,
    precision: Precision,
    site: Cell<Span>,
    /// In the order that they were recorded, so each comes after its inputs.
    pending: RefCell<Vec<Weak<Node>>>,
    has_pending_update: Cell<bool>,
    waits: Cell<u64>,
    /// Views that are better copied than kept, should they live long: see [`is_wasteful`].
    wasteful_views: RefCell<Vec<Weak<Node>>>,
    /// Once a run has failed, some matrices have no value, and every later call gives the same error.
    failure: RefCell<Option<RunError>>,
}

impl Graph {
    pub fn new(executor: Arc<dyn Executor>, options: PlanOptions) -> Self {
        Self {
            executor,
            planner: RefCell::new(Planner::new(options)),
            precision: options.precision,
            site: Cell::default(),
            pending: RefCell::default(),
            has_pending_update: Cell::new(false),
            waits: Cell::new(0),
            wasteful_views: RefCell::default(),
            failure: RefCell::new(None),
        }
    }

    /// Makes graphs with the same executor and options, on other threads.
    pub fn fork(&self) -> impl Fn() -> Graph + Send + Sync + use<> {
        let (executor, options) = (Arc::clone(&self.executor), self.options());
        move || Graph::new(Arc::clone(&executor), options)
    }

    /// Names the expression that the next operators belong to.
    #[inline]
    pub fn at(&self, site: Span) {
        self.site.set(site);
    }

    /// The expression that the next operators belong to.
    pub fn site(&self) -> Span {
        self.site.get()
    }

    /// Takes a matrix that was made outside any kernel.
    pub fn load(&self, block: Block) -> Result<Matrix, RunError> {
        Ok(Matrix::ready(self.executor.place(block, self.site.get())?.into_operand()).unrounded_if(true))
    }

    /// Runs a kernel that is not fused, at once, so that its errors are this call's. It may reuse the memory of
    /// `matrices` that nothing else holds.
    pub fn apply(&self, kernel: Kernel, matrices: Vec<Matrix>) -> Result<Vec<Matrix>, RunError> {
        let borrowed: Vec<&Matrix> = matrices.iter().collect();
        let is_unrounded = rounding::kernel_leaves_unrounded(&kernel, &borrowed);
        let operands = self.compute(&borrowed)?;
        drop(matrices);
        let results = self.executor.run(&Task { kernel, sites: vec![self.site.get()] }, operands)?;
        Ok(results.into_iter().map(|result| Matrix::ready(result.into_operand()).unrounded_if(is_unrounded)).collect())
    }

    /// Computes the matrix and brings its cells here.
    pub fn block(&self, x: &Matrix) -> Result<Block, RunError> {
        self.executor.collect(self.share(x)?, self.site.get())
    }

    /// Computes one cell. From a local matrix, this allocates nothing.
    #[inline]
    pub fn cell(&self, x: &Matrix, row: usize, col: usize) -> Result<f64, RunError> {
        match x.known_cell(row, col) {
            Some(value) if self.failure.borrow().is_none() => Ok(value),
            _ => self.fetch_cell(x, row, col),
        }
    }

    #[cold]
    fn fetch_cell(&self, x: &Matrix, row: usize, col: usize) -> Result<f64, RunError> {
        let operand = self.share(x)?;
        if let Some(value) = x.known_cell(row, col) {
            return Ok(value);
        }
        let cell = operand.slice(Window { row, col, shape: Shape::SCALAR });
        let value = self.executor.collect(cell, self.site.get())?.get(0, 0);
        if x.shape() == Shape::SCALAR {
            x.0.state.replace(State::Ready(Operand::scalar(value)));
        }
        Ok(value)
    }

    /// Writes one cell. Into a local dense matrix that nothing else holds, this allocates nothing.
    #[inline]
    pub fn set_cell(&self, x: &mut Matrix, row: usize, col: usize, value: f64) -> Result<(), RunError> {
        if x.try_set_cell(row, col, value) { Ok(()) } else { self.assign_cell(x, row, col, value, Self::assign) }
    }

    #[cold]
    fn assign_cell(
        &self,
        x: &mut Matrix,
        row: usize,
        col: usize,
        value: f64,
        assign: fn(&Self, Matrix, Window, &Matrix) -> Matrix,
    ) -> Result<(), RunError> {
        // Pending readers and views may be all that share it.
        self.settle()?;
        if !x.try_set_cell(row, col, value) {
            let value = Matrix::scalar(value);
            let target = std::mem::replace(x, value.clone());
            *x = assign(self, target, Window { row, col, shape: Shape::SCALAR }, &value);
        }
        Ok(())
    }

    /// Starts computing every matrix that is still held. Free when there is none.
    #[inline]
    pub fn settle(&self) -> Result<(), RunError> {
        if !self.pending.borrow().is_empty() {
            self.run(Demand::All);
        }
        if !self.wasteful_views.borrow().is_empty() {
            self.detach_views(|_| true);
        }
        self.check()
    }

    /// Settles, and waits until the work is done.
    pub fn wait(&self) -> Result<(), RunError> {
        self.waits.set(self.waits.get() + 1);
        self.settle()?;
        self.executor.wait()
    }

    /// How often [`Graph::wait`] has been called. No work is to move across such a call.
    pub fn waits(&self) -> u64 {
        self.waits.get()
    }

    /// Computes the matrix, in a form that can go to another thread's graph.
    pub fn share(&self, x: &Matrix) -> Result<Operand<Stored>, RunError> {
        Ok(self.compute(&[x])?.remove(0))
    }

    /// The inverse of [`Graph::share`].
    pub fn adopt(&self, shared: Operand<Stored>) -> Matrix {
        let matrix = Matrix::ready(shared);
        self.watch_view(&matrix);
        matrix
    }

    pub fn options(&self) -> PlanOptions {
        self.planner.borrow().options
    }

    #[inline]
    fn check(&self) -> Result<(), RunError> {
        self.failure.borrow().as_ref().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    fn fail(&self, error: RunError) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    fn record(&self, op: Op, corner: (usize, usize), inputs: &[&Matrix], shape: Shape) -> Matrix {
        if shape.is_empty() {
            return Matrix::fill(0.0, shape);
        }
        if self.pending.borrow().len() >= MAX_PENDING {
            self.run(Demand::All);
        }
        let is_unrounded = self.leaves_unrounded(op, inputs);
        let inputs = inputs.iter().map(|&input| input.clone()).collect();
        let matrix = Matrix::new(shape, State::Pending(Operation { op, corner, inputs, site: self.site.get() }));
        self.pending.borrow_mut().push(Rc::downgrade(&matrix.0));
        self.has_pending_update.set(self.has_pending_update.get() || matches!(op, Op::Assign(_)));
        matrix.unrounded_if(is_unrounded)
    }

    fn compute(&self, matrices: &[&Matrix]) -> Result<Vec<Operand<Stored>>, RunError> {
        if matrices.iter().any(|matrix| matrix.operation().is_some()) {
            // An update can happen in place only after the other readers of its target.
            self.run(if self.has_pending_update.get() { Demand::All } else { Demand::These(matrices) });
        }
        self.check()?;
        Ok(matrices.iter().map(|matrix| matrix.operand().expect("the run has computed it").clone()).collect())
    }

    fn run(&self, demand: Demand<'_>) {
        let pending: SmallVec<[Matrix; 16]> =
            self.pending.borrow().iter().filter_map(Weak::upgrade).map(Matrix).collect();
        let Extraction { dag, arguments, outputs } = extract::extract(&pending, demand);
        // Now only `arguments` holds the matrices that nothing else needs, so a kernel may reuse their memory.
        drop(pending);
        for output in &outputs {
            output.0.state.replace(State::Ready(Operand::Fill { value: f64::NAN, shape: output.shape() }));
        }
        self.pending.borrow_mut().retain(|node| node.upgrade().is_some_and(|node| Matrix(node).operation().is_some()));
        self.has_pending_update.set(false);
        if outputs.is_empty() || self.check().is_err() {
            return;
        }
        let plan = self.planner.borrow_mut().plan(dag, arguments.operands.len());
        match plan.run(&*self.executor, arguments) {
            Ok(results) => outputs.iter().zip(results).for_each(|(output, result)| {
                output.0.state.replace(State::ready(result));
                self.watch_view(output);
            }),
            Err(error) => self.fail(error),
        }
    }

    /// Runs `x` now if it is a pending update. Its slices are then views that a further update can detach.
    fn finish_update_of(&self, x: &Matrix) {
        if x.operation().is_some_and(|operation| matches!(operation.op, Op::Assign(_))) {
            self.run(Demand::All);
        }
    }

    fn watch_view(&self, matrix: &Matrix) {
        if matches!(matrix.operand().as_deref(), Some(Operand::View(view)) if is_wasteful(view)) {
            self.wasteful_views.borrow_mut().push(Rc::downgrade(&matrix.0));
        }
    }

    /// Copies the small views of `target` that may outlive `value`, lest one of them force a copy of all of `target`.
    fn detach_views_of(&self, target: &Matrix, value: &Matrix) {
        let address = |matrix: &Matrix| matrix.operand()?.source().map(extract::address);
        let value_is_held = Rc::strong_count(&value.0) > 1;
        // One handle to each view is that of `detach_views`.
        let outlives_value = |view: &Matrix| {
            if Rc::ptr_eq(&view.0, &value.0) {
                value_is_held
            } else {
                Rc::strong_count(&view.0) > 1 + value.own_reads_of(view)
            }
        };
        if let Some(source) = address(target) {
            self.detach_views(|view| address(view) == Some(source) && outlives_value(view));
        }
    }

    fn detach_views(&self, is_chosen: impl Fn(&Matrix) -> bool) {
        self.wasteful_views.borrow_mut().retain(|node| {
            let Some(view) = node.upgrade().map(Matrix) else { return false };
            let Some(operand) = view.operand().filter(|_| is_chosen(&view)).map(|operand| operand.clone()) else {
                return true;
            };
            let copy = Task { kernel: Pipeline::copy().into(), sites: vec![self.site.get()] };
            match self.executor.run(&copy, vec![operand]) {
                Ok(mut copies) => drop(view.0.state.replace(State::ready(copies.remove(0).into_operand()))),
                Err(error) => self.fail(error),
            }
            false
        });
    }
}

/// A small part keeps all of its source alive and shared; and a part of a sparse matrix is cut out at every use.
fn is_wasteful(view: &View<Stored>) -> bool {
    let (part, whole) = (view.window.shape.cells(), view.source.shape().cells());
    part < whole && (part <= whole / 4 || view.source.sparse_cells().is_some())
}
