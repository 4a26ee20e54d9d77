//! The loops of cell-wise operators. Each is plain Rust, compiled once for every instruction set.

use std::mem::MaybeUninit;

use matloom_products::Strided;
use pulp::{Arch, Simd, WithSimd};

use super::math;
use crate::block::single;
use crate::ops::{BinaryLoop, UnaryLoop};
use crate::{BinaryOp, Ramp, Shape, UnaryOp, Window};

/// How far past its result [`expand`] may write.
pub(super) const SLACK: usize = 8;

/// Runs `body`, which must be inlined, with the widest vectors that the processor has.
#[inline(always)]
pub(super) fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    struct Body<F>(F);

    impl<R, F: FnOnce() -> R> WithSimd for Body<F> {
        type Output = R;

        #[inline(always)]
        fn with_simd<S: Simd>(self, _: S) -> R {
            self.0()
        }
    }

    Arch::new().dispatch(Body(body))
}

/// An operand over one run of the result.
#[derive(Clone, Copy)]
enum Run<'a> {
    Cells(&'a [f64]),
    Repeated(f64),
}

/// The cells of a result, and of the `N` operands that it is made from.
struct Runs<'a, const N: usize> {
    out: &'a mut [f64],
    /// The cells of a run: all of them if every operand allows it, and otherwise a row.
    length: usize,
    operands: [Strided<'a>; N],
}

impl<'a, const N: usize> Runs<'a, N> {
    #[inline(always)]
    fn new(out: &'a mut [f64], shape: Shape, operands: [Strided<'a>; N]) -> Self {
        let flat = operands.map(|operand| operand.as_flat().unwrap_or_default());
        if flat.iter().all(|cells| cells.len() == 1 || cells.len() == out.len()) {
            Self { length: out.len(), out, operands: flat.map(|cells| Strided::new(cells, 1, cells.len(), 0)) }
        } else {
            Self { length: shape.cols, out, operands }
        }
    }

    #[inline(always)]
    fn for_each(self, visit: impl Fn(&mut [f64], [Run<'_>; N])) {
        let (mut rest, mut row) = (self.out, 0);
        while let Some(out) = rest.split_off_mut(..self.length) {
            let mut runs = [Run::Repeated(0.0); N];
            for (run, operand) in runs.iter_mut().zip(&self.operands) {
                *run = match operand.row(if operand.rows() == 1 { 0 } else { row }) {
                    &[cell] => Run::Repeated(cell),
                    cells => Run::Cells(cells),
                };
            }
            visit(out, runs);
            row += 1;
        }
    }
}

/// As parameters of a function, the slices are known not to overlap.
#[inline(always)]
fn map(out: &mut [f64], x: &[f64], body: impl Fn(f64) -> f64) {
    for (out, &x) in out.iter_mut().zip(x) {
        *out = body(x);
    }
}

#[inline(always)]
fn zip(out: &mut [f64], x: &[f64], y: &[f64], body: impl Fn(f64, f64) -> f64) {
    for (out, (&x, &y)) in out.iter_mut().zip(x.iter().zip(y)) {
        *out = body(x, y);
    }
}

#[expect(clippy::redundant_closure, reason = "a function that is not inlined is not compiled for the wide vectors")]
impl UnaryLoop for Runs<'_, 1> {
    #[inline(always)]
    fn run(self, body: impl Fn(f64) -> f64) {
        vectorized(
            #[inline(always)]
            || {
                self.for_each(
                    #[inline(always)]
                    |out, [x]| match x {
                        Run::Cells(x) => map(
                            out,
                            x,
                            #[inline(always)]
                            |x| body(x),
                        ),
                        Run::Repeated(x) => out.fill(body(x)),
                    },
                );
            },
        );
    }
}

#[expect(clippy::redundant_closure, reason = "a function that is not inlined is not compiled for the wide vectors")]
pub(super) fn unary(op: UnaryOp, out: &mut [f64], shape: Shape, x: Strided<'_>) {
    let runs = Runs::new(out, shape, [x]);
    match op {
        _ if x.cols() == 1 && x.rows() == 1 => runs.out.fill(op.apply(x.get(0, 0))),
        UnaryOp::Exp => runs.run(
            #[inline(always)]
            |x| math::exp(x),
        ),
        UnaryOp::Log => runs.run(
            #[inline(always)]
            |x| math::log(x),
        ),
        UnaryOp::Tanh => runs.run(
            #[inline(always)]
            |x| math::tanh(x),
        ),
        _ => op.specialize(runs),
    }
}

#[expect(clippy::redundant_closure, reason = "a function that is not inlined is not compiled for the wide vectors")]
impl BinaryLoop for Runs<'_, 2> {
    #[inline(always)]
    fn run(self, body: impl Fn(f64, f64) -> f64) {
        vectorized(
            #[inline(always)]
            || {
                self.for_each(
                    #[inline(always)]
                    |out, runs| match runs {
                        [Run::Cells(x), Run::Cells(y)] => zip(
                            out,
                            x,
                            y,
                            #[inline(always)]
                            |x, y| body(x, y),
                        ),
                        [Run::Cells(x), Run::Repeated(y)] => map(
                            out,
                            x,
                            #[inline(always)]
                            |x| body(x, y),
                        ),
                        [Run::Repeated(x), Run::Cells(y)] => map(
                            out,
                            y,
                            #[inline(always)]
                            |y| body(x, y),
                        ),
                        [Run::Repeated(x), Run::Repeated(y)] => out.fill(body(x, y)),
                    },
                );
            },
        );
    }
}

pub(super) fn binary(op: BinaryOp, out: &mut [f64], shape: Shape, [x, y]: [Strided<'_>; 2]) {
    let one = Strided::new(&[1.0], 1, 1, 1);
    // The usual powers need no library call.
    match (op, y.as_flat()) {
        (BinaryOp::Power, Some([2.0])) => binary(BinaryOp::Multiply, out, shape, [x, x]),
        (BinaryOp::Power, Some([-1.0])) => binary(BinaryOp::Divide, out, shape, [one, x]),
        (BinaryOp::Power, Some([3.0])) => Runs::new(out, shape, [x]).run(|x| x * x * x),
        (BinaryOp::Power, Some([0.5])) => {
            Runs::new(out, shape, [x]).run(|x| if x == f64::NEG_INFINITY { f64::INFINITY } else { (x + 0.0).sqrt() });
        }
        (BinaryOp::Power, _) if y.cols() == 1 && y.rows() > 1 && shape.cols > 1 => {
            for (row, out) in out.chunks_exact_mut(shape.cols).enumerate() {
                let rows = [x, y].map(|cells| cells.row(row % cells.rows()));
                binary(op, out, Shape::new(1, shape.cols), rows.map(|row| Strided::new(row, 1, row.len(), row.len())));
            }
        }
        _ => op.specialize(Runs::new(out, shape, [x, y])),
    }
}

pub(super) fn select(out: &mut [f64], shape: Shape, operands: [Strided<'_>; 3]) {
    /// Two passes cover every mix of runs and repeated cells.
    fn overwrite_where(out: &mut [f64], test: &[f64], yes: Run<'_>) {
        vectorized(
            #[inline(always)]
            || match yes {
                Run::Cells(yes) => {
                    for (out, (&test, &yes)) in out.iter_mut().zip(test.iter().zip(yes)) {
                        *out = std::hint::select_unpredictable(test != 0.0, yes, *out);
                    }
                }
                Run::Repeated(yes) => {
                    for (out, &test) in out.iter_mut().zip(test) {
                        *out = std::hint::select_unpredictable(test != 0.0, yes, *out);
                    }
                }
            },
        );
    }
    let write = |out: &mut [f64], run: Run<'_>| match run {
        Run::Cells(cells) => out.copy_from_slice(cells),
        Run::Repeated(cell) => out.fill(cell),
    };
    Runs::new(out, shape, operands).for_each(|out, [test, yes, no]| match test {
        Run::Repeated(test) => write(out, if test != 0.0 { yes } else { no }),
        Run::Cells(test) => {
            write(out, no);
            overwrite_where(out, test, yes);
        }
    });
}

/// Writes `x` in row order to the start of `room`, repeating its sides of length one up to `shape`.
pub(super) fn expand(room: &mut [f64], shape: Shape, x: Strided<'_>) {
    let Shape { rows, cols } = shape;
    if x.rows() * x.cols() == 1 {
        room[..rows * cols].fill(x.get(0, 0));
    } else if x.cols() < cols {
        // Whole vectors are written; the next row overwrites what spills over.
        vectorized(
            #[inline(always)]
            || {
                for row in 0..rows {
                    let vector = [x.get(row, 0); SLACK];
                    for chunk in room[row * cols..][..cols.next_multiple_of(SLACK)].as_chunks_mut().0 {
                        *chunk = vector;
                        // Keeps the compiler from turning this short loop into a general one with a long prelude.
                        std::hint::black_box(());
                    }
                }
            },
        );
    } else {
        let mut written = x.rows() * cols;
        x.copy_to(&mut room[..written]);
        while written < rows * cols {
            let more = written.min(rows * cols - written);
            room.copy_within(..more, written);
            written += more;
        }
    }
}

/// Writes `x` in row order.
pub(super) fn widen(out: &mut [f64], x: Strided<'_, f32>) {
    /// The columns of a transposed view that are read together, so that their cache lines serve several rows.
    const SIDE: usize = 8;
    vectorized(
        #[inline(always)]
        || {
            if let Some(cells) = x.as_flat() {
                return single::widen(out, cells);
            }
            if x.has_rows() {
                for (row, out) in out.chunks_exact_mut(x.cols()).enumerate() {
                    single::widen(out, x.row(row));
                }
                return;
            }
            for first in (0..x.cols()).step_by(SIDE) {
                for (row, out) in out.chunks_exact_mut(x.cols()).enumerate() {
                    for (col, out) in out[first..].iter_mut().take(SIDE).enumerate() {
                        *out = x.get(row, first + col).into();
                    }
                }
            }
        },
    );
}

pub(super) fn narrow(out: &mut [MaybeUninit<f32>], x: &[f64]) {
    vectorized(
        #[inline(always)]
        || {
            for (out, &x) in out.iter_mut().zip(x) {
                out.write(x as f32);
            }
        },
    );
}

pub(super) fn ramp(out: &mut [f64], ramp: &Ramp, window: Window) {
    let first = ramp.first + window.row * ramp.row_stride + window.col * ramp.col_stride;
    let part = Ramp { first, shape: window.shape, ..*ramp };
    let (run, stride) =
        part.uniform_stride().map_or((window.shape.cols, ramp.col_stride), |stride| (out.len(), stride));
    vectorized(
        #[inline(always)]
        || {
            for (row, out) in out.chunks_exact_mut(run).enumerate() {
                // Positions are exact as doubles, and converting them from 32 bits vectorizes everywhere.
                for (piece, out) in out.chunks_mut(1 << 30).enumerate() {
                    let first = (first + row * ramp.row_stride + (piece << 30) * stride) as f64;
                    for (index, out) in out.iter_mut().enumerate() {
                        *out = ramp.start + ramp.step * (first + f64::from(index as i32) * stride as f64);
                    }
                }
            }
        },
    );
}
