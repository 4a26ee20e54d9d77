//! Kernels that only move cells: copies, transposes, joins, reshapes and gathers.

use super::counters::Family;
use super::expression::Expression;
use super::gpu::{Argument, BLOCK, Gpu, WARP, WriteTo};
use super::matrix::{Cell, Dense, Target, Value};
use super::memory::Array;
use super::source::Source;
use super::sparse::EntryList;
use super::{Outcome, Refusal};
use crate::{Block, Precision, Shape, Window};

pub(super) fn copy<T: Cell>(gpu: &mut Gpu, from: &Value, to: &Dense<T>) -> Outcome<()> {
    match from {
        Value::Dense(from)
            if from.transposed && T::PRECISION == Precision::Double && to.shape.rows.min(to.shape.cols) >= WARP / 2 =>
        {
            let tiles = to.shape.rows.div_ceil(WARP).saturating_mul(to.shape.cols.div_ceil(WARP));
            gpu.launch(
                Family::Move,
                (&Source::Moves, c"transpose"),
                tiles.saturating_mul(BLOCK),
                &[from, &to.shape, &Target(to)],
            )
        }
        _ => Expression::of(from).store(gpu, Family::Move, to),
    }
}

pub(super) fn assemble<T: Cell>(gpu: &mut Gpu, shape: Shape, parts: &[(Value, (usize, usize))]) -> Outcome<Value> {
    let total =
        |cells: fn(&Value) -> usize| parts.iter().fold(0, |sum: usize, (part, _)| sum.saturating_add(cells(part)));
    if Block::prefers_sparse(shape, total(Value::stored_cells)) {
        let list = EntryList::of_parts(gpu, shape, parts, Window::default())?;
        return list.sorted(gpu)?.into_sparse(gpu).map(Value::Sparse);
    }
    let is_covered = total(|part| part.shape().cells()) == shape.cells();
    let out = if is_covered { Dense::unwritten(shape) } else { Dense::zeros(shape) };
    for &(ref part, (row, col)) in parts {
        copy(gpu, part, &out.slice(Window { row, col, shape: part.shape() }))?;
    }
    Ok(T::value(out))
}

pub(super) fn reshape(gpu: &mut Gpu, value: Value, shape: Shape) -> Outcome<Value> {
    if let Value::Single(_) = value {
        return Ok(Value::Single(Dense::packed(value.to_single(gpu)?.array, shape)));
    }
    let Value::Sparse(_) = value else { return Ok(Value::Dense(Dense::packed(value.to_packed(gpu)?.array, shape))) };
    let list = EntryList::of_parts(gpu, value.shape(), &[(value, (0, 0))], Window::default())?;
    list.reshaped(shape).into_sparse(gpu).map(Value::Sparse)
}

pub(super) fn gather_rows(gpu: &mut Gpu, from: &Value, indexes: &Value) -> Outcome<Dense> {
    if let Value::Sparse(_) = from {
        return Err(Refusal::NoKernel);
    }
    let (from, indexes) = (from.to_dense(gpu)?, indexes.to_packed(gpu)?.array);
    let (out, fault) = (Dense::unwritten(Shape::new(indexes.len(), from.shape.cols)), Array::<f64>::zeros(1));
    let arguments: [&dyn Argument; _] =
        [&from, &from.shape.rows, &indexes, &out.shape, &WriteTo(&out.array, 0), &WriteTo(&fault, 0)];
    gpu.launch(Family::Move, (&Source::Moves, c"gather_rows"), out.shape.cells().max(indexes.len()), &arguments)?;
    // The CPU names the index.
    if gpu.memory.fetch_one(&fault, 0)? == 0.0 { Ok(out) } else { Err(Refusal::NoKernel) }
}
