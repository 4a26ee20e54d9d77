//! Products of a matrix and a vector. Memory bounds them, so they read several rows at a time, each from end to end.

use pulp::{Simd, WithSimd};

use crate::lanes::Run;
use crate::{Lookahead, Strided};

const ROWS_AT_ONCE: usize = 4;

/// `sums += matrix %*% vector`.
pub(crate) struct DotRows<'a> {
    pub(crate) sums: &'a mut [f64],
    pub(crate) matrix: Strided<'a>,
    pub(crate) vector: &'a [f64],
    pub(crate) ahead: &'a mut Lookahead,
}

impl WithSimd for DotRows<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let grouped = self.matrix.rows / ROWS_AT_ONCE * ROWS_AT_ONCE;
        for first in (0..grouped).step_by(ROWS_AT_ONCE) {
            self.rows::<S, ROWS_AT_ONCE>(simd, first);
        }
        for row in grouped..self.matrix.rows {
            self.rows::<S, 1>(simd, row);
        }
    }
}

impl DotRows<'_> {
    #[inline(always)]
    fn rows<S: Simd, const ROWS: usize>(&mut self, simd: S, first: usize) {
        let (cols, vector) = (self.matrix.cols, self.vector[..self.matrix.cols].as_ptr());
        let rows: [_; ROWS] = std::array::from_fn(|row| self.matrix.row(first + row).as_ptr());
        let mut ahead = self.ahead.take(ROWS * cols.div_ceil(S::F64_LANES));
        let mut sums = [simd.splat_f64s(0.0); ROWS];
        each_vector(
            simd,
            cols,
            #[inline(always)]
            |at, stretch| {
                ahead.steps::<ROWS>();
                // SAFETY: the vector and every row hold `cols` cells, and the stretch stays within them.
                unsafe {
                    let factor = stretch.load(vector.add(at));
                    for row in 0..ROWS {
                        sums[row] = simd.mul_add_e_f64s(stretch.load(rows[row].add(at)), factor, sums[row]);
                    }
                }
            },
        );
        for (total, sum) in self.sums[first..].iter_mut().zip(sums) {
            *total += simd.reduce_sum_f64s(sum);
        }
    }
}

/// `sums += factors %*% matrix`, where `factors` is one row.
pub(crate) struct AddScaledRows<'a> {
    pub(crate) sums: &'a mut [f64],
    pub(crate) factors: Strided<'a>,
    pub(crate) matrix: Strided<'a>,
    pub(crate) ahead: &'a mut Lookahead,
}

impl WithSimd for AddScaledRows<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        assert!(self.matrix.has_rows());
        let grouped = self.matrix.rows / ROWS_AT_ONCE * ROWS_AT_ONCE;
        for first in (0..grouped).step_by(ROWS_AT_ONCE) {
            self.rows::<S, ROWS_AT_ONCE>(simd, first);
        }
        for row in grouped..self.matrix.rows {
            self.rows::<S, 1>(simd, row);
        }
    }
}

impl AddScaledRows<'_> {
    #[inline(always)]
    fn rows<S: Simd, const ROWS: usize>(&mut self, simd: S, first: usize) {
        let (cols, sums) = (self.matrix.cols, self.sums[..self.matrix.cols].as_mut_ptr());
        let rows: [_; ROWS] = std::array::from_fn(|row| self.matrix.row(first + row).as_ptr());
        let factors: [_; ROWS] = std::array::from_fn(|row| self.factors.get(0, first + row));
        let mut ahead = self.ahead.take(ROWS * cols.div_ceil(S::F64_LANES));
        each_vector(
            simd,
            cols,
            #[inline(always)]
            |at, stretch| {
                ahead.steps::<ROWS>();
                // SAFETY: the sums and every row hold `cols` cells, and the stretch stays within them.
                unsafe {
                    let mut sum = stretch.load(sums.add(at));
                    for row in 0..ROWS {
                        sum = simd.mul_add_e_f64s(simd.splat_f64s(factors[row]), stretch.load(rows[row].add(at)), sum);
                    }
                    stretch.store(sums.add(at), sum);
                }
            },
        );
    }
}

/// One vector's worth of cells, or the fewer that end a row. Masks slow down a stream from memory, so only those have one.
#[derive(Clone, Copy)]
struct Stretch<S: Simd>(Option<Run<S, 1>>);

impl<S: Simd> Stretch<S> {
    /// # Safety
    /// The stretch's cells must be readable at `cells`.
    #[inline(always)]
    unsafe fn load(self, cells: *const f64) -> S::f64s {
        // SAFETY: the caller's promise.
        unsafe {
            match self.0 {
                Some(rest) => rest.load(cells)[0],
                None => cells.cast::<S::f64s>().read_unaligned(),
            }
        }
    }

    /// # Safety
    /// The stretch's cells must be writable at `cells`.
    #[inline(always)]
    unsafe fn store(self, cells: *mut f64, vector: S::f64s) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.0 {
                Some(rest) => rest.store(cells, [vector]),
                None => cells.cast::<S::f64s>().write_unaligned(vector),
            }
        }
    }
}

/// Visits `0..cells` one vector at a time.
#[inline(always)]
fn each_vector<S: Simd>(simd: S, cells: usize, mut visit: impl FnMut(usize, Stretch<S>)) {
    let (full, rest) = (cells / S::F64_LANES, cells % S::F64_LANES);
    for index in 0..full {
        visit(index * S::F64_LANES, Stretch(None));
    }
    if rest > 0 {
        visit(cells - rest, Stretch(Some(Run::new(simd, rest))));
    }
}
