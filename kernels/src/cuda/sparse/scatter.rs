//! Aggregates values into the cells that their indexes name, by sorting them by cell.

use super::{EntryList, Sparse};
use crate::Shape;
use crate::cuda::counters::Family;
use crate::cuda::gpu::{Argument, Gpu, WARP, WriteTo};
use crate::cuda::matrix::Value;
use crate::cuda::memory::Array;
use crate::cuda::source::{Accumulator, Source};
use crate::cuda::{Outcome, Refusal};

/// The values of one cell that a warp totals together: a power of two.
const PIECE: usize = 256;

/// `operands` are the rows, the columns and the values.
pub(crate) fn scatter(gpu: &mut Gpu, with: Accumulator, shape: Shape, operands: &[Value]) -> Outcome<Sparse> {
    let (source, from) = (Source::Scatter(with), operands[0].shape());
    let launch = |gpu: &mut Gpu, name, threads, arguments: &[&dyn Argument]| {
        gpu.launch(Family::Scatter, (&source, name), threads, arguments)
    };
    let (count, pieces) = (from.cells(), from.cells() / PIECE);
    let (list, fault) = (EntryList::with_room(shape, count), Array::<f64>::zeros(1));
    let (rows, cols, values) = (operands[0].to_dense(gpu)?, operands[1].to_dense(gpu)?, operands[2].to_dense(gpu)?);
    launch(gpu, c"list_triples", count, &[&rows, &cols, &values, &from, &shape, &list, &WriteTo(&fault, 0)])?;
    if gpu.memory.fetch_one(&fault, 0)? != 0.0 {
        // The CPU names the index.
        return Err(Refusal::NoKernel);
    }
    let EntryList { keys, values, .. } = list.sorted(gpu)?;
    let (totals, joined) = (Array::<f64>::unwritten(2 * pieces), EntryList::with_room(shape, count));
    launch(gpu, c"total_pieces", WARP * pieces, &[&keys, &values, &pieces, &PIECE, &WriteTo(&totals, 0)])?;
    launch(gpu, c"join_runs", count, &[&keys, &values, &count, &shape.cells(), &PIECE, &totals, &joined])?;
    joined.into_sparse(gpu)
}
