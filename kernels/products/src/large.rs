//! Products of two large matrices, on all threads.
//!
//! The result is cut into independent parts. Each follows the usual scheme of packed blocks: a strip of A stays in L1
//! while it meets a block of B that stays in L2. A small result with a long inner dimension is also cut along that
//! dimension, and `t(X) %*% X` computes one triangle.

use std::ops::{AddAssign, Range};

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use crate::lanes::{aligned_pieces, even_pieces};
use crate::tile::{Tile, best_vectors, max_rows};
use crate::{Lookahead, Strided, Write};

const DEPTH: usize = 384;
const STRIPS_IN_BLOCK: usize = 6;
/// Bounds the packed copy of A.
const MAX_PART_ROWS: usize = 2048;
/// Parts are cut at multiples of this many bytes of cells, which every tile's height and width divide.
const PART_UNIT_BYTES: usize = 192;
const MIN_PART_WORK: usize = 1 << 20;
/// The fewest multiply-adds that another thread takes from a part: they must repay a buffer of its own.
const MIN_SHARED_WORK: usize = 1 << 26;

/// The type of the cells, in which their products are also added up.
pub(crate) trait Real: Copy + Default + AddAssign + Send + Sync {
    /// The cells in a vector.
    fn lanes<S: Simd>() -> usize;

    /// # Safety
    /// As for [`Tile::run`]; and A and B are packed strips, in which a whole tile can be read.
    unsafe fn add_packed_tile<S: Simd>(simd: S, tile: &Tile<Self>, ahead: &mut Lookahead);
}

impl Real for f64 {
    #[inline(always)]
    fn lanes<S: Simd>() -> usize {
        S::F64_LANES
    }

    #[inline(always)]
    unsafe fn add_packed_tile<S: Simd>(simd: S, tile: &Tile, ahead: &mut Lookahead) {
        // SAFETY: the caller's promise covers it.
        unsafe { tile.run(simd, ahead) }
    }
}

/// Adds `a %*% b` to `c`, which is in row order. If `b` is `a` transposed, `c` must be symmetric, and stays so exactly.
pub fn multiply_large(c: &mut [f64], a: Strided<'_>, b: Strided<'_>) {
    multiply_large_on(Arch::new(), c, a, b);
}

/// As [`multiply_large`], with every product and sum in single precision.
pub fn multiply_large_single(c: &mut [f32], a: Strided<'_, f32>, b: Strided<'_, f32>) {
    multiply_large_on(Arch::new(), c, a, b);
}

pub(crate) fn multiply_large_on<T: Real>(arch: Arch, c: &mut [T], a: Strided<'_, T>, b: Strided<'_, T>) {
    assert!(a.cols == b.rows && c.len() == a.rows * b.cols, "the shapes of a product agree");
    if c.is_empty() || a.cols == 0 {
        return;
    }
    let symmetric = a.is_transpose_of(b);
    let depths: Vec<_> = even_pieces(a.cols, a.cols.div_ceil(depth_cuts(c.len(), a.cols))).collect();
    let threads = rayon::current_num_threads().div_ceil(depths.len());
    let mut partials: Vec<Vec<T>> = depths[1..].iter().map(|_| vec![T::default(); c.len()]).collect();
    let targets: Vec<&mut [T]> = std::iter::once(&mut *c).chain(partials.iter_mut().map(Vec::as_mut_slice)).collect();
    targets.into_par_iter().zip(depths).with_max_len(1).for_each(|(target, depth)| {
        let (a, b) = (a.part(0..a.rows, depth.clone()), b.part(depth, 0..b.cols));
        let c = SharedResult(target.as_mut_ptr());
        let parts = cut_result(a, b, if symmetric && threads > 1 { 4 * threads } else { threads });
        parts.into_par_iter().with_max_len(1).for_each(|(rows, cols)| {
            arch.dispatch(Part { c: &c, a, b, rows, cols, symmetric });
        });
    });
    if !partials.is_empty() {
        c.par_chunks_mut(b.cols).with_min_len(64).enumerate().for_each(|(row, sums)| {
            for partial in &partials {
                sums.iter_mut().zip(&partial[row * b.cols..]).for_each(|(sum, term)| *sum += *term);
            }
        });
    }
    if symmetric {
        mirror_upper_triangle(c, b.cols);
    }
}

/// How many partial results to sum. It depends on the shapes alone, since it decides the rounding.
fn depth_cuts(result_cells: usize, depth: usize) -> usize {
    let by_memory = (4 << 20) / result_cells;
    let by_work = depth / (8 * DEPTH);
    1 << by_memory.min(by_work).clamp(1, 64).ilog2()
}

fn cut_result<T>(a: Strided<'_, T>, b: Strided<'_, T>, wanted: usize) -> Vec<(Range<usize>, Range<usize>)> {
    let wanted = wanted.min((a.rows * b.cols).saturating_mul(a.cols) / MIN_PART_WORK).max(1);
    let (mut down, mut across) = (a.rows.div_ceil(MAX_PART_ROWS), 1);
    // Squarer parts pack less; a multiple of the threads keeps them all busy to the end.
    while down * across < wanted || (down * across < 8 * wanted && down * across % wanted != 0) {
        if a.rows / down >= b.cols / across { down += 1 } else { across += 1 }
    }
    let unit = PART_UNIT_BYTES / size_of::<T>();
    let cut = |length: usize, count| aligned_pieces(length, unit, length.div_ceil(unit).div_ceil(count));
    cut(a.rows, down).flat_map(|rows| cut(b.cols, across).map(move |cols| (rows.clone(), cols))).collect()
}

fn mirror_upper_triangle<T: Copy>(c: &mut [T], side: usize) {
    const BAND: usize = 16;
    for first in (0..side).step_by(BAND) {
        for row in first..side {
            for col in first..row.min(first + BAND) {
                c[row * side + col] = c[col * side + row];
            }
        }
    }
}

struct SharedResult<T>(*mut T);

// SAFETY: the blocks that write through the pointer do not overlap.
unsafe impl<T: Send> Sync for SharedResult<T> {}

struct Part<'a, T> {
    c: &'a SharedResult<T>,
    a: Strided<'a, T>,
    b: Strided<'a, T>,
    rows: Range<usize>,
    cols: Range<usize>,
    symmetric: bool,
}

/// The rows and columns of a register tile.
#[inline(always)]
fn tile_shape<T: Real, S: Simd>() -> (usize, usize) {
    (max_rows::<S>(best_vectors::<S>()), best_vectors::<S>() * T::lanes::<S>())
}

impl<T: Real> WithSimd for Part<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        if self.symmetric {
            self.rows.end = self.rows.end.min(self.cols.end);
        }
        let (Self { a, rows, cols, .. }, (height, width)) = (&self, tile_shape::<T, S>());
        if rows.is_empty() {
            return;
        }
        let mut a_buffer = Vec::new();
        let packed_a = aligned(&mut a_buffer, rows.len().next_multiple_of(height) * DEPTH.min(a.cols));
        let blocks = aligned_pieces(cols.len(), width, STRIPS_IN_BLOCK);
        let blocks: Vec<_> = blocks.map(|block| cols.start + block.start..cols.start + block.end).collect();
        let least_blocks = MIN_SHARED_WORK.div_ceil(packed_a.len() * STRIPS_IN_BLOCK * width);
        let mut b_buffer = Vec::new();
        for inner in even_pieces(a.cols, DEPTH) {
            pack(packed_a, a.part(rows.clone(), inner.clone()).transposed(), height);
            let (part, packed_a) = (&self, &*packed_a);
            let add = |buffer: &mut Vec<T>, cols: &Range<usize>| {
                simd.vectorize(PackedBlock { part, packed_a, inner: inner.clone(), cols: cols.clone(), buffer });
            };
            if blocks.len() < 2 * least_blocks {
                blocks.iter().for_each(|cols| add(&mut b_buffer, cols));
            } else {
                // Cores differ in speed, so a thread that has finished its own parts takes blocks of the others.
                blocks.par_iter().with_min_len(least_blocks).for_each_init(Vec::new, add);
            }
        }
    }
}

/// What some columns of a part gain from one stretch of the inner dimension.
struct PackedBlock<'a, T> {
    part: &'a Part<'a, T>,
    packed_a: &'a [T],
    inner: Range<usize>,
    cols: Range<usize>,
    buffer: &'a mut Vec<T>,
}

impl<T: Real> WithSimd for PackedBlock<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { part: Part { c, b, rows, symmetric, .. }, packed_a, inner, cols, buffer } = self;
        let ((height, width), depth) = (tile_shape::<T, S>(), inner.len());
        let packed_b = aligned(buffer, STRIPS_IN_BLOCK * width * depth);
        pack(packed_b, b.part(inner, cols.clone()), width);
        let mut ahead = Lookahead::default();
        for (row, strip_a) in rows.clone().step_by(height).zip(packed_a.chunks_exact(height * depth)) {
            ahead.aim(strip_a.as_ptr_range().end, strip_a.len());
            for (col, strip_b) in cols.clone().step_by(width).zip(packed_b.chunks_exact(width * depth)) {
                if *symmetric && col + width <= row {
                    continue;
                }
                let tile = Tile {
                    rows: height.min(rows.end - row),
                    cols: width.min(cols.end - col),
                    depth,
                    a: strip_a.as_ptr(),
                    a_row_stride: 1,
                    a_col_stride: height,
                    b: strip_b.as_ptr(),
                    b_row_stride: width,
                    c: c.0.wrapping_add(row * b.cols + col),
                    c_row_stride: b.cols,
                    write: Write::Add,
                };
                // SAFETY: the strips hold whole tiles, and the tile's cells of C belong to this block.
                unsafe { T::add_packed_tile(simd, &tile, &mut ahead) };
            }
        }
    }
}

/// `length` cells of `buffer` that start on a cache line.
fn aligned<T: Real>(buffer: &mut Vec<T>, length: usize) -> &mut [T] {
    let line = 64 / size_of::<T>();
    buffer.resize(length + line, T::default());
    let skip = buffer.as_ptr().align_offset(64).min(line);
    &mut buffer[skip..skip + length]
}

/// Copies `matrix` as strips of `width` columns, each strip in row order.
#[inline(always)]
fn pack<T: Copy>(packed: &mut [T], matrix: Strided<'_, T>, width: usize) {
    let strip_cells = width * matrix.rows;
    let full = matrix.cols / width;
    if matrix.has_rows() {
        // A few rows at a time: the reads stream along them, and the writes fill whole pages of each strip.
        for rows in even_pieces(matrix.rows, 16) {
            for strip in 0..full {
                for row in rows.clone() {
                    let cells = &matrix.row(row)[strip * width..][..width];
                    packed[strip * strip_cells + row * width..][..width].copy_from_slice(cells);
                }
            }
        }
    } else {
        for (strip, packed) in packed.chunks_exact_mut(strip_cells).take(full).enumerate() {
            let columns = matrix.part(0..matrix.rows, strip * width..(strip + 1) * width).cells.as_ptr();
            for (row, packed) in packed.chunks_exact_mut(width).enumerate() {
                for (col, cell) in packed.iter_mut().enumerate() {
                    // SAFETY: the cell lies in the part taken above.
                    *cell = unsafe { *columns.add(row * matrix.row_stride + col * matrix.col_stride) };
                }
            }
        }
    }
    for row in 0..matrix.rows {
        for col in full * width..matrix.cols {
            packed[full * strip_cells + row * width + col % width] = matrix.get(row, col);
        }
    }
}
