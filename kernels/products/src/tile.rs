//! The innermost product: a tile of the result that stays in registers for the whole inner dimension.

use pulp::{Simd, WithSimd};

use crate::lanes::Run;
use crate::lookahead::{Use, prefetch_for};
use crate::{Lookahead, Write};

pub(crate) const MAX_VECTORS: usize = 4;

/// The most rows of a tile `vectors` wide: the sums, one row of B and one cell of A must fit the registers.
pub(crate) const fn max_rows<S: Simd>(vectors: usize) -> usize {
    let rows = (S::REGISTER_COUNT - vectors - 1) / vectors;
    if rows < 8 { rows } else { 8 }
}

/// The width, in vectors, of the tile that does the most arithmetic for each load.
pub(crate) const fn best_vectors<S: Simd>() -> usize {
    if S::REGISTER_COUNT >= 32 { 3 } else { 2 }
}

/// `C = A B` or `C += A B`, where C is `rows` by `cols` and the cells in a row of B or C are adjacent.
pub(crate) struct Tile<T = f64> {
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) depth: usize,
    pub(crate) a: *const T,
    pub(crate) a_row_stride: usize,
    pub(crate) a_col_stride: usize,
    pub(crate) b: *const T,
    pub(crate) b_row_stride: usize,
    pub(crate) c: *mut T,
    pub(crate) c_row_stride: usize,
    pub(crate) write: Write,
}

impl Tile {
    /// # Safety
    /// The cells of A must be readable, and so must all from B's first to its last, with a depth of at least 1. Those of
    /// C must be writable by this thread alone.
    #[inline(always)]
    pub(crate) unsafe fn run<S: Simd>(&self, simd: S, ahead: &mut Lookahead) {
        let ahead = ahead.take(self.depth);
        macro_rules! by_size {
            ($($vectors:literal: $($rows:literal)*;)*) => {
                match (self.cols.div_ceil(S::F64_LANES), self.rows) {
                    $($(($vectors, $rows) if const { $rows <= max_rows::<S>($vectors) } => {
                        sized::<S, $rows, $vectors>(simd, self, ahead)
                    })*)*
                    _ => unreachable!("tiles are cut to fit the registers"),
                }
            };
        }
        by_size! { 1: 1 2 3 4 5 6 7 8; 2: 1 2 3 4 5 6 7 8; 3: 1 2 3 4 5 6 7 8; 4: 1 2 3 4 5 6; }
    }
}

/// Each size is a function of its own, so that its registers are allocated for it alone.
#[inline(never)]
fn sized<S: Simd, const ROWS: usize, const VECTORS: usize>(simd: S, tile: &Tile, ahead: Lookahead) {
    simd.vectorize(Sized::<ROWS, VECTORS> { tile, ahead });
}

struct Sized<'a, const ROWS: usize, const VECTORS: usize> {
    tile: &'a Tile,
    ahead: Lookahead,
}

impl<const ROWS: usize, const VECTORS: usize> WithSimd for Sized<'_, ROWS, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (tile, mut ahead) = (self.tile, self.ahead);
        let run = Run::<S, VECTORS>::new(simd, tile.cols);
        for row in 0..ROWS {
            (0..VECTORS).for_each(|v| {
                prefetch_for(Use::Later, tile.c.wrapping_add(row * tile.c_row_stride + v * S::F64_LANES))
            });
        }
        let mut sums = [run.zeros(); ROWS];
        let (mut a, mut b) = (tile.a, tile.b);
        // A mask takes a register that AVX2 cannot spare. So a row of B is read past its end, into lanes that are never
        // stored, wherever later rows vouch for those cells.
        let excess = VECTORS * S::F64_LANES - tile.cols;
        let masked_rows = match tile.b_row_stride {
            _ if excess == 0 => 0,
            stride if stride >= excess => 1,
            _ => tile.depth,
        };
        macro_rules! add_rows {
            ($count:expr, $b_row:expr) => {
                for _ in 0..$count {
                    ahead.step();
                    let b_row = $b_row;
                    for (row, sums) in sums.iter_mut().enumerate() {
                        run.add_scaled(sums, *a.add(row * tile.a_row_stride), &b_row);
                    }
                    (a, b) = (a.wrapping_add(tile.a_col_stride), b.wrapping_add(tile.b_row_stride));
                }
            };
        }
        // SAFETY: only `Tile::run` gets here, and its caller vouches for these cells.
        unsafe {
            add_rows!(tile.depth - masked_rows, b.cast::<[S::f64s; VECTORS]>().read_unaligned());
            add_rows!(masked_rows, run.load(b));
            if tile.write == Write::Add {
                for (row, sums) in sums.iter_mut().enumerate() {
                    run.add_scaled(sums, 1.0, &run.load(tile.c.add(row * tile.c_row_stride)));
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                run.store(tile.c.add(row * tile.c_row_stride), sums);
            }
        }
    }
}
