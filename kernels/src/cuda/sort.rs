//! A stable radix sort, from the lowest digit up, and the order of rows by it.

use std::ffi::CStr;

use super::counters::Family;
use super::foreign::Plain;
use super::gpu::{Argument, Gpu, WARP, WriteTo};
use super::matrix::{Dense, Value};
use super::memory::Array;
use super::source::Source;
use super::{Outcome, scan};
use crate::{Ramp, Shape};

pub(super) const RADIX: usize = 256;
/// The keys that one warp takes.
const CHUNK: usize = 2048;

fn launch(gpu: &mut Gpu, name: &CStr, threads: usize, arguments: &[&dyn Argument]) -> Outcome<()> {
    gpu.launch(Family::Sort, (&Source::Sort, name), threads, arguments)
}

/// Sorts keys that are at most `largest`, with a payload of 64 bits each.
pub(super) fn by_key<T: Plain>(
    gpu: &mut Gpu,
    mut keys: Array<usize>,
    mut payload: Array<T>,
    largest: usize,
) -> Outcome<(Array<usize>, Array<T>)> {
    const { assert!(size_of::<T>() == size_of::<usize>()) };
    let (count, chunks) = (keys.len(), keys.len().div_ceil(CHUNK));
    let bits = (usize::BITS - largest.leading_zeros()) as usize;
    for shift in (0..bits).step_by(RADIX.ilog2() as usize) {
        let counts = Array::unwritten(RADIX * chunks);
        launch(gpu, c"count_digits", WARP * chunks, &[&keys, &count, &CHUNK, &shift, &WriteTo(&counts, 0)])?;
        let ends = scan::running_counts(gpu, counts)?;
        let sorted = (Array::unwritten(count), Array::unwritten(count));
        let arguments: [&dyn Argument; _] =
            [&keys, &payload, &count, &CHUNK, &shift, &ends, &WriteTo(&sorted.0, 0), &WriteTo(&sorted.1, 0)];
        launch(gpu, c"move_by_digit", WARP * chunks, &arguments)?;
        (keys, payload) = sorted;
    }
    Ok((keys, payload))
}

/// Sorts by each column in turn, from the last to the first.
pub(super) fn order_rows(gpu: &mut Gpu, keys: &Value, descending: bool) -> Outcome<Dense> {
    let (Shape { rows, cols }, flip) = (keys.shape(), if descending { usize::MAX } else { 0 });
    let (keys, mut numbers) = (keys.to_dense(gpu)?, Value::Ramp(Ramp::column(1.0, 1.0, rows)).to_packed(gpu)?);
    for col in (0..cols).rev() {
        let ranks = Array::unwritten(rows);
        launch(gpu, c"list_ranks", rows, &[&keys, &col, &numbers.array, &rows, &flip, &WriteTo(&ranks, 0)])?;
        numbers.array = by_key(gpu, ranks, numbers.array, usize::MAX)?.1;
    }
    Ok(numbers)
}
