//! What is done to each tile: the pipeline with its storage decided and its buffers assigned.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::input::{DenseView, Input};
use super::support::PatternId;
use crate::{BinaryOp, Csr, Pattern, Ramp, RowAggregate, Shape, UnaryOp};

/// The position of an instruction, which stands for its result.
pub(super) type ValueId = usize;

/// The cells of a value, of which a tile holds its share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    Dense(Shape),
    /// One cell for each entry of the pattern, handled as a column.
    Entries(PatternId),
}

#[derive(Debug)]
pub(super) enum Op {
    Constant(f64),
    /// Read where it lies.
    View(DenseView),
    /// Read where they lie.
    StoredEntries(Csr),
    /// A copy as doubles, in row order.
    Widen(DenseView<f32>),
    Ramp(Ramp),
    /// A copy in row order, with sides of length one repeated.
    Expand(ValueId),
    Unary(UnaryOp, ValueId),
    Binary(BinaryOp, ValueId, ValueId),
    Select([ValueId; 3]),
    /// The operand has this many columns.
    RowAggregate(RowAggregate, ValueId, usize),
    /// The right operand is dense with adjacent cells in its rows, or sparse.
    Product(ValueId, Input),
    /// The entries of `left %*% t(right)`.
    SampledProduct(ValueId, DenseView),
    /// The cells of a dense value, or of other entries, at this value's entries.
    Sample(ValueId),
    /// Entries as dense cells.
    Scatter(ValueId),
}

#[derive(Debug)]
pub(super) struct Instruction {
    pub(super) op: Op,
    pub(super) extent: Extent,
    /// Where the result goes, if it is computed.
    pub(super) buffer: usize,
}

#[derive(Debug, Default)]
pub(super) struct Program {
    pub(super) instructions: Vec<Instruction>,
    pub(super) patterns: Vec<Arc<Pattern>>,
    pub(super) buffers: usize,
    pub(super) rows: usize,
}

impl Op {
    pub(super) fn is_computed(&self) -> bool {
        !matches!(self, Self::Constant(_) | Self::View(_) | Self::StoredEntries(_))
    }

    fn inputs(&self) -> impl Iterator<Item = ValueId> + use<> {
        let (ids, count) = match *self {
            Self::Constant(_) | Self::View(_) | Self::StoredEntries(_) | Self::Widen(_) | Self::Ramp(_) => ([0; 3], 0),
            Self::Expand(x) | Self::Unary(_, x) | Self::RowAggregate(_, x, _) | Self::Sample(x) | Self::Scatter(x) => {
                ([x, 0, 0], 1)
            }
            Self::Product(x, _) | Self::SampledProduct(x, _) => ([x, 0, 0], 1),
            Self::Binary(_, x, y) => ([x, y, 0], 2),
            Self::Select(ids) => (ids, 3),
        };
        ids.into_iter().take(count)
    }
}

impl Program {
    pub(super) fn push(&mut self, op: Op, extent: Extent) -> ValueId {
        self.instructions.push(Instruction { op, extent, buffer: 0 });
        self.instructions.len() - 1
    }

    /// The average number of a value's cells in a row.
    pub(super) fn width(&self, value: ValueId) -> usize {
        match self.instructions[value].extent {
            Extent::Dense(shape) => shape.cols,
            Extent::Entries(id) => self.patterns[id].columns().len().div_ceil(self.patterns[id].rows().max(1)),
        }
    }

    /// Whether each tile reads or writes all of its own rows of the value. A repeated row is shared by all tiles, and a
    /// view that is only sampled is hardly read.
    pub(super) fn is_read_by_rows(&self, value: ValueId) -> bool {
        let Instruction { op, extent, .. } = &self.instructions[value];
        let is_sampled = || self.instructions.iter().any(|user| matches!(user.op, Op::Sample(x) if x == value));
        match extent {
            Extent::Dense(shape) => {
                shape.rows == self.rows && (op.is_computed() || self.patterns.is_empty() || !is_sampled())
            }
            Extent::Entries(_) => true,
        }
    }

    /// Lets values share a buffer when their lives do not overlap, so that a long chain stays in L1.
    pub(super) fn assign_buffers(&mut self, results: impl Iterator<Item = ValueId>) {
        let mut last_use: SmallVec<[_; 16]> = smallvec![usize::MAX; self.instructions.len()];
        for (id, instruction) in self.instructions.iter().enumerate() {
            instruction.op.inputs().for_each(|input| last_use[input] = id);
        }
        results.for_each(|result| last_use[result] = usize::MAX);
        let mut free = SmallVec::<[_; 8]>::new();
        for id in 0..self.instructions.len() {
            if self.instructions[id].op.is_computed() {
                self.instructions[id].buffer = free.pop().unwrap_or(self.buffers);
                self.buffers = self.buffers.max(self.instructions[id].buffer + 1);
            }
            for input in self.instructions[id].op.inputs() {
                if last_use[input] == id && self.instructions[input].op.is_computed() {
                    last_use[input] = usize::MAX;
                    free.push(self.instructions[input].buffer);
                }
            }
        }
    }
}
