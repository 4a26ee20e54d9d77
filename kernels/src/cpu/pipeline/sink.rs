//! A pipeline's outputs: each takes its values from every tile, and joins the chunks' partial results in order.

use std::sync::Arc;

use matloom_products::{Strided, Write, multiply};

use super::machine::{Machine, Share};
use super::program::ValueId;
use super::reduce::{self, Running, RunningColumns};
use super::store::{Destination, EntryStore, Held};
use super::tiling::Tile;
use crate::{Aggregate, Block, KernelError, Pattern, Shape};

#[derive(Debug)]
pub(super) enum Sink {
    Store(ValueId, Destination),
    StoreEntries(ValueId, EntryStore),
    /// `has_zeros` says that the value is a set of entries, with zeros between them.
    Total {
        aggregate: Aggregate,
        value: ValueId,
        has_zeros: bool,
    },
    Columns {
        aggregate: Aggregate,
        value: ValueId,
        cols: usize,
        pattern: Option<Arc<Pattern>>,
    },
    /// `t(left) %*% right`, of `shape`; transposed at the end if asked. If only one side is sparse, it is the left.
    CrossProduct {
        left: ValueId,
        right: ValueId,
        shape: Shape,
        transpose: bool,
    },
}

/// What one chunk has given a sink so far.
#[derive(Debug, Default)]
pub(super) struct Partial {
    held: Held,
    nonzeros: usize,
    total: Option<Running>,
    columns: Option<RunningColumns>,
    product: Vec<f64>,
}

/// Stores come last, since one may overwrite an input that an aggregate reads.
pub(super) fn feed_all(sinks: &[Sink], partials: &mut [Partial], machine: &mut Machine<'_>, tile: &Tile) {
    for stores in [false, true] {
        for (sink, partial) in sinks.iter().zip(&mut *partials) {
            if matches!(sink, Sink::Store(..) | Sink::StoreEntries(..)) == stores {
                sink.feed(partial, machine, tile);
            }
        }
    }
}

impl Sink {
    pub(super) fn values(&self) -> impl Iterator<Item = ValueId> + use<> {
        let (first, second) = match *self {
            Self::Store(value, _) | Self::StoreEntries(value, _) => (value, None),
            Self::Total { value, .. } | Self::Columns { value, .. } => (value, None),
            Self::CrossProduct { left, right, .. } => (left, Some(right)),
        };
        std::iter::once(first).chain(second)
    }

    /// The cells that each further chunk costs.
    pub(super) fn partial_cells(&self) -> usize {
        match self {
            Self::Columns { cols, .. } => *cols,
            Self::CrossProduct { shape, .. } => shape.cells(),
            _ => 0,
        }
    }

    pub(super) fn reach(&self) -> usize {
        if let Self::Store(_, destination) = self { destination.reach } else { 0 }
    }

    pub(super) fn start(&self) -> Result<Partial, KernelError> {
        let mut partial = Partial::default();
        if let Self::CrossProduct { shape, .. } = self {
            partial.product = Block::allocate(*shape)?;
        }
        Ok(partial)
    }

    fn feed(&self, partial: &mut Partial, machine: &mut Machine<'_>, tile: &Tile) {
        match *self {
            Self::Store(value, ref destination) => {
                destination.store(&mut partial.held, tile, machine.window(value, tile), machine.cells(value, tile));
            }
            Self::StoreEntries(value, ref store) => {
                partial.nonzeros +=
                    store.store(tile, machine.cells(value, tile).as_flat().expect("entries are adjacent"));
            }
            Self::Total { aggregate, value, .. } => {
                reduce::total(
                    aggregate,
                    partial.total.get_or_insert(Running::new(aggregate)),
                    machine.cells(value, tile),
                );
            }
            Self::Columns { aggregate, value, cols, .. } => {
                let columns = partial.columns.get_or_insert_with(|| RunningColumns::new(aggregate, cols));
                match machine.share(value, tile) {
                    Share::Dense(cells) => columns.add_dense(aggregate, machine.window(value, tile).col, cells),
                    Share::Sparse(rows, values) => {
                        let entries = rows.columns().iter().zip(values).map(|(&col, &value)| (col as usize, value));
                        columns.add_entries(aggregate, entries);
                    }
                }
            }
            Self::CrossProduct { shape, .. } if shape.is_empty() => {}
            Self::CrossProduct { left, right, shape, .. } => {
                let (sums, mut ahead) = (&mut partial.product, machine.ahead);
                match (machine.share(left, tile), machine.share(right, tile)) {
                    (Share::Dense(left), Share::Dense(right)) => {
                        multiply(sums, left.transposed(), right, Write::Add, &mut ahead)
                    }
                    (Share::Sparse(left, values), Share::Dense(right)) => {
                        left.add_transposed_product(sums, values, right)
                    }
                    (left, right) => (0..tile.rows.len()).for_each(|row| {
                        left.for_each_in_row(row, |i, x| {
                            right.for_each_in_row(row, |j, y| sums[i * shape.cols + j] += x * y)
                        });
                    }),
                }
                machine.ahead = ahead;
            }
        }
    }

    pub(super) fn finish(self, partials: impl Iterator<Item = Partial>) -> Result<Block, KernelError> {
        Ok(match self {
            Self::Store(_, destination) => destination.finish(partials.map(|partial| partial.held)),
            Self::StoreEntries(_, store) => store.finish(partials.map(|partial| partial.nonzeros).sum())?,
            Self::Total { aggregate, has_zeros, .. } => {
                let mut total = Running::new(aggregate);
                partials.filter_map(|partial| partial.total).for_each(|partial| total.merge(aggregate, partial));
                if has_zeros {
                    total.add(aggregate, 0.0);
                }
                Block::scalar(total.result())
            }
            Self::Columns { aggregate, cols, pattern, .. } => {
                let mut partials = partials.filter_map(|partial| partial.columns);
                let mut columns = partials.next().unwrap_or_else(|| RunningColumns::new(aggregate, cols));
                partials.for_each(|partial| columns.merge(aggregate, &partial));
                if let Some(pattern) = pattern.filter(|_| aggregate != Aggregate::Sum) {
                    columns.add_entries(aggregate, columns_with_zeros(&pattern, cols).map(|col| (col, 0.0)));
                }
                Block::dense(Shape::new(1, cols), columns.results(aggregate))
            }
            Self::CrossProduct { shape, transpose, .. } => {
                let mut partials = partials.map(|partial| partial.product);
                let mut sums = partials.next().expect("there is always one chunk");
                partials.for_each(|partial| sums.iter_mut().zip(partial).for_each(|(sum, term)| *sum += term));
                if !transpose {
                    return Ok(Block::dense(shape, sums));
                }
                let mut transposed = Block::allocate(shape)?;
                Strided::new(&sums, shape.rows, shape.cols, shape.cols).transposed().copy_to(&mut transposed);
                Block::dense(shape.transposed(), transposed)
            }
        })
    }
}

fn columns_with_zeros(pattern: &Pattern, cols: usize) -> impl Iterator<Item = usize> + use<> {
    let (mut counts, rows) = (vec![0; cols], pattern.rows());
    pattern.columns().iter().for_each(|&col| counts[col as usize] += 1);
    (0..cols).filter(move |&col| counts[col] < rows)
}
