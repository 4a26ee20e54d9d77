//! Dense blocks in single precision, and the ways between them and doubles.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Block, Csr, Storage};
use crate::allocator::{Float, zeroed};
use crate::{KernelError, Precision, Shape};

/// The cells that a thread converts at a time.
const RUN: usize = 1 << 15;

pub(crate) fn allocate<T: Float>(shape: Shape) -> Result<Vec<T>, KernelError> {
    zeroed(shape.cells()).ok_or(KernelError::OutOfMemory { shape })
}

#[inline(always)]
pub(crate) fn narrow(out: &mut [f32], cells: &[f64]) {
    out.iter_mut().zip(cells).for_each(|(out, &cell)| *out = cell as f32);
}

#[inline(always)]
pub(crate) fn widen(out: &mut [f64], cells: &[f32]) {
    out.iter_mut().zip(cells).for_each(|(out, &cell)| *out = cell.into());
}

pub(super) fn widened(cells: &[f32], shape: Shape) -> Result<Vec<f64>, KernelError> {
    let mut wide = allocate(shape)?;
    wide.par_chunks_mut(RUN).zip(cells.par_chunks(RUN)).for_each(|(wide, cells)| widen(wide, cells));
    Ok(wide)
}

impl Block {
    pub fn single(shape: Shape, cells: impl Into<Arc<Vec<f32>>>) -> Self {
        let cells = cells.into();
        assert_eq!(cells.len(), shape.cells(), "a dense block stores every cell");
        Self { shape, storage: Storage::Single(cells) }
    }

    /// How the cells are stored. The values of a sparse block are always doubles.
    #[inline]
    pub fn precision(&self) -> Precision {
        if matches!(self.storage, Storage::Single(_)) { Precision::Single } else { Precision::Double }
    }

    /// As [`Block::precision`], or `None` if no cell is stored.
    pub(crate) fn stored_precision(&self) -> Option<Precision> {
        (self.stored_cells() > 0).then(|| self.precision())
    }

    /// The block with its cells rounded to `precision`, and stored so if they are dense.
    pub fn rounded(self, precision: Precision) -> Result<Self, KernelError> {
        Ok(match (&self.storage, precision) {
            (_, Precision::Double) | (Storage::Zero | Storage::Single(_), _) => self,
            (Storage::Dense(wide), _) => {
                let mut cells = allocate(self.shape)?;
                cells.par_chunks_mut(RUN).zip(wide.par_chunks(RUN)).for_each(|(cells, wide)| narrow(cells, wide));
                Self::single(self.shape, cells)
            }
            (Storage::Sparse(csr), _) => {
                let values: Vec<f64> = csr.values().par_iter().map(|&value| precision.round(value)).collect();
                Self::sparse(self.shape, Csr::new(Arc::clone(csr.pattern()), values))
            }
        })
    }

    /// Writes a cell in place, if the block is dense, no other shares its cells, and they can hold the value.
    #[inline]
    pub fn try_set(&mut self, row: usize, col: usize, value: f64) -> bool {
        let at = row * self.shape.cols + col;
        match &mut self.storage {
            Storage::Dense(cells) => Arc::get_mut(cells).map(|cells| cells[at] = value).is_some(),
            Storage::Single(cells) if Precision::Single.holds(value) => {
                Arc::get_mut(cells).map(|cells| cells[at] = value as f32).is_some()
            }
            _ => false,
        }
    }
}
