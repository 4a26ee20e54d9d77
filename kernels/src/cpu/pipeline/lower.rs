//! Lowers a pipeline to a program, from the outputs backwards: each step is computed as dense cells, at the entries of
//! a pattern, or both, as its users ask.

use smallvec::SmallVec;

use super::input::{Cells, DenseView, Input};
use super::program::{Extent, Op, Program, ValueId};
use super::sink::Sink;
use super::store::{Destination, EntryStore};
use super::support::{PatternId, Supports};
use crate::cpu::room;
use crate::pipeline::{Output, Step, StepId};
use crate::{BinaryOp, KernelError, Pipeline, Precision, Shape, UnaryOp};

/// Rows shorter than this are copied into one run of cells, since a loop for each row would be mostly overhead.
const NARROW: usize = 64;
/// Above this share of a product's cells, computing all of them is faster than computing only those needed.
const SAMPLE_PRODUCT_UP_TO: f64 = 0.1;

pub(super) fn lower(
    pipeline: &Pipeline,
    shapes: &[Shape],
    supports: Supports,
    inputs: Vec<Input>,
    destinations: Vec<Option<Destination>>,
    precisions: &[Precision],
) -> Result<(Program, Vec<Sink>), KernelError> {
    let (instructions, rows) = (Vec::with_capacity(shapes.len() + 2), pipeline.rows_of_steps(shapes));
    let program = Program { instructions, rows, ..Program::default() };
    let lowered = vec![SmallVec::new(); shapes.len()];
    let mut lowering = Lowering { steps: &pipeline.steps, shapes, supports, inputs, program, lowered };
    let outputs = pipeline.outputs.iter().zip(destinations).zip(precisions);
    let sinks = outputs.map(|((&output, destination), &precision)| lowering.sink(output, destination, precision));
    let sinks = sinks.collect::<Result<Vec<_>, _>>()?;
    let mut program = lowering.program;
    program.patterns = lowering.supports.patterns;
    program.assign_buffers(sinks.iter().flat_map(Sink::values));
    Ok((program, sinks))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// A view may have any strides, and a constant is one cell.
    Dense,
    /// One run of cells, with sides repeated up to this shape.
    Flat(Shape),
    Entries(PatternId),
}

struct Lowering<'a> {
    steps: &'a [Step],
    shapes: &'a [Shape],
    supports: Supports,
    inputs: Vec<Input>,
    program: Program,
    /// The forms in which each step has been computed.
    lowered: Vec<SmallVec<[(Form, ValueId); 1]>>,
}

impl Lowering<'_> {
    fn sink(
        &mut self,
        output: Output,
        destination: Option<Destination>,
        precision: Precision,
    ) -> Result<Sink, KernelError> {
        Ok(match (output, destination) {
            (Output::Cells(step) | Output::Update { value: step, .. }, Some(destination)) => {
                let step = match self.steps[step] {
                    // Writing to single cells does the rounding.
                    Step::Unary(UnaryOp::Single, x) if precision == Precision::Single => x,
                    _ => step,
                };
                let mut value = self.by_rows(step)?;
                if let Op::View(DenseView { cells: Cells::InPlace(_), .. }) = self.program.instructions[value].op {
                    value = self.value(step, Form::Flat(self.shapes[step]))?;
                }
                Sink::Store(value, destination)
            }
            (Output::Cells(step) | Output::Update { value: step, .. }, None) => {
                let pattern = self.supports.of_step[step].expect("an output with no destination is sparse");
                let store = EntryStore::new(self.shapes[step], self.supports.patterns[pattern].clone(), precision)?;
                Sink::StoreEntries(self.value(step, Form::Entries(pattern))?, store)
            }
            (Output::Total(aggregate, step), _) => {
                let entries = self.supports.of_step[step].map(|pattern| self.supports.entries(pattern));
                let has_zeros = entries.is_some_and(|entries| entries < self.shapes[step].cells());
                Sink::Total { aggregate, value: self.sparse_or_by_rows(step)?, has_zeros }
            }
            (Output::Columns(aggregate, step), _) => {
                let pattern = self.supports.of_step[step].map(|pattern| self.supports.patterns[pattern].clone());
                Sink::Columns { aggregate, value: self.sparse_or_by_rows(step)?, cols: self.shapes[step].cols, pattern }
            }
            (Output::CrossProduct { left, right }, _) => {
                let shape = Shape::new(self.shapes[left].cols, self.shapes[right].cols);
                // Only the right side's columns are vectorized, and only a sparse left side skips its zeros.
                let swap = match [left, right].map(|step| self.supports.of_step[step].is_some()) {
                    [false, false] => {
                        shape.rows.next_multiple_of(8) * shape.cols < shape.cols.next_multiple_of(8) * shape.rows
                    }
                    [left, _] => !left,
                };
                let (left, right, shape) = if swap { (right, left, shape.transposed()) } else { (left, right, shape) };
                let (left, right) = (self.sparse_or_strided(left)?, self.sparse_or_by_rows(right)?);
                Sink::CrossProduct { left, right, shape, transpose: swap }
            }
        })
    }

    fn sparse_or_by_rows(&mut self, step: StepId) -> Result<ValueId, KernelError> {
        match self.supports.of_step[step] {
            Some(pattern) => self.value(step, Form::Entries(pattern)),
            None => self.by_rows(step),
        }
    }

    fn sparse_or_strided(&mut self, step: StepId) -> Result<ValueId, KernelError> {
        match (self.supports.of_step[step], self.supports.constants[step]) {
            (None, None) => self.value(step, Form::Dense),
            _ => self.sparse_or_by_rows(step),
        }
    }

    /// Every cell of the step, with those of a row adjacent.
    fn by_rows(&mut self, step: StepId) -> Result<ValueId, KernelError> {
        let (value, shape) = (self.value(step, Form::Dense)?, self.shapes[step]);
        let usable = match &self.program.instructions[value].op {
            Op::Constant(_) => shape == Shape::SCALAR,
            Op::View(view) => view.is_flat() || (view.has_rows() && shape.cols >= NARROW),
            _ => true,
        };
        if usable { Ok(value) } else { self.value(step, Form::Flat(shape)) }
    }

    /// The step as an operand of a cell-wise step of `shape`.
    fn cell_operand(&mut self, step: StepId, shape: Shape) -> Result<ValueId, KernelError> {
        let own = self.shapes[step];
        if self.supports.constants[step].is_some() || own == Shape::SCALAR {
            self.value(step, Form::Dense)
        } else if own == shape || shape.cols >= NARROW {
            self.by_rows(step)
        } else {
            self.value(step, Form::Flat(shape))
        }
    }

    fn value(&mut self, step: StepId, form: Form) -> Result<ValueId, KernelError> {
        if let Some(&(_, value)) = self.lowered[step].iter().find(|(known, _)| *known == form) {
            return Ok(value);
        }
        if let Step::Unary(UnaryOp::Single, x) = self.steps[step]
            && self.fits_single(x)
        {
            return self.value(x, form);
        }
        let (op, extent) = match (form, self.supports.constants[step]) {
            (Form::Dense, Some(value)) => (Op::Constant(value), Extent::Dense(Shape::SCALAR)),
            (Form::Dense, None) => (self.dense(step)?, Extent::Dense(self.shapes[step])),
            (Form::Flat(shape), _) => (Op::Expand(self.value(step, Form::Dense)?), Extent::Dense(shape)),
            (Form::Entries(pattern), _) => (self.entries(step, pattern)?, Extent::Entries(pattern)),
        };
        let value = self.program.push(op, extent);
        self.lowered[step].push((form, value));
        Ok(value)
    }

    /// Whether rounding the step is sure to change nothing.
    fn fits_single(&self, step: StepId) -> bool {
        use BinaryOp::{And, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual, Or};
        match self.steps[step] {
            Step::Load(operand) => matches!(self.inputs[operand], Input::Single(_)),
            Step::Unary(op, _) => matches!(op, UnaryOp::Single | UnaryOp::Not | UnaryOp::Sign),
            Step::Binary(op, ..) => {
                matches!(op, Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual | And | Or)
            }
            _ => false,
        }
    }

    fn dense(&mut self, step: StepId) -> Result<Op, KernelError> {
        if let Some(pattern) = self.supports.of_step[step] {
            return Ok(Op::Scatter(self.value(step, Form::Entries(pattern))?));
        }
        let shape = self.shapes[step];
        Ok(match self.steps[step] {
            Step::Load(operand) => match &self.inputs[operand] {
                Input::Dense(view) => Op::View(view.clone()),
                Input::Single(view) => Op::Widen(view.clone()),
                Input::Ramp(ramp) => Op::Ramp(*ramp),
                Input::Constant(..) | Input::Sparse(..) => unreachable!("these have a constant or a pattern"),
            },
            Step::RowAggregate(aggregate, x) => {
                Op::RowAggregate(aggregate, self.sparse_or_by_rows(x)?, self.shapes[x].cols)
            }
            Step::Product { left, right } => {
                let right = match &self.inputs[right] {
                    Input::Dense(view) if view.is_flat() || (view.has_rows() && shape.cols > 1) => {
                        Input::Dense(view.clone())
                    }
                    input @ Input::Sparse(csr, size) if csr.values().len() < size.cells() / 16 => input.clone(),
                    Input::Constant(0.0, size) if !size.is_empty() => {
                        room::check_sparse(*size, 0)?;
                        Input::Sparse(crate::Csr::empty(size.rows), *size)
                    }
                    input => Input::Dense(input.to_dense(false)?),
                };
                Op::Product(self.sparse_or_strided(left)?, right)
            }
            cell_wise => cell_op(cell_wise, |x| self.cell_operand(x, shape))?,
        })
    }

    fn entries(&mut self, step: StepId, pattern: PatternId) -> Result<Op, KernelError> {
        let (own, shape) = (self.supports.of_step[step], self.shapes[step]);
        let is_repeated = shape.cols == 1 || shape.rows != self.supports.patterns[pattern].rows();
        if is_repeated || self.supports.constants[step].is_some() {
            return Ok(Op::Sample(self.value(step, Form::Dense)?));
        }
        Ok(match self.steps[step] {
            cell_wise if cell_wise.is_cell_wise() => cell_op(cell_wise, |x| {
                self.value(x, if self.supports.constants[x].is_some() { Form::Dense } else { Form::Entries(pattern) })
            })?,
            Step::Load(operand) => match (&self.inputs[operand], own) {
                (Input::Sparse(csr, _), Some(own)) if own == pattern => Op::StoredEntries(csr.clone()),
                _ => Op::Sample(self.value(step, own.map_or(Form::Dense, Form::Entries))?),
            },
            Step::Product { left, right } if self.is_worth_sampling(left, right, pattern, shape) => {
                let transposed = match &self.inputs[right] {
                    Input::Dense(view) if view.transposed => DenseView { transposed: false, ..view.clone() },
                    input => input.to_dense(true)?,
                };
                Op::SampledProduct(self.by_rows(left)?, transposed)
            }
            _ => Op::Sample(self.value(step, Form::Dense)?),
        })
    }

    fn is_worth_sampling(&self, left: StepId, right: usize, pattern: PatternId, shape: Shape) -> bool {
        self.supports.of_step[left].is_none()
            && self.shapes[left].cols > 0
            && !matches!(self.inputs[right], Input::Sparse(..))
            && self.supports.entries(pattern) as f64 <= SAMPLE_PRODUCT_UP_TO * shape.cells() as f64
    }
}

fn cell_op(step: Step, mut operand: impl FnMut(StepId) -> Result<ValueId, KernelError>) -> Result<Op, KernelError> {
    Ok(match step {
        Step::Unary(op, x) => Op::Unary(op, operand(x)?),
        Step::Binary(op, x, y) => Op::Binary(op, operand(x)?, operand(y)?),
        Step::Select { test, yes, no } => Op::Select([operand(test)?, operand(yes)?, operand(no)?]),
        _ => unreachable!("the step is cell-wise"),
    })
}
