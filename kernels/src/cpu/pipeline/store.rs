//! Writes tiles to a stored result.
//!
//! When the result overwrites an input that later tiles still read, as in `G[2:n, ] = G[1:(n-1), ]`, a tile is held
//! back until the rows that read it are done. Tiles at the edge of a chunk, which another thread may read, are held
//! until every chunk is done.
#![allow(unsafe_code, reason = "threads write their own rows of one result")]

use std::collections::VecDeque;
use std::sync::Arc;

use matloom_products::Strided;

use super::shared::SharedCells;
use super::tiling::Tile;
use crate::{Block, Csr, KernelError, Pattern, Precision, Shape, Window};

const GONE: &str = "the program that read these cells is gone";

/// The cells of a dense result.
#[derive(Debug)]
pub(super) enum Written {
    Double(Arc<SharedCells>),
    Single(Arc<SharedCells<f32>>),
}

#[derive(Debug)]
pub(super) struct Destination {
    pub(super) cells: Written,
    pub(super) shape: Shape,
    pub(super) window: Window,
    /// How many rows above or below its own a tile reads of these cells.
    pub(super) reach: usize,
}

/// A chunk's tiles that are not written yet.
#[derive(Debug, Default)]
pub(super) struct Held {
    interior: VecDeque<(Window, Vec<f64>)>,
    edges: Vec<(Window, Vec<f64>)>,
}

impl Destination {
    pub(super) fn store(&self, held: &mut Held, tile: &Tile, part: Window, cells: Strided<'_>) {
        if self.reach == 0 {
            return self.write(part, cells);
        }
        let mut copy = Vec::new();
        while let Some((part, cells)) =
            held.interior.pop_front_if(|(part, _)| part.rows().end + self.reach <= tile.rows.start)
        {
            self.write_held(part, &cells);
            copy = cells;
        }
        copy.resize(part.shape.cells(), 0.0);
        cells.copy_to(&mut copy);
        if tile.rows.start < tile.chunk.start + self.reach || tile.rows.end + self.reach > tile.chunk.end {
            held.edges.push((part, copy));
        } else {
            held.interior.push_back((part, copy));
        }
    }

    pub(super) fn finish(self, chunks: impl Iterator<Item = Held>) -> Block {
        for (part, cells) in chunks.flat_map(|held| held.edges.into_iter().chain(held.interior)) {
            self.write_held(part, &cells);
        }
        // SAFETY: the tiles cover the window, and any cells outside it were there before.
        unsafe {
            match self.cells {
                Written::Double(cells) => Block::dense(self.shape, Arc::into_inner(cells).expect(GONE).into_cells()),
                Written::Single(cells) => Block::single(self.shape, Arc::into_inner(cells).expect(GONE).into_cells()),
            }
        }
    }

    fn write_held(&self, part: Window, cells: &[f64]) {
        self.write(part, Strided::new(cells, part.shape.rows, part.shape.cols, part.shape.cols));
    }

    fn write(&self, part: Window, cells: Strided<'_>) {
        if part.shape.is_empty() {
            return;
        }
        let Window { row, col, shape } = self.window.part(part);
        let start = row * self.shape.cols + col;
        let rows = (0..shape.rows).map(|row| (start + row * self.shape.cols, cells.row(row)));
        // SAFETY: each tile is written once, by its own thread, and only when no tile is left to read its rows.
        unsafe {
            match (&self.cells, cells.as_flat().filter(|_| shape.cols == self.shape.cols)) {
                (Written::Double(out), Some(flat)) => out.write(start, flat),
                (Written::Single(out), Some(flat)) => out.write_narrowed(start, flat),
                (Written::Double(out), None) => rows.for_each(|(start, row)| out.write(start, row)),
                (Written::Single(out), None) => rows.for_each(|(start, row)| out.write_narrowed(start, row)),
            }
        }
    }
}

/// The values of a sparse result whose pattern is known.
#[derive(Debug)]
pub(super) struct EntryStore {
    shape: Shape,
    pattern: Arc<Pattern>,
    pub(super) values: Arc<SharedCells>,
    /// For the result, should it turn out dense.
    precision: Precision,
}

impl EntryStore {
    pub(super) fn new(shape: Shape, pattern: Arc<Pattern>, precision: Precision) -> Result<Self, KernelError> {
        let values = Arc::new(SharedCells::unwritten(Shape::new(pattern.columns().len(), 1))?);
        Ok(Self { shape, values, pattern, precision })
    }

    /// Gives the number of `values` that are not zero.
    pub(super) fn store(&self, tile: &Tile, values: &[f64]) -> usize {
        // SAFETY: the entries of different tiles do not overlap, and a tile is stored after it has read its own.
        unsafe { self.values.write(self.pattern.entries(tile.rows.clone()).start, values) };
        values.iter().filter(|&&value| value != 0.0).count()
    }

    /// The pattern is kept, and shared with the inputs, unless most of its entries have become zero.
    pub(super) fn finish(self, nonzeros: usize) -> Result<Block, KernelError> {
        let values = Arc::into_inner(self.values).expect(GONE);
        // SAFETY: the tiles cover every row.
        let mut csr = Csr::new(self.pattern, unsafe { values.into_cells() });
        if 2 * nonzeros < csr.values().len() {
            csr = csr.slice(Window::whole(self.shape));
        }
        let block = Block::sparse(self.shape, csr).compacted()?;
        if block.is_dense() { block.rounded(self.precision) } else { Ok(block) }
    }
}
