//! Products of some sparse rows and a dense matrix, on one thread.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use crate::Strided;
use crate::lanes::{Run, aligned_pieces};
use crate::lookahead::{Use, prefetch_for};

/// The dense cells that the entries name lie anywhere in memory, so they are fetched this many entries early.
const ENTRIES_AHEAD: usize = 44;
/// How far ahead the entries themselves are fetched.
const STREAM_AHEAD: usize = 256;
const MAX_VECTORS: usize = 6;

/// The positions in some rows of a CSR matrix. Values are given apart, from the first of these rows on.
#[derive(Clone, Copy, Debug)]
pub struct SparseRows<'a> {
    /// Where each row starts in `columns`, and where the last one ends.
    offsets: &'a [usize],
    columns: &'a [u32],
    arch: Arch,
}

impl<'a> SparseRows<'a> {
    #[inline]
    pub fn new(offsets: &'a [usize], columns: &'a [u32], rows: Range<usize>) -> Self {
        let offsets = &offsets[rows.start..=rows.end];
        Self { offsets, columns: &columns[offsets[0]..], arch: Arch::new() }
    }

    #[cfg(test)]
    pub(crate) fn on(self, arch: Arch) -> Self {
        Self { arch, ..self }
    }

    #[inline]
    pub fn rows(self) -> usize {
        self.offsets.len() - 1
    }

    /// The column of each entry.
    #[inline]
    pub fn columns(self) -> &'a [u32] {
        &self.columns[..self.offsets[self.rows()] - self.offsets[0]]
    }

    #[inline]
    pub fn row(self, row: usize) -> Range<usize> {
        self.offsets[row] - self.offsets[0]..self.offsets[row + 1] - self.offsets[0]
    }

    /// The entries of each row.
    #[inline(always)]
    pub fn entries(self) -> impl Iterator<Item = Range<usize>> {
        let first = self.offsets[0];
        self.offsets.windows(2).map(move |ends| ends[0] - first..ends[1] - first)
    }

    /// `c = S %*% b`.
    pub fn multiply(self, c: &mut [f64], values: &[f64], b: Strided<'_>) {
        assert!(b.has_rows() && c.len() == self.rows() * b.cols && values.len() == self.columns().len());
        if let (1, Some(vector)) = (b.cols, b.as_flat()) {
            return self.multiply_vector(c, values, vector);
        }
        self.arch.dispatch(ByBand(b.cols, Multiply { rows: self, c, values, b }));
    }

    fn multiply_vector(self, c: &mut [f64], values: &[f64], vector: &[f64]) {
        for (sum, entries) in c.iter_mut().zip(self.entries()) {
            self.stream_ahead(entries.start, values.as_ptr());
            *sum = entries.fold(0.0, |sum, entry| {
                if let Some(&col) = self.columns.get(entry + ENTRIES_AHEAD) {
                    prefetch_for(Use::Soon, vector.as_ptr().wrapping_add(col as usize));
                }
                sum + values[entry] * vector[self.columns[entry] as usize]
            });
        }
    }

    /// The entries are read once, and must not push the dense operand out of the cache.
    #[inline(always)]
    fn stream_ahead(self, entry: usize, values: *const f64) {
        prefetch_for(Use::Once, values.wrapping_add(entry + STREAM_AHEAD));
        prefetch_for(Use::Once, values.wrapping_add(entry + STREAM_AHEAD + 8));
        prefetch_for(Use::Once, self.columns.as_ptr().wrapping_add(entry + STREAM_AHEAD));
    }

    /// `c += t(S) %*% b`.
    pub fn add_transposed_product(self, c: &mut [f64], values: &[f64], b: Strided<'_>) {
        assert!(b.has_rows() && b.rows == self.rows());
        if b.cols == 1 {
            for (row, entries) in self.entries().enumerate() {
                let factor = b.get(row, 0);
                entries.for_each(|entry| c[self.columns[entry] as usize] += values[entry] * factor);
            }
            return;
        }
        self.arch.dispatch(ByBand(b.cols, AddTransposed { rows: self, c, values, b }));
    }

    /// The cells of `a %*% t(b)` at these positions.
    pub fn sample_product(self, values: &mut [f64], a: Strided<'_>, b: Strided<'_>) {
        assert!(a.has_rows() && b.has_rows() && a.rows == self.rows() && a.cols == b.cols);
        values.fill(0.0);
        self.arch.dispatch(ByBand(a.cols, Sample { rows: self, values, a, b }));
    }

    #[inline(always)]
    fn fetch_ahead<S: Simd>(self, entry: usize, band: *const f64, row_stride: usize, vectors: usize) {
        if let Some(&col) = self.columns.get(entry + ENTRIES_AHEAD) {
            for line in 0..(vectors * S::F64_LANES).div_ceil(8) {
                prefetch_for(Use::Soon, band.wrapping_add(col as usize * row_stride + 8 * line));
            }
        }
    }
}

/// Work on a band of the dense operands' columns that is narrow enough for a row of it to stay in registers.
trait BandKernel {
    fn run<S: Simd, const VECTORS: usize>(&mut self, simd: S, band: Range<usize>);
}

/// Runs a kernel over this many columns.
struct ByBand<K>(usize, K);

impl<K: BandKernel> WithSimd for ByBand<K> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for band in aligned_pieces(self.0, S::F64_LANES, MAX_VECTORS) {
            match band.len().div_ceil(S::F64_LANES) {
                1 => self.1.run::<S, 1>(simd, band),
                2 => self.1.run::<S, 2>(simd, band),
                3 => self.1.run::<S, 3>(simd, band),
                4 => self.1.run::<S, 4>(simd, band),
                5 => self.1.run::<S, 5>(simd, band),
                _ => self.1.run::<S, MAX_VECTORS>(simd, band),
            }
        }
    }
}

struct Multiply<'a> {
    rows: SparseRows<'a>,
    c: &'a mut [f64],
    values: &'a [f64],
    b: Strided<'a>,
}

impl BandKernel for Multiply<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(&mut self, simd: S, band: Range<usize>) {
        let (run, b) = (Run::<S, VECTORS>::new(simd, band.len()), self.b);
        for (c, entries) in self.c.chunks_exact_mut(b.cols).zip(self.rows.entries()) {
            let mut sums = run.zeros();
            for entry in entries {
                self.rows.fetch_ahead::<S>(entry, b.cells.as_ptr().wrapping_add(band.start), b.row_stride, VECTORS);
                let cells = &b.row(self.rows.columns[entry] as usize)[band.clone()];
                // SAFETY: `cells` is as long as the run.
                run.add_scaled(&mut sums, self.values[entry], &unsafe { run.load(cells.as_ptr()) });
            }
            // SAFETY: the band is as long as the run.
            unsafe { run.store(c[band.clone()].as_mut_ptr(), sums) };
        }
    }
}

struct AddTransposed<'a> {
    rows: SparseRows<'a>,
    c: &'a mut [f64],
    values: &'a [f64],
    b: Strided<'a>,
}

impl BandKernel for AddTransposed<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(&mut self, simd: S, band: Range<usize>) {
        let (run, b) = (Run::<S, VECTORS>::new(simd, band.len()), self.b);
        for (row, entries) in self.rows.entries().enumerate() {
            // SAFETY: the band is as long as the run.
            let b_row = unsafe { run.load(b.row(row)[band.clone()].as_ptr()) };
            for entry in entries {
                self.rows.fetch_ahead::<S>(entry, self.c.as_ptr().wrapping_add(band.start), b.cols, VECTORS);
                let cells = &mut self.c[self.rows.columns[entry] as usize * b.cols + band.start..][..band.len()];
                // SAFETY: `cells` is as long as the run.
                unsafe {
                    let mut sums = run.load(cells.as_ptr());
                    run.add_scaled(&mut sums, self.values[entry], &b_row);
                    run.store(cells.as_mut_ptr(), sums);
                }
            }
        }
    }
}

struct Sample<'a> {
    rows: SparseRows<'a>,
    values: &'a mut [f64],
    a: Strided<'a>,
    b: Strided<'a>,
}

impl BandKernel for Sample<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(&mut self, simd: S, band: Range<usize>) {
        let (run, b) = (Run::<S, VECTORS>::new(simd, band.len()), self.b);
        for (row, entries) in self.rows.entries().enumerate() {
            // SAFETY: the band is as long as the run.
            let a_row = unsafe { run.load(self.a.row(row)[band.clone()].as_ptr()) };
            for entry in entries {
                self.rows.fetch_ahead::<S>(entry, b.cells.as_ptr().wrapping_add(band.start), b.row_stride, VECTORS);
                // SAFETY: the band is as long as the run.
                let b_row = unsafe { run.load(b.row(self.rows.columns[entry] as usize)[band.clone()].as_ptr()) };
                let mut sum = simd.splat_f64s(0.0);
                for index in 0..VECTORS {
                    sum = simd.mul_add_e_f64s(a_row[index], b_row[index], sum);
                }
                self.values[entry] += simd.reduce_sum_f64s(sum);
            }
        }
    }
}
