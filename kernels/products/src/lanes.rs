//! Vector loads and stores over runs of cells whose length need not be a multiple of the SIMD width.

use std::ops::Range;

use pulp::{MemMask, Simd};

/// Up to `VECTORS` vectors of adjacent cells, of which only the last may be partly used.
#[derive(Clone, Copy)]
pub(crate) struct Run<S: Simd, const VECTORS: usize> {
    simd: S,
    last: S::m64s,
    last_cells: usize,
}

impl<S: Simd, const VECTORS: usize> Run<S, VECTORS> {
    #[inline(always)]
    pub(crate) fn new(simd: S, cells: usize) -> Self {
        assert_eq!(cells.div_ceil(S::F64_LANES), VECTORS);
        let last_cells = cells - (VECTORS - 1) * S::F64_LANES;
        // Only the bare mask is kept: pulp's own `MemMask` loads through a function pointer.
        Self { simd, last: simd.mask_between_m64s(0, last_cells as u64).mask(), last_cells }
    }

    /// Unused lanes are zero.
    ///
    /// # Safety
    /// The run's cells must be readable at `cells`.
    #[inline(always)]
    pub(crate) unsafe fn load(self, cells: *const f64) -> [S::f64s; VECTORS] {
        let mut vectors = [self.simd.splat_f64s(0.0); VECTORS];
        // SAFETY: the full vectors lie within the run, and the mask hides the lanes beyond it.
        unsafe {
            for (index, vector) in vectors[..VECTORS - 1].iter_mut().enumerate() {
                *vector = cells.cast::<S::f64s>().add(index).read_unaligned();
            }
            let last = cells.add((VECTORS - 1) * S::F64_LANES);
            vectors[VECTORS - 1] = self.simd.mask_load_ptr_f64s(MemMask::new(self.last), last);
        }
        vectors
    }

    /// # Safety
    /// The run's cells must be writable at `cells`.
    #[inline(always)]
    pub(crate) unsafe fn store(self, cells: *mut f64, vectors: [S::f64s; VECTORS]) {
        // SAFETY: as for `load`.
        unsafe {
            for (index, vector) in vectors[..VECTORS - 1].iter().enumerate() {
                cells.cast::<S::f64s>().add(index).write_unaligned(*vector);
            }
            let last = cells.add((VECTORS - 1) * S::F64_LANES);
            let vector = vectors[VECTORS - 1];
            if S::F64_LANES > 4 {
                self.simd.mask_store_ptr_f64s(MemMask::new(self.last), last, vector);
            } else if self.last_cells == S::F64_LANES {
                last.cast::<S::f64s>().write_unaligned(vector);
            } else {
                // AVX2's masked store is microcoded on AMD's cores, and costs more than its lanes one by one.
                let lanes: &[f64] = pulp::bytemuck::cast_slice(std::slice::from_ref(&vector));
                for (lane, &cell) in lanes[..S::F64_LANES - 1].iter().enumerate() {
                    if lane < self.last_cells {
                        last.add(lane).write(cell);
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub(crate) fn zeros(self) -> [S::f64s; VECTORS] {
        [self.simd.splat_f64s(0.0); VECTORS]
    }

    /// `sums += factor * vectors`.
    #[inline(always)]
    pub(crate) fn add_scaled(self, sums: &mut [S::f64s; VECTORS], factor: f64, vectors: &[S::f64s; VECTORS]) {
        let factor = self.simd.splat_f64s(factor);
        for index in 0..VECTORS {
            sums[index] = self.simd.mul_add_e_f64s(factor, vectors[index], sums[index]);
        }
    }
}

/// Cuts `0..length` into the fewest pieces of at most `most`, as even as they can be.
#[inline]
pub(crate) fn even_pieces(length: usize, most: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let count = length.div_ceil(most);
    let (size, longer) = (length / count.max(1), length % count.max(1));
    let start = move |piece: usize| piece * size + piece.min(longer);
    (0..count).map(move |piece| start(piece)..start(piece + 1))
}

/// As [`even_pieces`], cut only at multiples of `unit`, into pieces of at most `most` units.
#[inline]
pub(crate) fn aligned_pieces(length: usize, unit: usize, most: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    even_pieces(length.div_ceil(unit), most).map(move |units| units.start * unit..length.min(units.end * unit))
}
