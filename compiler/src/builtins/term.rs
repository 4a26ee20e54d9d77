//! Matrix algebra for lowerings: a matrix with its graph, so that formulas read as formulas.
//!
//! Methods take their term. A step that nothing holds any more is fused away, and one that is held is stored.

use std::ops::{Add, Div, Mul, Range, Sub};

use matloom_kernels::{Aggregate, BinaryOp, Kernel, Ramp, Shape, UnaryOp, Window};

use super::Arg;
use crate::{ErrorKind, Graph, Matrix, Per, Result, Value};

#[derive(Clone)]
pub(crate) struct Term<'a> {
    pub graph: &'a Graph,
    pub matrix: Matrix,
}

/// The other operand of a term's operator.
pub(crate) trait IntoMatrix {
    fn into_matrix(self) -> Matrix;
}

impl IntoMatrix for f64 {
    fn into_matrix(self) -> Matrix {
        Matrix::scalar(self)
    }
}

impl IntoMatrix for Matrix {
    fn into_matrix(self) -> Matrix {
        self
    }
}

impl IntoMatrix for Term<'_> {
    fn into_matrix(self) -> Matrix {
        self.matrix
    }
}

impl IntoMatrix for &Term<'_> {
    fn into_matrix(self) -> Matrix {
        self.matrix.clone()
    }
}

impl<'a> Arg<'a> {
    pub(super) fn term(self) -> Result<Term<'a>> {
        self.term_that("a matrix", |_| true)
    }

    /// A matrix whose shape `fits`, as `expected` says: "a square matrix".
    pub(super) fn term_that(self, expected: &'static str, fits: impl FnOnce(Shape) -> bool) -> Result<Term<'a>> {
        let matrix =
            Some(self.matrix()?).filter(|matrix| fits(matrix.shape())).ok_or_else(|| self.invalid(expected))?;
        Ok(Term::new(self.graph(), matrix.clone()))
    }

    /// A matrix of exactly that shape.
    pub(super) fn term_of(self, shape: Shape) -> Result<Term<'a>> {
        Some(self.term()?).filter(|term| term.shape() == shape).ok_or_else(|| self.invalid(format!("a {shape} matrix")))
    }

    pub(super) fn column(self) -> Result<Term<'a>> {
        self.term_that("a column", |shape| shape.cols == 1)
    }

    /// A row or a column of `length` cells, as a column.
    pub(super) fn vector_of(self, length: usize) -> Result<Term<'a>> {
        match self.term()? {
            column if column.shape() == Shape::new(length, 1) => Ok(column),
            row if row.shape() == Shape::new(1, length) => Ok(row.t()),
            _ => Err(self.invalid(format!("a vector of {length} cells"))),
        }
    }
}

impl<'a> Term<'a> {
    pub fn new(graph: &'a Graph, matrix: impl IntoMatrix) -> Self {
        Self { graph, matrix: matrix.into_matrix() }
    }

    pub fn fill(graph: &'a Graph, value: f64, shape: Shape) -> Self {
        Self::new(graph, Matrix::fill(value, shape))
    }

    /// The number of each cell's row, from 1.
    pub fn row_numbers(graph: &'a Graph, shape: Shape) -> Self {
        Self::new(graph, Matrix::ramp(Ramp { shape, ..Ramp::column(1.0, 1.0, shape.rows) }))
    }

    /// The number of each cell's column, from 1.
    pub fn column_numbers(graph: &'a Graph, shape: Shape) -> Self {
        Self::row_numbers(graph, shape.transposed()).t()
    }

    /// `parts` below each other (`Per::Row`) or side by side. There is at least one, and their other sides agree.
    pub fn joined(graph: &'a Graph, along: Per, parts: Vec<Matrix>) -> Result<Self> {
        let upright = |shape: Shape| if along == Per::Row { shape } else { shape.transposed() };
        let mut whole = Shape::new(0, upright(parts[0].shape()).cols);
        let (mut placed, mut origins) = (Vec::new(), Vec::new());
        for part in &parts {
            if !part.shape().is_empty() {
                placed.push(part.clone());
                origins.push(if along == Per::Row { (whole.rows, 0) } else { (0, whole.rows) });
            }
            whole.rows += upright(part.shape()).rows;
        }
        let shape = checked_shape(upright(whole))?;
        match &placed[..] {
            [] => Ok(Self::fill(graph, 0.0, shape)),
            [only] => Ok(Self::new(graph, only.clone())),
            _ => Ok(Self::new(graph, graph.apply(Kernel::Assemble { shape, origins }, placed)?.swap_remove(0))),
        }
    }

    pub fn shape(&self) -> Shape {
        self.matrix.shape()
    }

    /// Whether the matrix is stored sparse. It is computed to find out.
    pub fn is_sparse(&self) -> Result<bool> {
        self.graph.settle()?;
        Ok(self.matrix.is_known_sparse())
    }

    fn then(self, operator: impl FnOnce(&Graph, &Matrix) -> Matrix) -> Self {
        Self::new(self.graph, operator(self.graph, &self.matrix))
    }

    pub fn map(self, op: UnaryOp) -> Self {
        self.then(|graph, x| graph.unary(op, x))
    }

    pub fn with(self, op: BinaryOp, other: impl IntoMatrix) -> Self {
        self.then(|graph, x| graph.binary(op, x, &other.into_matrix()))
    }

    pub fn squared(self) -> Self {
        self.then(|graph, x| graph.binary(BinaryOp::Multiply, x, x))
    }

    /// `yes` where this is not zero, and otherwise `no`.
    pub fn select(self, yes: impl IntoMatrix, no: impl IntoMatrix) -> Self {
        self.then(|graph, test| graph.select(test, &yes.into_matrix(), &no.into_matrix()))
    }

    /// As `==`, except that NaN matches NaN.
    pub fn matches(self, other: Self) -> Self {
        let equal = self.clone().with(BinaryOp::Equal, &other);
        equal.with(BinaryOp::Or, self.map(UnaryOp::IsNan).with(BinaryOp::And, other.map(UnaryOp::IsNan)))
    }

    /// Repeats the sides of length one to reach `shape`.
    pub fn repeated(self, shape: Shape) -> Self {
        match self.matrix.known_scalar() {
            _ if self.shape() == shape => self,
            Some(value) => Self::fill(self.graph, value, shape),
            None => self * Matrix::fill(1.0, shape),
        }
    }

    pub fn aggregate(self, aggregate: Aggregate, per: Per) -> Self {
        self.then(|graph, x| graph.aggregate(aggregate, per, x))
    }

    pub fn sum(self, per: Per) -> Self {
        self.aggregate(Aggregate::Sum, per)
    }

    pub fn total(self) -> Self {
        self.sum(Per::Matrix)
    }

    pub fn dot(self, right: impl IntoMatrix) -> Self {
        self.then(|graph, x| graph.product(x, &right.into_matrix()))
    }

    pub fn t(self) -> Self {
        self.then(Graph::transpose)
    }

    /// Transposes for `Per::Column`, so that one lowering serves rows and columns. It undoes itself.
    pub fn lines_as_rows(self, per: Per) -> Self {
        if per == Per::Column { self.t() } else { self }
    }

    pub fn slice(self, window: Window) -> Self {
        self.then(|graph, x| graph.slice(x, window))
    }

    pub fn rows(self, rows: Range<usize>) -> Self {
        let cols = 0..self.shape().cols;
        self.slice(Window::new(rows, cols))
    }

    pub fn cols(self, cols: Range<usize>) -> Self {
        let rows = 0..self.shape().rows;
        self.slice(Window::new(rows, cols))
    }

    pub fn reshape(self, shape: Shape) -> Self {
        self.then(|graph, x| graph.reshape(x, shape))
    }

    /// Runs a kernel of one operand and one result.
    pub fn apply(self, kernel: Kernel) -> Result<Self> {
        self.apply_with(kernel, [])
    }

    /// Runs a kernel of one result, whose first operand is this.
    pub fn apply_with<const N: usize>(self, kernel: Kernel, others: [Self; N]) -> Result<Self> {
        let graph = self.graph;
        let operands = [self].into_iter().chain(others).map(|term| term.matrix).collect();
        Ok(Self::new(graph, graph.apply(kernel, operands)?.swap_remove(0)))
    }

    pub fn cumsum(self) -> Result<Self> {
        self.apply(Kernel::Scan(Aggregate::Sum))
    }

    /// The rows that the column `indexes` numbers.
    pub fn gather(self, indexes: Self) -> Result<Self> {
        self.apply_with(Kernel::GatherRows, [indexes])
    }

    /// Aggregates each cell into the place that `rows` and `cols` give it: see [`Kernel::Scatter`]. Any of the three
    /// may have sides of length one, which are repeated.
    pub fn scatter(self, aggregate: Aggregate, [rows, cols]: [Self; 2], shape: Shape) -> Result<Self> {
        let cells = rows.shape().broadcast(cols.shape()).and_then(|cells| cells.broadcast(self.shape()));
        let cells = cells.expect("the caller checks shapes");
        rows.repeated(cells)
            .apply_with(Kernel::Scatter { aggregate, shape }, [cols.repeated(cells), self.repeated(cells)])
    }

    /// Computes a 1x1 term.
    pub fn number(self) -> Result<f64> {
        Ok(self.graph.cell(&self.matrix, 0, 0)?)
    }

    /// A 1x1 term as a double of the script, not yet computed.
    pub fn pending(self) -> Value {
        Value::pending(self.matrix)
    }
}

impl From<Term<'_>> for Value {
    fn from(term: Term) -> Self {
        term.matrix.into()
    }
}

/// Refuses a shape that has been worked out, if no matrix can have it.
pub(super) fn checked_shape(shape: Shape) -> Result<Shape> {
    if shape.rows.max(shape.cols) > Shape::MAX_SIDE {
        return Err(ErrorKind::Limit { what: "rows or columns in a matrix", limit: Shape::MAX_SIDE }.into());
    }
    Ok(shape)
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident $op:ident,)*) => {$(
        impl<R: IntoMatrix> $operator<R> for Term<'_> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.with(BinaryOp::$op, other)
            }
        }

        impl<'a, R: IntoMatrix> $operator<R> for &Term<'a> {
            type Output = Term<'a>;

            fn $method(self, other: R) -> Term<'a> {
                self.clone().with(BinaryOp::$op, other)
            }
        }

        impl<'a> $operator<Term<'a>> for f64 {
            type Output = Term<'a>;

            fn $method(self, other: Term<'a>) -> Term<'a> {
                Term::new(other.graph, self).with(BinaryOp::$op, other)
            }
        }
    )*};
}

arithmetic! {
    Add add Add,
    Sub sub Subtract,
    Mul mul Multiply,
    Div div Divide,
}
