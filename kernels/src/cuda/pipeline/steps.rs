//! The steps of a pipeline that is being run. Row aggregates and products are stored; a cell-wise step is computed
//! again by each kernel that needs it, which costs less than a trip to memory.

use std::collections::BTreeSet;

use super::support::Support;
use crate::cuda::counters::Family;
use crate::cuda::expression::{Expression, Input};
use crate::cuda::gpu::Gpu;
use crate::cuda::matrix::{Cell, Dense, Matrix, Value};
use crate::cuda::source::Term;
use crate::cuda::sparse::Sparse;
use crate::cuda::{Outcome, product, reduce};
use crate::pipeline::{Step, StepId};
use crate::{Aggregate, BinaryOp, Block, Operand, Pipeline, RowAggregate, Shape, UnaryOp};

/// A kernel's parameters must fit in 4 KiB. A step has up to three inputs, each of which is within this limit.
const MOST_WORDS: usize = 160;

enum State {
    Stored(Value),
    /// A dense product, put off because it may be needed only at a sparse matrix's entries.
    Factors(Value, Value),
    /// A cell-wise step, with the steps that a kernel reads to compute it.
    Pending(BTreeSet<StepId>),
}

pub(super) struct Steps<'a> {
    pub(super) gpu: &'a mut Gpu,
    steps: &'a [Step],
    shapes: Vec<Shape>,
    states: Vec<State>,
    supports: Vec<Option<Support>>,
}

impl<'a> Steps<'a> {
    /// Runs what has to be stored before any output can be computed.
    pub(super) fn prepare(gpu: &'a mut Gpu, pipeline: &'a Pipeline, operands: &[Operand<Matrix>]) -> Outcome<Self> {
        let shapes = pipeline.step_shapes(&operands.iter().map(Operand::shape).collect::<Vec<_>>());
        let mut this = Self { gpu, steps: &pipeline.steps, shapes, states: Vec::new(), supports: Vec::new() };
        for (id, &step) in pipeline.steps.iter().enumerate() {
            let state = this.start(step, operands)?;
            let support = match &state {
                State::Stored(value) => Support::of(value),
                State::Factors(..) => None,
                State::Pending(_) => this.find_support(id)?,
            };
            let is_too_wide = matches!(&state, State::Pending(reads) if this.words(reads) > MOST_WORDS);
            this.states.push(state);
            this.supports.push(support);
            if is_too_wide {
                this.value(id)?;
            }
        }
        Ok(this)
    }

    fn start(&mut self, step: Step, operands: &[Operand<Matrix>]) -> Outcome<State> {
        Ok(match step {
            Step::Load(operand) => State::Stored(Value::new(self.gpu, &operands[operand])?),
            Step::RowAggregate(aggregate, x) => State::Stored(Value::Dense(self.reduce_rows(aggregate, x)?)),
            Step::Product { left, right } => match (self.value(left)?, Value::new(self.gpu, &operands[right])?) {
                (left, right) if Support::of(&left).is_none() && Support::of(&right).is_none() => {
                    State::Factors(left, right)
                }
                (left, right) => State::Stored(product::multiply(self.gpu, &left, &right)?),
            },
            _ => State::Pending(step.inputs().fold(BTreeSet::new(), |mut reads, input| {
                match &self.states[input] {
                    State::Pending(inner) => reads.extend(inner),
                    _ => reads.extend([input]),
                }
                reads
            })),
        })
    }

    fn words(&self, reads: &BTreeSet<StepId>) -> usize {
        let words = |&id: &StepId| {
            if matches!(self.states[id], State::Stored(Value::Fill(..))) { 1 } else { Input::MOST_WORDS }
        };
        reads.iter().map(words).sum()
    }

    fn find_support(&mut self, id: StepId) -> Outcome<Option<Support>> {
        let of = |input: StepId| self.supports[input].as_ref()?.broadcast(self.shapes[id]);
        Ok(match self.steps[id] {
            Step::Unary(op, x) => of(x).map(|x| Support { background: op.apply(x.background), ..x }),
            Step::Binary(op, x, y) => match (of(x), of(y)) {
                (Some(x), None) if op == BinaryOp::Divide && x.is_sparse() && self.shapes[y] != self.shapes[id] => {
                    self.has_no_zero(y)?.then_some(x)
                }
                (x, y) => Support::binary(op, x, y),
            },
            Step::Select { test, yes, no } => of(test).and_then(|test| {
                let chosen = of(if test.background != 0.0 { yes } else { no })?;
                let background = chosen.background;
                Some(test.union(chosen, background))
            }),
            _ => None,
        })
    }

    /// Scaling rows or columns keeps a matrix sparse, unless some `0 / 0` makes NaN.
    fn has_no_zero(&mut self, id: StepId) -> Outcome<bool> {
        let value = self.value(id)?;
        Ok(reduce::count_zeros(self.gpu, &value)? == 0)
    }

    /// The step's cells, computed and kept.
    pub(super) fn value(&mut self, id: StepId) -> Outcome<Value> {
        let shape = self.shapes[id];
        let value = match &self.states[id] {
            State::Stored(value) => return Ok(value.clone()),
            State::Factors(left, right) => product::multiply(self.gpu, left, right)?,
            State::Pending(_) => match self.supports[id].clone() {
                Some(support) if support.is_sparse() => Value::Sparse(self.entries(id, &support)?),
                Some(support) if support.constant() == Some(0.0) && self.may_be_zero_block(id) => {
                    Matrix::zero(shape).into()
                }
                _ => match self.steps[id] {
                    Step::Unary(UnaryOp::Single, x) if !matches!(self.states[x], State::Pending(_)) => {
                        match self.value(x)? {
                            single @ Value::Single(_) => single,
                            _ => self.stored::<f32>(id)?,
                        }
                    }
                    Step::Unary(UnaryOp::Single, _) => self.stored::<f32>(id)?,
                    _ => self.stored::<f64>(id)?,
                },
            },
        };
        self.states[id] = State::Stored(value.clone());
        Ok(value)
    }

    /// Zeros that are kept dense are doubles, which a rounded step must not become.
    fn may_be_zero_block(&self, id: StepId) -> bool {
        Block::prefers_sparse(self.shapes[id], 0) || !matches!(self.steps[id], Step::Unary(UnaryOp::Single, _))
    }

    fn stored<T: Cell>(&mut self, id: StepId) -> Outcome<Value> {
        let out = Dense::unwritten(self.shapes[id]);
        self.expression(id, None)?.store(self.gpu, Family::CellWise, &out)?;
        Ok(T::value(out))
    }

    /// The step's cells at the entries of its drivers.
    fn entries(&mut self, id: StepId, support: &Support) -> Outcome<Sparse> {
        if let State::Stored(Value::Sparse(sparse)) = &self.states[id] {
            return Ok(sparse.clone());
        }
        let driver = support.positions(self.gpu)?;
        self.expression(id, Some(&driver))?.store_entries(self.gpu, &driver)
    }

    /// The entries of a step that sparse operands drive, and the value of its other cells.
    fn driven(&mut self, id: StepId) -> Outcome<Option<(Sparse, f64)>> {
        let Some(support) = self.supports[id].clone().filter(|support| !support.drivers.is_empty()) else {
            return Ok(None);
        };
        Ok(Some((self.entries(id, &support)?, support.background)))
    }

    /// The step as a function of stored values, to be computed in every cell, or at the entries of `driver`.
    pub(super) fn expression(&mut self, id: StepId, driver: Option<&Sparse>) -> Outcome<Expression> {
        let mut needed = vec![false; id + 1];
        needed[id] = true;
        for step in (0..=id).rev() {
            if needed[step] && matches!(self.states[step], State::Pending(_)) {
                self.simplified(step).inputs().for_each(|input| needed[input] = true);
            }
        }
        let (mut expression, mut terms) = (Expression::default(), vec![0; id + 1]);
        for step in (0..=id).filter(|&step| needed[step]) {
            terms[step] = match (&self.states[step], self.simplified(step)) {
                (State::Pending(_), Step::Unary(op, x)) => expression.push(Term::Unary(op, terms[x])),
                (State::Pending(_), Step::Binary(op, x, y)) => expression.push(Term::Binary(op, terms[x], terms[y])),
                (State::Pending(_), Step::Select { test, yes, no }) => {
                    expression.push(Term::Select { test: terms[test], yes: terms[yes], no: terms[no] })
                }
                _ => expression.input(self.input(step, driver)?),
            };
        }
        Ok(expression)
    }

    /// CUDA's `pow` is slow, and need not square exactly.
    fn simplified(&self, id: StepId) -> Step {
        match self.steps[id] {
            Step::Binary(BinaryOp::Power, x, y)
                if self.supports[y].as_ref().and_then(Support::constant) == Some(2.0) =>
            {
                Step::Binary(BinaryOp::Multiply, x, x)
            }
            step => step,
        }
    }

    fn input(&mut self, id: StepId, driver: Option<&Sparse>) -> Outcome<Input> {
        Ok(match (&self.states[id], driver) {
            (State::Factors(left, right), Some(driver)) if driver.shape() == self.shapes[id] => {
                Input::Factors(left.to_dense(self.gpu)?, right.to_dense(self.gpu)?)
            }
            (State::Stored(Value::Sparse(sparse)), Some(driver)) if sparse.lines_up_with(driver) => {
                Input::Entries(sparse.values().clone())
            }
            _ => Input::from(&self.value(id)?),
        })
    }

    fn reduce_rows(&mut self, aggregate: RowAggregate, id: StepId) -> Outcome<Dense> {
        if let RowAggregate::Value(_) = aggregate
            && let Some((entries, background)) = self.driven(id)?
        {
            return reduce::sparse_rows(self.gpu, aggregate.into(), &entries, background);
        }
        let cells = self.expression(id, None)?;
        reduce::rows(self.gpu, aggregate.into(), &cells, self.shapes[id])
    }

    pub(super) fn reduce_columns(&mut self, aggregate: Aggregate, id: StepId) -> Outcome<Dense> {
        if let Some((entries, background)) = self.driven(id)? {
            let transposed = entries.transpose(self.gpu)?;
            return Ok(reduce::sparse_rows(self.gpu, aggregate.into(), &transposed, background)?.transpose());
        }
        let cells = self.expression(id, None)?;
        reduce::columns(self.gpu, aggregate.into(), &cells, self.shapes[id])
    }

    pub(super) fn reduce_all(&mut self, aggregate: Aggregate, id: StepId) -> Outcome<Dense> {
        let (cells, shape) = match self.driven(id)? {
            Some((entries, background)) => {
                let rows = Value::Dense(reduce::sparse_rows(self.gpu, aggregate.into(), &entries, background)?);
                (Expression::of(&rows), rows.shape())
            }
            None => (self.expression(id, None)?, self.shapes[id]),
        };
        reduce::all(self.gpu, aggregate.into(), &cells, shape)
    }
}
