//! Finds the steps that are zero outside a sparse pattern, so that they are computed only at its entries.
//!
//! This is where a zero that meets NaN or infinity in `*` gives 0. Every other operator is checked against the actual
//! values: `0 / 0` stays NaN.

use std::sync::Arc;

use super::input::Input;
use crate::cpu::room;
use crate::pipeline::{Step, StepId};
use crate::{BinaryOp, Block, Csr, KernelError, Pattern, Pipeline, Shape};

pub(super) type PatternId = usize;

#[derive(Debug)]
pub(super) struct Supports {
    pub(super) patterns: Vec<Arc<Pattern>>,
    /// For each step, a pattern outside which it is zero.
    pub(super) of_step: Vec<Option<PatternId>>,
    /// For each step, its value if that is the same in every cell.
    pub(super) constants: Vec<Option<f64>>,
}

pub(super) fn analyze(pipeline: &Pipeline, shapes: &[Shape], inputs: &[Input]) -> Result<Supports, KernelError> {
    let (of_step, constants) = (Vec::with_capacity(shapes.len()), Vec::with_capacity(shapes.len()));
    let mut analysis =
        Analysis { pipeline, shapes, inputs, found: Supports { patterns: Vec::new(), of_step, constants } };
    let rows = pipeline.rows_of_steps(shapes);
    for (id, &step) in pipeline.steps.iter().enumerate() {
        let constant = analysis.constant(step);
        // Small zero matrices are cheaper as constants than as patterns.
        let is_large_zero = constant == Some(0.0) && shapes[id].rows == rows && shapes[id].cells() >= 1 << 16;
        let support = if is_large_zero && Block::prefers_sparse(shapes[id], 0) {
            room::check_sparse(shapes[id], 0)?;
            Some(analysis.found.intern(Csr::empty(rows).pattern()))
        } else if constant.is_none() {
            analysis.support(id, step)
        } else {
            None
        };
        analysis.found.constants.push(constant);
        analysis.found.of_step.push(support);
    }
    Ok(analysis.found)
}

impl Supports {
    fn intern(&mut self, pattern: &Arc<Pattern>) -> PatternId {
        self.patterns.iter().position(|known| Arc::ptr_eq(known, pattern) || known == pattern).unwrap_or_else(|| {
            self.patterns.push(Arc::clone(pattern));
            self.patterns.len() - 1
        })
    }

    pub(super) fn entries(&self, pattern: PatternId) -> usize {
        self.patterns[pattern].columns().len()
    }

    fn union(&mut self, a: PatternId, b: PatternId) -> PatternId {
        if a == b || self.entries(b) == 0 {
            return a;
        }
        if self.entries(a) == 0 {
            return b;
        }
        let (a, b) = (&self.patterns[a], &self.patterns[b]);
        let union = Csr::from_rows(a.rows(), |row, builder| {
            let mut others = b.row(row).iter().copied().peekable();
            for &col in a.row(row) {
                while let Some(other) = others.next_if(|&other| other <= col) {
                    builder.push(other as usize, f64::from(other < col));
                }
                builder.push(col as usize, 1.0);
            }
            others.for_each(|other| builder.push(other as usize, 1.0));
        });
        self.intern(union.pattern())
    }
}

struct Analysis<'a> {
    pipeline: &'a Pipeline,
    shapes: &'a [Shape],
    inputs: &'a [Input],
    found: Supports,
}

impl Analysis<'_> {
    fn constant(&self, step: Step) -> Option<f64> {
        let known = &self.found.constants;
        match step {
            Step::Load(operand) => match self.inputs[operand] {
                Input::Constant(value, _) => Some(value),
                _ => None,
            },
            Step::Unary(op, x) => Some(op.apply(known[x]?)),
            Step::Binary(op, x, y) => Some(op.apply(known[x]?, known[y]?)),
            Step::Select { test, yes, no } => known[if known[test]? != 0.0 { yes } else { no }],
            Step::RowAggregate(..) | Step::Product { .. } => None,
        }
    }

    fn support(&mut self, id: StepId, step: Step) -> Option<PatternId> {
        // A pattern of one row would be wrong for a result that repeats the row.
        let of = |input: StepId| self.found.of_step[input].filter(|_| self.shapes[input] == self.shapes[id]);
        match step {
            Step::Load(operand) => match &self.inputs[operand] {
                Input::Sparse(csr, _) => Some(self.found.intern(csr.pattern())),
                _ => None,
            },
            Step::Unary(op, x) => of(x).filter(|_| op.apply(0.0) == 0.0),
            Step::Binary(BinaryOp::Multiply | BinaryOp::And, x, y) => {
                of(x).into_iter().chain(of(y)).min_by_key(|&pattern| self.found.entries(pattern))
            }
            Step::Binary(op, x, y) => match (of(x), of(y)) {
                (Some(a), Some(b)) => (op.apply(0.0, 0.0) == 0.0).then(|| self.found.union(a, b)),
                (Some(a), None) => self.always(y, |y| op.apply(0.0, y) == 0.0).then_some(a),
                (None, Some(b)) => self.always(x, |x| op.apply(x, 0.0) == 0.0).then_some(b),
                (None, None) => None,
            },
            Step::Select { test, yes, no } => {
                let is_zero = |input: StepId| self.found.constants[input] == Some(0.0);
                let otherwise = if is_zero(no) { None } else { Some(of(no)?) };
                let chosen = if is_zero(yes) { otherwise? } else { of(test).or(of(yes))? };
                Some(otherwise.map_or(chosen, |otherwise| self.found.union(chosen, otherwise)))
            }
            Step::RowAggregate(..) | Step::Product { .. } => None,
        }
    }

    /// Whether every cell of a constant or of a stored vector passes `test`.
    fn always(&self, step: StepId, test: impl Fn(f64) -> bool) -> bool {
        if let Some(value) = self.found.constants[step] {
            return test(value);
        }
        let Step::Load(operand) = self.pipeline.steps[step] else { return false };
        let Shape { rows, cols } = self.shapes[step];
        let all = |get: &dyn Fn(usize, usize) -> f64| (0..rows).all(|row| (0..cols).all(|col| test(get(row, col))));
        (rows == 1 || cols == 1)
            && match &self.inputs[operand] {
                Input::Dense(view) => {
                    let cells = view.whole();
                    all(&|row, col| cells.get(row, col))
                }
                Input::Single(view) => {
                    let cells = view.whole();
                    all(&|row, col| cells.get(row, col).into())
                }
                Input::Ramp(ramp) => all(&|row, col| ramp.get(row, col)),
                Input::Constant(..) | Input::Sparse(..) => false,
            }
    }
}
