//! Aggregates of an expression, which is never stored. Where there are too few results to fill the GPU, each is reduced
//! in parts, and a second kernel joins them.

use std::ffi::CStr;

use super::Outcome;
use super::counters::Family;
use super::expression::Expression;
use super::gpu::{Argument, BLOCK, Encoder, Gpu, WriteTo, lanes_for};
use super::matrix::{Dense, Value};
use super::memory::Array;
use super::source::{Accumulator, Source};
use super::sparse::Sparse;
use crate::{Shape, UnaryOp};

/// A thread with fewer cells than this costs more in joining than it saves.
const CELLS_PER_THREAD: usize = 16;

/// `Results` of the kernels.
pub(super) struct Results {
    cells: Array<f64>,
    count: usize,
    parts: usize,
}

impl Argument for Results {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        encoder.all(&[&WriteTo(&self.cells, 0), &self.count, &self.parts])
    }
}

impl Results {
    fn new(count: usize, parts: usize) -> Self {
        Self { cells: Array::unwritten(if parts == 1 { count } else { 2 * count * parts }), count, parts }
    }

    /// For `count` results, each of about `cells` cells, that `lanes` threads share in each part.
    pub(super) fn in_lanes(gpu: &Gpu, count: usize, cells: usize, lanes: usize) -> Self {
        Self::new(count, parts_for(gpu, count.saturating_mul(lanes), cells / lanes))
    }

    pub(super) fn threads(&self, lanes: usize) -> usize {
        self.count.saturating_mul(self.parts * lanes)
    }

    pub(super) fn finish(self, gpu: &mut Gpu, with: Accumulator, shape: Shape) -> Outcome<Dense> {
        if self.parts == 1 {
            return Ok(Dense::packed(self.cells, shape));
        }
        let (out, lanes) = (Dense::unwritten(shape), lanes_for(self.parts));
        let arguments: [&dyn Argument; _] = [&self.cells, &self.count, &self.parts, &lanes, &WriteTo(&out.array, 0)];
        launch(gpu, (&Source::JoinParts(with), c"join_parts"), self.count * lanes, &arguments)?;
        Ok(out)
    }
}

fn launch(gpu: &mut Gpu, kernel: (&Source, &CStr), threads: usize, arguments: &[&dyn Argument]) -> Outcome<()> {
    gpu.launch(Family::Aggregate, kernel, threads, arguments)
}

/// Into how many parts to cut the `cells` of each of `threads` threads.
fn parts_for(gpu: &Gpu, threads: usize, cells: usize) -> usize {
    (gpu.enough_threads() / threads.max(1)).min(cells / CELLS_PER_THREAD).max(1)
}

pub(super) fn all(gpu: &mut Gpu, with: Accumulator, cells: &Expression, shape: Shape) -> Outcome<Dense> {
    let results = Results::new(1, parts_for(gpu, BLOCK, shape.cells() / BLOCK));
    let source = Source::ReduceAll(with, cells.formula());
    launch(gpu, (&source, c"reduce_all"), results.parts * BLOCK, &[cells, &shape, &results])?;
    results.finish(gpu, with, Shape::SCALAR)
}

/// Waits for the GPU.
pub(super) fn count_zeros(gpu: &mut Gpu, value: &Value) -> Outcome<usize> {
    let count = all(gpu, Accumulator::Sum, &Expression::unary(UnaryOp::Not, value), value.shape())?;
    Ok(gpu.memory.fetch_one(&count.array, 0)? as usize)
}

pub(super) fn rows(gpu: &mut Gpu, with: Accumulator, cells: &Expression, shape: Shape) -> Outcome<Dense> {
    let lanes = lanes_for(shape.cols);
    let results = Results::in_lanes(gpu, shape.rows, shape.cols, lanes);
    let source = Source::ReduceRows(with, cells.formula());
    launch(gpu, (&source, c"reduce_rows"), results.threads(lanes), &[cells, &shape, &results, &lanes])?;
    results.finish(gpu, with, Shape::new(shape.rows, 1))
}

pub(super) fn columns(gpu: &mut Gpu, with: Accumulator, cells: &Expression, shape: Shape) -> Outcome<Dense> {
    let results = Results::new(shape.cols, parts_for(gpu, shape.cols, shape.rows));
    let source = Source::ReduceColumns(with, cells.formula());
    launch(gpu, (&source, c"reduce_columns"), shape.cols * results.parts, &[cells, &shape, &results])?;
    results.finish(gpu, with, Shape::new(1, shape.cols))
}

/// The rows of a matrix that holds `background` wherever `matrix` has no entry.
pub(super) fn sparse_rows(gpu: &mut Gpu, with: Accumulator, matrix: &Sparse, background: f64) -> Outcome<Dense> {
    let (rows, lanes) = (matrix.shape().rows, lanes_for(matrix.entries_per_row()));
    let results = Results::in_lanes(gpu, rows, matrix.entries_per_row(), lanes);
    let kernel = (&Source::ReduceEntries(with), c"reduce_entries");
    launch(gpu, kernel, results.threads(lanes), &[matrix, &background, &lanes, &results])?;
    results.finish(gpu, with, Shape::new(rows, 1))
}
