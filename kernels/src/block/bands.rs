//! Dense blocks whose bands are filled in parallel. The thread that fills a band clears it, just before.
#![allow(unsafe_code, reason = "clearing all cells first would be a pass over memory on one thread")]

use std::mem::MaybeUninit;

use rayon::prelude::*;

use super::single::narrow;
use crate::allocator::Float;
use crate::{Block, KernelError, Precision, Shape};

impl Block {
    /// `fill` gets a band's number, and its `band_cells` cells as zeroed doubles.
    pub(crate) fn by_bands(
        shape: Shape,
        precision: Precision,
        band_cells: usize,
        fill: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<Self, KernelError> {
        if precision == Precision::Double {
            let cells = in_bands(shape, band_cells, || Ok(()), |(), band, cells| fill(band, cells))?;
            return Ok(Self::dense(shape, cells));
        }
        let fill_wide = |wide: &mut Vec<f64>, band, cells: &mut [f32]| {
            wide.clear();
            wide.resize(cells.len(), 0.0);
            fill(band, wide);
            narrow(cells, wide);
        };
        Ok(Self::single(shape, in_bands(shape, band_cells, || Ok(Vec::new()), fill_wide)?))
    }
}

/// As [`Block::by_bands`], where `fill` also gets scratch space that serves several bands.
pub(crate) fn in_bands<T: Float, S>(
    shape: Shape,
    band_cells: usize,
    scratch: impl Fn() -> Result<S, KernelError> + Sync + Send,
    fill: impl Fn(&mut S, usize, &mut [T]) + Sync,
) -> Result<Vec<T>, KernelError> {
    let mut cells = Vec::new();
    cells.try_reserve_exact(shape.cells()).map_err(|_| KernelError::OutOfMemory { shape })?;
    let bands = cells.spare_capacity_mut()[..shape.cells()].par_chunks_mut(band_cells).enumerate();
    bands.try_for_each_init(scratch, |scratch, (band, cells)| {
        cells.fill(MaybeUninit::new(T::default()));
        // SAFETY: the cells have just been written.
        fill(scratch.as_mut().map_err(|error| error.clone())?, band, unsafe { cells.assume_init_mut() });
        Ok::<_, KernelError>(())
    })?;
    // SAFETY: the bands cover these cells, and none has failed.
    unsafe { cells.set_len(shape.cells()) };
    Ok(cells)
}
