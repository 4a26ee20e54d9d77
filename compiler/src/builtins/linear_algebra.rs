//! Solving, factorizing and Fourier transforms.

use matloom_kernels::kernel::Factorization;
use matloom_kernels::{Kernel, Shape};

use super::Lowering::{Many, One};
use super::{Builtin, Call, Family, Param, Term, einsum};
use crate::{Matrix, Result, Value};

const A: &[Param] = required!("A");
const COMPLEX: &[Param] = &[Param::required("re"), Param::optional("im")];
const PARTS: &[&str] = &["re", "im"];

pub(super) const FAMILY: Family = Family {
    title: "Linear algebra",
    builtins: &[
        Builtin {
            names: &["solve"],
            params: required!("A", "B"),
            doc: "The `X` with `A %*% X = B`, or the least-squares solution if `A` has more rows than columns. Only an \
                  exactly zero pivot is an error; a nearly singular matrix gives huge values.",
            lower: One(solve),
        },
        Builtin {
            names: &["inv", "inverse"],
            params: A,
            doc: "The inverse of a square matrix. Only an exactly zero pivot is an error.",
            lower: One(|call| Ok(of_square(call, Factorization::Inverse)?.swap_remove(0).into())),
        },
        Builtin {
            names: &["det"],
            params: A,
            doc: "The determinant of a square matrix.",
            lower: One(|call| Ok(Value::pending(of_square(call, Factorization::Determinant)?.swap_remove(0)))),
        },
        Builtin {
            names: &["cholesky"],
            params: A,
            doc: "The lower triangular `L` with `L %*% t(L) = A`. `A` must be symmetric and positive definite.",
            lower: One(|call| Ok(of_square(call, Factorization::Cholesky)?.swap_remove(0).into())),
        },
        Builtin {
            names: &["sqrtMatrixJava"],
            params: A,
            doc: "The principal square root of a symmetric positive definite matrix.",
            lower: One(|call| Ok(of_square(call, Factorization::SquareRoot)?.swap_remove(0).into())),
        },
        Builtin {
            names: &["lu"],
            params: A,
            doc: "`P %*% A = L %*% U` by partial pivoting, with ones on the diagonal of `L`. `A` is square and not singular.",
            lower: Many(&["P", "L", "U"], |call| of_square(call, Factorization::Lu).map(values)),
        },
        Builtin {
            names: &["qr"],
            params: A,
            doc: "The QR factorization, both parts in the shape of `A`. `H` is not Q: its columns are the Householder \
                  vectors.",
            lower: Many(&["H", "R"], |call| of_any(call, Factorization::Qr).map(values)),
        },
        Builtin {
            names: &["eigen"],
            params: A,
            doc: "The eigenvalues of a square matrix as an ascending column, and an eigenvector of each as a column. \
                  Imaginary parts, which a symmetric matrix never has, are dropped.",
            lower: Many(&["values", "vectors"], |call| of_square(call, Factorization::Eigen).map(values)),
        },
        Builtin {
            names: &["svd"],
            params: A,
            doc: "The thin singular value decomposition `A = U %*% S %*% t(V)`. `S` is a diagonal matrix, descending.",
            lower: Many(&["U", "S", "V"], |call| {
                let mut factors = of_any(call, Factorization::Svd)?;
                factors[1] = Term::new(call.graph, factors[1].clone()).apply(Kernel::Diagonal)?.matrix;
                Ok(values(factors))
            }),
        },
        einsum::EINSUM,
        Builtin {
            names: &["fft"],
            params: COMPLEX,
            doc: "The two-dimensional discrete Fourier transform of a real or complex matrix.",
            lower: Many(PARTS, |call| fourier(call, Kernel::Fourier { inverse: false, each_row: false })),
        },
        Builtin {
            names: &["ifft"],
            params: COMPLEX,
            doc: "The inverse of `fft`.",
            lower: Many(PARTS, |call| fourier(call, Kernel::Fourier { inverse: true, each_row: false })),
        },
        Builtin {
            names: &["fft_linearized"],
            params: COMPLEX,
            doc: "The discrete Fourier transform of each row.",
            lower: Many(PARTS, |call| fourier(call, Kernel::Fourier { inverse: false, each_row: true })),
        },
        Builtin {
            names: &["ifft_linearized"],
            params: COMPLEX,
            doc: "The inverse of `fft_linearized`.",
            lower: Many(PARTS, |call| fourier(call, Kernel::Fourier { inverse: true, each_row: true })),
        },
    ],
};

fn values(matrices: Vec<Matrix>) -> Vec<Value> {
    matrices.into_iter().map(Value::from).collect()
}

fn with_cells<'a>(call: &'a Call) -> Result<Term<'a>> {
    call.args::<1>()[0].term_that("a matrix with at least one cell", |shape| !shape.is_empty())
}

fn of_any(call: &Call, factorization: Factorization) -> Result<Vec<Matrix>> {
    Ok(call.graph.apply(Kernel::Factorize(factorization), vec![with_cells(call)?.matrix])?)
}

fn of_square(call: &Call, factorization: Factorization) -> Result<Vec<Matrix>> {
    call.args::<1>()[0].term_that("a square matrix", |shape| shape.rows == shape.cols)?;
    of_any(call, factorization)
}

fn solve(call: &mut Call) -> Result<Value> {
    let [a, b] = call.args();
    let Shape { rows, cols } = with_cells(call)?.shape();
    if rows < cols {
        return Err(a.invalid("a matrix with no more columns than rows"));
    }
    if b.matrix()?.shape().rows != rows {
        return Err(a.note(b.invalid(format!("a matrix of {rows} rows, as `A` is {rows}x{cols}"))));
    }
    Ok(a.term()?.apply_with(Kernel::Factorize(Factorization::Solve), [b.term()?])?.into())
}

fn fourier(call: &Call, kernel: Kernel) -> Result<Vec<Value>> {
    let [_, im] = call.args();
    let re = with_cells(call)?;
    let im = if im.given().is_some() { im.term_of(re.shape())? } else { Term::fill(call.graph, 0.0, re.shape()) };
    Ok(values(call.graph.apply(kernel, vec![re.matrix, im.matrix])?))
}
