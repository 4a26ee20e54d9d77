//! Writes a step into a window of a matrix.
//!
//! Invariant: a matrix is changed in place only by the last launch of its pipeline, so one that runs out of room can
//! be tried again, and no thread overwrites a cell that another has yet to read.

use super::steps::Steps;
use crate::cuda::counters::Family;
use crate::cuda::matrix::{Cell, Dense, Matrix, Value};
use crate::cuda::sparse::{EntryList, Sparse};
use crate::cuda::{Outcome, moves};
use crate::pipeline::{OperandId, StepId};
use crate::{Block, Operand, Precision, View, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// Something else may still want the old cells.
    Shared,
    /// Only this pipeline holds the matrix, but it reads some of the window's cells from other places.
    Overlapping,
    Exclusive,
}

fn view(operands: &[Operand<Matrix>], target: OperandId) -> &View<Matrix> {
    let Operand::View(view) = &operands[target] else { unreachable!("the target of an update is a view") };
    view
}

impl Access {
    /// Counts the holders of the target's cells, so nothing may have been cloned from `operands` yet.
    pub(super) fn to(operands: &[Operand<Matrix>], target: OperandId) -> Self {
        let View { source, window, .. } = view(operands, target);
        match source {
            Matrix::Dense(whole) => Self::to_cells(operands, whole, *window),
            Matrix::Single(whole) => Self::to_cells(operands, whole, *window),
            Matrix::Sparse(_) => Self::Shared,
        }
    }

    fn to_cells<T: Cell>(operands: &[Operand<Matrix>], whole: &Dense<T>, window: Window) -> Self {
        let (mut holders, mut overlaps) = (0, false);
        for operand in operands {
            if let Operand::View(View { source, window: read, transposed }) = operand
                && let Some(other) = T::of(&source.clone().into())
                && other.array.is(&whole.array)
            {
                holders += 1;
                let is_aligned = (*read == window && !transposed) || read.intersect(window).is_none();
                // A reshape shares its cells, under other row and column numbers.
                overlaps |= !is_aligned || other.shape != whole.shape;
            }
        }
        match (holders == whole.array.holders(), overlaps) {
            (false, _) => Self::Shared,
            (true, true) => Self::Overlapping,
            (true, false) => Self::Exclusive,
        }
    }
}

pub(super) fn run(
    steps: &mut Steps<'_>,
    value: StepId,
    operands: &[Operand<Matrix>],
    target: OperandId,
    access: Access,
    precision: Precision,
) -> Outcome<Value> {
    let &View { ref source, window, .. } = view(operands, target);
    let old = Value::from(source.clone());
    let is_sparse = |input: &Matrix| match input {
        Matrix::Sparse(sparse) => Block::keeps_target_sparse(sparse.shape(), sparse.entries(), old.shape()),
        _ => false,
    };
    let is_being_filled = !operands.iter().filter_map(Operand::source).any(is_sparse);
    match (source, precision) {
        (Matrix::Sparse(old), _) if !Block::update_makes_dense(old.shape(), is_being_filled) => {
            rebuild(steps, value, old, window)
        }
        (Matrix::Dense(whole), _) if access != Access::Shared => write(steps, value, whole.clone(), window, access),
        (Matrix::Single(whole), Precision::Single) if access != Access::Shared => {
            write(steps, value, whole.clone(), window, access)
        }
        (_, Precision::Single) => {
            let copy = old.to_fresh_single(steps.gpu)?;
            write(steps, value, copy, window, Access::Shared)
        }
        (_, Precision::Double) => {
            let copy = old.to_fresh(steps.gpu)?;
            write(steps, value, copy, window, Access::Shared)
        }
    }
}

fn write<T: Cell>(
    steps: &mut Steps<'_>,
    value: StepId,
    out: Dense<T>,
    window: Window,
    access: Access,
) -> Outcome<Value> {
    if access == Access::Overlapping {
        let value = unaliased(steps, value, &out)?;
        moves::copy(steps.gpu, &value, &out.slice(window))?;
    } else {
        steps.expression(value, None)?.store(steps.gpu, Family::CellWise, &out.slice(window))?;
    }
    Ok(T::value(out))
}

fn unaliased<T: Cell>(steps: &mut Steps<'_>, value: StepId, target: &Dense<T>) -> Outcome<Value> {
    match steps.value(value)? {
        value if T::of(&value).is_some_and(|dense| !dense.array.is(&target.array)) => Ok(value),
        value => value.to_fresh(steps.gpu).map(Value::Dense),
    }
}

fn rebuild(steps: &mut Steps<'_>, value: StepId, old: &Sparse, window: Window) -> Outcome<Value> {
    let (value, shape) = (steps.value(value)?, old.shape());
    let gpu = &mut *steps.gpu;
    if !Block::prefers_sparse(shape, old.entries() + value.stored_cells()) {
        let out = old.to_dense(gpu)?;
        moves::copy(gpu, &value, &out.slice(window))?;
        return Ok(Value::Dense(out));
    }
    let parts = [(Value::Sparse(old.clone()), (0, 0)), (value, (window.row, window.col))];
    EntryList::of_parts(gpu, shape, &parts, window)?.sorted(gpu)?.into_sparse(gpu).map(Value::Sparse)
}
