//! The operators that a graph records. What needs no kernel, such as a view or arithmetic on constants, is done at once.

use matloom_kernels::{Aggregate, BinaryOp, Kernel, RowAggregate, Shape, UnaryOp, Window};

use super::matrix::Origin;
use super::rounding::ROUNDING;
use super::{Graph, Matrix};
use crate::RunError;
use crate::plan::dag::{Corner, Op};

const UNSET: Corner = Corner { row: None, col: None };

/// What an aggregate gives one value for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Per {
    Matrix,
    Row,
    Column,
}

impl Graph {
    pub fn unary(&self, op: UnaryOp, x: &Matrix) -> Matrix {
        match x.fill_value() {
            Some(value) => Matrix::fill(op.apply(value), x.shape()),
            None => self.record(Op::Unary(op), (0, 0), &[x], x.shape()),
        }
    }

    /// A side of length one, of either operand, is repeated to match the other: see [`Shape::broadcast`].
    pub fn binary(&self, op: BinaryOp, x: &Matrix, y: &Matrix) -> Matrix {
        let shape = broadcast(&[x, y]);
        let result = match (x.fill_value(), y.fill_value()) {
            (Some(x), Some(y)) => Matrix::fill(op.apply(x, y), shape),
            _ => self.record(Op::Binary(op), (0, 0), &[x, y], shape),
        };
        if op == BinaryOp::NotEqual && x.0.origin.get() == Origin::Counted && y.known_scalar() == Some(0.0) {
            result.0.origin.set(Origin::NonzerosOfCounted);
        }
        result
    }

    /// `yes` where `test` is not zero (NaN included), otherwise `no`. Sides of length one are repeated.
    pub fn select(&self, test: &Matrix, yes: &Matrix, no: &Matrix) -> Matrix {
        let shape = broadcast(&[test, yes, no]);
        match test.fill_value().map(|test| if test != 0.0 { yes } else { no }) {
            Some(chosen) if chosen.shape() == shape => chosen.clone(),
            _ => self.record(Op::Select, (0, 0), &[test, yes, no], shape),
        }
    }

    /// Over no cells, the result is the aggregate's identity.
    pub fn aggregate(&self, aggregate: Aggregate, per: Per, x: &Matrix) -> Matrix {
        let Shape { rows, cols } = x.shape();
        let (op, shape, count) = match per {
            Per::Matrix => (Op::Total(aggregate), Shape::SCALAR, rows as f64 * cols as f64),
            Per::Row => (Op::Rows(RowAggregate::Value(aggregate)), Shape::new(rows, 1), cols as f64),
            Per::Column => (Op::Columns(aggregate), Shape::new(1, cols), rows as f64),
        };
        match (x.fill_value(), aggregate) {
            _ if count == 0.0 => Matrix::fill(aggregate.identity(), shape),
            _ if count == 1.0 => x.clone(),
            (Some(value), Aggregate::Sum) => Matrix::fill(value * count, shape),
            (Some(value), Aggregate::Min | Aggregate::Max) => Matrix::fill(value, shape),
            _ => self.record(op, (0, 0), &[x], shape),
        }
    }

    pub fn row_aggregate(&self, aggregate: RowAggregate, x: &Matrix) -> Matrix {
        let shape = Shape::new(x.shape().rows, 1);
        match aggregate {
            RowAggregate::Value(aggregate) => self.aggregate(aggregate, Per::Row, x),
            _ if x.shape().cols <= 1 => Matrix::fill(1.0, shape),
            _ => self.record(Op::Rows(aggregate), (0, 0), &[x], shape),
        }
    }

    pub fn product(&self, x: &Matrix, y: &Matrix) -> Matrix {
        assert_eq!(x.shape().cols, y.shape().rows, "the caller checks the inner dimensions");
        let shape = Shape::new(x.shape().rows, y.shape().cols);
        // A matrix with no cells is a fill of zeros too.
        if x.shape().cols == 0 || x.fill_value() == Some(0.0) || y.fill_value() == Some(0.0) {
            return Matrix::fill(0.0, shape);
        }
        self.record(Op::Product, (0, 0), &[x, y], shape)
    }

    pub fn transpose(&self, x: &Matrix) -> Matrix {
        if x.shape() == Shape::SCALAR {
            return x.clone();
        }
        let view = x.operand().map(|operand| operand.clone().transpose());
        view.map_or_else(
            || self.record(Op::Transpose, (0, 0), &[x], x.shape().transposed()),
            |view| self.adopt(view).unrounded_if(x.0.is_unrounded.get()),
        )
    }

    pub fn slice(&self, x: &Matrix, window: Window) -> Matrix {
        assert!(window.fits(x.shape()), "the caller checks the bounds");
        if window.shape == x.shape() {
            return x.clone();
        }
        self.finish_update_of(x);
        let view = x.operand().map(|operand| operand.clone().slice(window));
        view.map_or_else(
            || self.record(Op::Slice(UNSET), (window.row, window.col), &[x], window.shape),
            |view| self.adopt(view).unrounded_if(x.0.is_unrounded.get()),
        )
    }

    /// The same cells in row order.
    pub fn reshape(&self, x: &Matrix, shape: Shape) -> Matrix {
        assert_eq!(x.shape().cells(), shape.cells(), "the caller checks the number of cells");
        if shape == x.shape() {
            return x.clone();
        }
        if shape == x.shape().transposed() && (shape.rows == 1 || shape.cols == 1) {
            return self.transpose(x);
        }
        let generated = x.operand().and_then(|operand| operand.reshaped(shape));
        generated.map_or_else(|| self.record(Op::Reshape, (0, 0), &[x], shape), Matrix::ready)
    }

    /// The diagonal of a square matrix, as a column.
    pub fn diagonal(&self, x: &Matrix) -> Result<Matrix, RunError> {
        let inputs_of = |x: &Matrix, op| x.operation().filter(|found| found.op == op).map(|found| found.inputs.clone());
        let factors = inputs_of(inputs_of(x, ROUNDING).as_ref().map_or(x, |inputs| &inputs[0]), Op::Product);
        match factors.as_deref() {
            _ if x.shape().rows <= 1 => Ok(self.reshape(x, Shape::new(x.shape().rows, 1))),
            // `diag(A %*% B)` → `rowSums(A * t(B))`: the rest of the product is never read.
            Some([a, b]) if self.options().optimize => {
                Ok(self.aggregate(Aggregate::Sum, Per::Row, &self.binary(BinaryOp::Multiply, a, &self.transpose(b))))
            }
            _ => Ok(self.apply(Kernel::Diagonal, vec![x.clone()])?.remove(0)),
        }
    }

    /// `target` with `value`, which has the window's shape, in `window`. It is updated in place if nothing else holds it.
    pub fn assign(&self, target: Matrix, window: Window, value: &Matrix) -> Matrix {
        assert!(window.fits(target.shape()) && window.shape == value.shape(), "the caller checks the shapes");
        if window.shape == target.shape() {
            return value.clone();
        }
        if window.shape.is_empty() {
            return target;
        }
        self.finish_update_of(&target);
        self.detach_views_of(&target, value);
        self.record(Op::Assign(UNSET), (window.row, window.col), &[&target, value], target.shape())
    }
}

fn broadcast(operands: &[&Matrix]) -> Shape {
    let shape = operands.iter().try_fold(Shape::SCALAR, |shape, operand| shape.broadcast(operand.shape()));
    shape.expect("the caller checks the shapes")
}
