//! The product of two whole operands.
//!
//! Thin shapes, and a sparse matrix with a dense one, run as a pipeline of one step. What is left is two large dense
//! matrices, or two sparse ones.

mod sparse;

use matloom_products::{Strided, multiply_large, multiply_large_single};

use super::{materialize, pipeline};
use crate::block::single::allocate;
use crate::pipeline::{Output, Step};
use crate::{Block, KernelError, Operand, Pipeline, Shape, Storage, View};

/// A dense operand of up to this many cells is multiplied where it lies, from the L2 cache.
pub const CACHED_CELLS: usize = 1 << 16;
/// A dense operand with no more than one non-zero in this many cells multiplies faster as a sparse one.
const CELLS_PER_NONZERO: usize = 50;
/// How often a product must use each cell of an operand to repay storing it in another way.
const USES_TO_CONVERT: usize = 256;
/// A cross product keeps several partial results, so a larger one than this is made row by row.
const MOST_PARTIAL_CELLS: usize = 1 << 21;

pub(super) fn run(operands: Vec<Operand<Block>>) -> Result<Block, KernelError> {
    let [a, b]: [_; 2] = operands.try_into().expect("a product has two operands");
    let shape = Shape::new(a.shape().rows, b.shape().cols);
    if shape.is_empty() || is_zero(&a) || is_zero(&b) {
        return Ok(Block::zero(shape));
    }
    let sums_over_stored_rows = matches!(a, Operand::View(View { transposed: true, .. }));
    let is_large = shape.cells() > MOST_PARTIAL_CELLS && shape.rows.min(shape.cols) >= USES_TO_CONVERT;
    match (is_sparse(&a), is_sparse(&b)) {
        (true, true) => sparse::multiply(&materialize(a)?.to_csr(), &materialize(b)?.to_csr(), shape),
        (true, false) | (false, true) if sums_over_stored_rows && !is_large => cross_product(a, b),
        (true, false) | (false, true) => by_rows(a, b),
        _ if sums_over_stored_rows && shape.cols == 1 => cross_product(a, b),
        _ if shape.cols == 1 || b.shape().cells() <= CACHED_CELLS => by_rows(a, b),
        _ if shape.rows == 1 => cross_product(a, b),
        _ => match (few_nonzeros(&a, shape.cols), few_nonzeros(&b, shape.rows)) {
            (Some(left), Some(right)) if Block::prefers_sparse(shape, left.saturating_mul(right) / a.shape().cols) => {
                run(vec![sparse_copy(a)?, sparse_copy(b)?])
            }
            (Some(_), _) => run(vec![sparse_copy(a)?, b]),
            (None, Some(_)) => run(vec![a, sparse_copy(b)?]),
            (None, None) => large(&dense_view(a)?, &dense_view(b)?, shape),
        },
    }
}

/// The non-zeros of a dense operand, if they are so few that it multiplies faster as a sparse one.
fn few_nonzeros(operand: &Operand<Block>, uses: usize) -> Option<usize> {
    let Operand::View(view) = operand else { return None };
    let Storage::Dense(cells) = view.source.storage() else { return None };
    if uses < USES_TO_CONVERT {
        return None;
    }
    let stored = if view.transposed { strided(view, cells).transposed() } else { strided(view, cells) };
    let most = operand.shape().cells() / CELLS_PER_NONZERO;
    let nonzeros = (0..stored.rows()).flat_map(|row| stored.row(row)).filter(|&&cell| cell != 0.0);
    Some(nonzeros.take(most + 1).count()).filter(|&count| count <= most)
}

fn sparse_copy(operand: Operand<Block>) -> Result<Operand<Block>, KernelError> {
    if matches!(operand, Operand::View(View { transposed: true, .. })) {
        return sparse_copy(operand.transpose()).map(Operand::transpose);
    }
    let block = materialize(operand)?;
    Ok(Block::sparse(block.shape(), block.to_csr()).into())
}

fn large(a: &View<Block>, b: &View<Block>, shape: Shape) -> Result<Block, KernelError> {
    match (a.source.storage(), b.source.storage()) {
        (Storage::Dense(left), Storage::Dense(right)) => {
            let mut cells = allocate(shape)?;
            multiply_large(&mut cells, strided(a, left), strided(b, right));
            Ok(Block::dense(shape, cells))
        }
        (Storage::Single(left), Storage::Single(right)) => {
            let mut cells = allocate(shape)?;
            multiply_large_single(&mut cells, strided(a, left), strided(b, right));
            Ok(Block::single(shape, cells))
        }
        (Storage::Single(_), _) => large(&doubles(Operand::View(a.clone()))?, b, shape),
        _ => large(a, &doubles(Operand::View(b.clone()))?, shape),
    }
}

fn is_zero(operand: &Operand<Block>) -> bool {
    operand.shape().is_empty()
        || matches!(operand, Operand::Fill { value: 0.0, .. })
        || operand.source().is_some_and(|block| block.stored_cells() == 0)
}

fn is_sparse(operand: &Operand<Block>) -> bool {
    operand.source().is_some_and(|block| !block.is_dense())
}

fn by_rows(a: Operand<Block>, b: Operand<Block>) -> Result<Block, KernelError> {
    let steps = vec![Step::Load(0), Step::Product { left: 0, right: 1 }];
    Ok(pipeline::run(&Pipeline { steps, outputs: vec![Output::Cells(1)] }, vec![a, b])?.remove(0))
}

fn cross_product(a: Operand<Block>, b: Operand<Block>) -> Result<Block, KernelError> {
    let (steps, outputs) = (vec![Step::Load(0), Step::Load(1)], vec![Output::CrossProduct { left: 0, right: 1 }]);
    Ok(pipeline::run(&Pipeline { steps, outputs }, vec![a.transpose(), b])?.remove(0))
}

fn dense_view(operand: Operand<Block>) -> Result<View<Block>, KernelError> {
    match operand {
        Operand::View(view) if view.source.is_dense() => Ok(view),
        operand => doubles(operand),
    }
}

fn doubles(operand: Operand<Block>) -> Result<View<Block>, KernelError> {
    let block = materialize(operand)?;
    dense_view(Block::dense(block.shape(), block.to_dense()?).into())
}

/// The view over `cells`, which are those of its source.
fn strided<'a, T: Copy>(View { source, window, transposed }: &View<Block>, cells: &'a [T]) -> Strided<'a, T> {
    let Shape { rows, cols } = source.shape();
    let part = Strided::new(cells, rows, cols, cols).part(window.rows(), window.cols());
    if *transposed { part.transposed() } else { part }
}
