//! Compressed sparse rows.
//!
//! The positions are shared apart from the values, so `X != 0` and `2 * X` reuse the pattern of `X`, and a
//! pipeline sees at once that they line up. The price is that a stored value may be zero.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::{KernelError, Shape, Window};

/// Enough that threads seldom wait for the last band of a wave.
const BANDS_PER_THREAD: usize = 8;

/// The positions of the stored cells. Columns ascend strictly within a row.
#[derive(Debug, PartialEq, Eq)]
pub struct Pattern {
    offsets: Vec<usize>,
    columns: Vec<u32>,
}

impl Pattern {
    /// Takes positions that the caller has made, and knows to be in order and in range.
    pub(crate) fn new(offsets: Vec<usize>, columns: Vec<u32>) -> Self {
        assert_eq!(offsets.last(), Some(&columns.len()), "the last offset counts the entries");
        Self { offsets, columns }
    }

    /// Takes positions from outside the process.
    pub fn checked(shape: Shape, offsets: Vec<usize>, columns: Vec<u32>) -> Result<Self, KernelError> {
        let row_is_valid = |ends: &[usize]| {
            columns.get(ends[0]..ends[1]).is_some_and(|row| {
                row.is_sorted_by(|a, b| a < b) && row.last().is_none_or(|&last| (last as usize) < shape.cols)
            })
        };
        let valid = offsets.len().checked_sub(1) == Some(shape.rows)
            && offsets[0] == 0
            && offsets[shape.rows] == columns.len()
            && offsets.windows(2).all(row_is_valid);
        if valid { Ok(Self { offsets, columns }) } else { Err(KernelError::MalformedSparseBlock) }
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Where each row's entries start, and then their count.
    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    #[inline]
    pub fn entries(&self, rows: Range<usize>) -> Range<usize> {
        self.offsets[rows.start]..self.offsets[rows.end]
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[u32] {
        &self.columns[self.entries(row..row + 1)]
    }
}

#[derive(Clone, Debug)]
pub struct Csr {
    pattern: Arc<Pattern>,
    values: Arc<Vec<f64>>,
}

impl Csr {
    pub fn new(pattern: impl Into<Arc<Pattern>>, values: impl Into<Arc<Vec<f64>>>) -> Self {
        let (pattern, values) = (pattern.into(), values.into());
        assert_eq!(pattern.columns.len(), values.len(), "each position has one value");
        Self { pattern, values }
    }

    pub fn empty(rows: usize) -> Self {
        Self::new(Pattern::new(vec![0; rows + 1], Vec::new()), Vec::new())
    }

    /// Builds the rows in parallel: `fill` pushes the entries of one row.
    pub fn from_rows(rows: usize, fill: impl Fn(usize, &mut CsrBuilder) + Sync) -> Self {
        const ROWS_PER_BAND: usize = 2048;
        Self::from_bands(rows, ROWS_PER_BAND, |band, builder| {
            for row in band {
                fill(row, builder);
                builder.end_row();
            }
        })
    }

    /// Builds bands of `height` rows in parallel: `fill` pushes and ends the rows of one. Only a few bands wait to be
    /// stacked at a time, so the entries are never held twice.
    pub(crate) fn from_bands(rows: usize, height: usize, fill: impl Fn(Range<usize>, &mut CsrBuilder) + Sync) -> Self {
        let bands = rows.div_ceil(height);
        let mut whole = CsrBuilder::default();
        if bands <= 1 {
            fill(0..rows, &mut whole);
            return whole.finish();
        }
        let wave = BANDS_PER_THREAD * rayon::current_num_threads();
        let (mut filling, mut filled) = (Vec::new(), Vec::new());
        for first in (0..bands).step_by(wave) {
            filling.resize_with(wave.min(bands - first), CsrBuilder::default);
            let fill_band = |(index, builder): (usize, &mut CsrBuilder)| {
                fill((first + index) * height..rows.min((first + index + 1) * height), builder);
            };
            rayon::join(
                || filling.par_iter_mut().with_max_len(1).enumerate().for_each(fill_band),
                || whole.take_rows_of(&mut filled, rows),
            );
            std::mem::swap(&mut filling, &mut filled);
        }
        whole.take_rows_of(&mut filled, rows);
        whole.finish()
    }

    pub(super) fn from_dense<T: Copy + Into<f64> + Sync>(cells: &[T], shape: Shape) -> Self {
        Self::from_rows(shape.rows, |row, builder| {
            for (col, &value) in cells[row * shape.cols..][..shape.cols].iter().enumerate() {
                builder.push(col, value.into());
            }
        })
    }

    pub fn pattern(&self) -> &Arc<Pattern> {
        &self.pattern
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub fn shared_values(&self) -> &Arc<Vec<f64>> {
        &self.values
    }

    #[inline]
    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let entries = self.pattern.entries(row..row + 1);
        (&self.pattern.columns[entries.clone()], &self.values[entries])
    }

    /// The column and value of each entry of a row.
    #[inline]
    pub fn row_entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let (columns, values) = self.row(row);
        columns.iter().zip(values).map(|(&col, &value)| (col as usize, value))
    }

    pub fn get(&self, row: usize, col: usize) -> f64 {
        let (columns, values) = self.row(row);
        columns.binary_search(&(col as u32)).map_or(0.0, |at| values[at])
    }

    pub(super) fn scatter_into(&self, cells: &mut [f64], cols: usize) {
        cells.par_chunks_mut(cols.max(1)).with_min_len(256).enumerate().for_each(|(row, cells)| {
            self.row_entries(row).for_each(|(col, value)| cells[col] = value);
        });
    }

    pub fn slice(&self, window: Window) -> Csr {
        Self::from_rows(window.shape.rows, |row, builder| {
            let (columns, values) = self.row(window.row + row);
            let first = columns.partition_point(|&col| (col as usize) < window.col);
            let last = columns.partition_point(|&col| (col as usize) < window.cols().end);
            (first..last).for_each(|at| builder.push(columns[at] as usize - window.col, values[at]));
        })
    }

    /// The transpose of a matrix of `cols` columns.
    pub fn transposed(&self, cols: usize) -> Csr {
        let mut offsets = vec![0; cols + 1];
        self.pattern.columns.iter().for_each(|&col| offsets[col as usize + 1] += 1);
        (0..cols).for_each(|col| offsets[col + 1] += offsets[col]);
        let mut next = offsets.clone();
        let (mut columns, mut values) = (vec![0; self.values.len()], vec![0.0; self.values.len()]);
        for row in 0..self.pattern.rows() {
            for (col, value) in self.row_entries(row) {
                (columns[next[col]], values[next[col]]) = (row as u32, value);
                next[col] += 1;
            }
        }
        Self::new(Pattern::new(offsets, columns), values)
    }
}

/// Collects entries in row order, and in column order within a row.
#[derive(Debug, Default)]
pub struct CsrBuilder {
    row_ends: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl CsrBuilder {
    /// Adds a cell to the current row, unless it is zero.
    #[inline]
    pub fn push(&mut self, col: usize, value: f64) {
        if value != 0.0 {
            self.columns.push(col as u32);
            self.values.push(value);
        }
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.row_ends.push(self.columns.len());
    }

    pub fn finish(mut self) -> Csr {
        self.row_ends.insert(0, 0);
        self.columns.shrink_to_fit();
        self.values.shrink_to_fit();
        Csr::new(Pattern::new(self.row_ends, self.columns), self.values)
    }

    /// Moves the rows of `parts` below those here, of which there will be `rows` in the end.
    fn take_rows_of(&mut self, parts: &mut [CsrBuilder], rows: usize) {
        let total = |length: fn(&Self) -> usize| parts.iter().map(length).sum::<usize>();
        if self.row_ends.is_empty() && !parts.is_empty() {
            // The first rows may be far fuller than the rest.
            let growth = (rows as f64 / total(|part| part.row_ends.len()) as f64).min(32.0);
            let likely = total(|part| part.values.len()) as f64 * growth;
            // Asking at once finds a freed buffer of the size. If the guess is refused, the lists grow as they fill.
            _ = (self.columns.try_reserve_exact(likely as usize), self.values.try_reserve_exact(likely as usize));
            self.row_ends.reserve_exact(rows + 1);
        }
        for part in parts {
            self.row_ends.extend(part.row_ends.drain(..).map(|end| self.columns.len() + end));
            self.columns.append(&mut part.columns);
            self.values.append(&mut part.values);
        }
    }
}
