//! Moving, choosing and counting cells: transposes, diagonals, ordering, filtering and tables.

use matloom_kernels::{Aggregate, BinaryOp, Frame, Kernel, Ramp, Shape, UnaryOp};

use super::Lowering::One;
use super::term::checked_shape;
use super::{Arg, Builtin, Call, Family, Param, Term};
use crate::{Graph, Matrix, Per, Result, Value};

const X: &[Param] = required!("X");
const TRIANGLE: &[Param] = &[Param::required("target"), Param::boolean("diag", false), Param::boolean("values", false)];

pub(super) const FAMILY: Family = Family {
    title: "Reorganization",
    builtins: &[
        Builtin {
            names: &["t"],
            params: X,
            doc: "The transpose.",
            lower: One(|call| match call.args() {
                [x] if let Value::Integers(x) = x.value()? => Ok(x.map(|plane| call.graph.transpose(plane)).into()),
                [x] => Ok(x.term()?.t().into()),
            }),
        },
        Builtin {
            names: &["rev"],
            params: X,
            doc: "The rows in reverse order.",
            lower: One(|call| {
                let x = call.args::<1>()[0].term()?;
                let rows = x.shape().rows;
                Ok(x.gather(Term::new(call.graph, Matrix::ramp(Ramp::column(rows as f64, -1.0, rows))))?.into())
            }),
        },
        Builtin {
            names: &["roll"],
            params: required!("X", "shift"),
            doc: "The rows moved down by `shift`, or up if it is negative. Those that leave at one end enter at the other.",
            lower: One(|call| {
                let [x, shift] = call.args();
                let x = x.term()?;
                let rows = x.shape().rows;
                let split = rows - shift.integer()?.rem_euclid(rows.max(1) as i64) as usize;
                let parts = vec![x.clone().rows(split..rows).matrix, x.rows(0..split).matrix];
                Ok(Term::joined(call.graph, Per::Row, parts)?.into())
            }),
        },
        Builtin {
            names: &["diag"],
            params: X,
            doc: "The square matrix with a column on its diagonal, or the diagonal of a square matrix as a column.",
            lower: One(|call| {
                let [x] = call.args();
                let x =
                    x.term_that("a column or a square matrix", |shape| shape.cols == 1 || shape.rows == shape.cols)?;
                Ok(if x.shape().cols == 1 {
                    x.apply(Kernel::Diagonal)?.matrix
                } else {
                    call.graph.diagonal(&x.matrix)?
                }
                .into())
            }),
        },
        Builtin {
            names: &["lower.tri"],
            params: TRIANGLE,
            doc: "Ones below the diagonal, and on it if `diag`; zeros elsewhere. With `values`, the cells of `target` in \
                  place of the ones.",
            lower: One(|call| triangle(call, [BinaryOp::Greater, BinaryOp::GreaterOrEqual])),
        },
        Builtin {
            names: &["upper.tri"],
            params: TRIANGLE,
            doc: "As `lower.tri`, above the diagonal.",
            lower: One(|call| triangle(call, [BinaryOp::Less, BinaryOp::LessOrEqual])),
        },
        Builtin {
            names: &["order"],
            params: &[
                Param::required("target"),
                Param::integer("by", 1),
                Param::boolean("decreasing", false),
                Param::boolean("index.return", false),
            ],
            doc: "The rows sorted by a column, or by a vector of columns with the most significant first. The sort is \
                  stable in both directions, and NaN is the largest value. With `index.return`, the rows' numbers.",
            lower: One(order),
        },
        Builtin {
            names: &["removeEmpty"],
            params: &[
                Param::required("target"),
                Param::required("margin"),
                Param::optional("select"),
                Param::boolean("empty.return", true),
            ],
            doc: "The rows (`margin=\"rows\"`) or columns (`\"cols\"`) of a matrix or frame that are not empty, or those \
                  where the vector `select` is not zero. If a matrix has none left, the result is one line of zeros, \
                  or no line with `empty.return=FALSE`.",
            lower: One(remove_empty),
        },
        Builtin {
            names: &["table", "ctable"],
            params: &[
                Param::required("A"),
                Param::required("B"),
                Param::optional("weights").or_named("W"),
                Param::optional("odim1").or_named("rows"),
                Param::optional("odim2").or_named("cols"),
                Param::optional("hint"),
            ],
            doc: "Adds each weight (by default 1) to the cell in row `A` and column `B`. The three are numbers or \
                  matrices of one shape, or vectors of one length. Pairs with NaN are skipped, and an index below 1 \
                  is an error. The result is `max(A)` by `max(B)`, or is padded or cut to `odim1` by `odim2`, which \
                  may follow `B` directly; a size of -1 counts as giving neither. `hint` is ignored.",
            lower: One(table),
        },
    ],
};

/// `inside` compares a cell's row with its column: without the diagonal, then with it.
fn triangle(call: &Call, inside: [BinaryOp; 2]) -> Result<Value> {
    let [target, diag, values] = call.args();
    let x = target.term()?;
    // Two vectors, so that a sparse matrix is compared only at its stored cells.
    let rows = Term::row_numbers(call.graph, Shape::new(x.shape().rows, 1));
    let cols = Term::column_numbers(call.graph, Shape::new(1, x.shape().cols));
    let mask = rows.with(inside[usize::from(diag.boolean()?)], cols);
    Ok(if values.boolean()? { mask.select(x, 0.0) } else { mask }.into())
}

fn order(call: &mut Call) -> Result<Value> {
    let [target, by, decreasing, index_return] = call.args();
    let x = target.term()?;
    let cols = x.shape().cols;
    let columns = match by.given().and_then(Value::matrix) {
        Some(vector) if (1..=cols).contains(&vector.shape().cells()) => {
            let block = call.graph.block(&by.vector_of(vector.shape().cells())?.matrix)?;
            (0..block.shape().rows).map(|row| block.get(row, 0)).collect()
        }
        Some(_) => return Err(by.invalid(format!("a vector of 1 to {cols} columns' numbers"))),
        _ => vec![by.number()?],
    };
    let key = |column: f64| match column as usize {
        number if (1..=cols).contains(&number) => Ok(x.clone().cols(number - 1..number).matrix),
        _ => Err(by.invalid_because(format!("a column between 1 and {cols}"), column.to_string())),
    };
    let keys = Term::joined(call.graph, Per::Column, columns.into_iter().map(key).collect::<Result<_>>()?)?;
    let indexes = keys.apply(Kernel::Sort { descending: decreasing.boolean()? })?;
    Ok(if index_return.boolean()? { indexes } else { x.gather(indexes)? }.into())
}

fn remove_empty(call: &mut Call) -> Result<Value> {
    let [target, margin, select, empty_return] = call.args();
    let per = margin.choice(&[("rows", Per::Row), ("cols", Per::Column)])?;
    if let Value::Frame(_) = target.value()? {
        return Ok(filter_frame(target.frame()?, per, select)?.into());
    }
    let x = target.term()?.lines_as_rows(per);
    let Shape { rows, cols } = x.shape();
    let marks = match select.if_given() {
        Some(select) => select.vector_of(rows)?,
        None => target.term()?.with(BinaryOp::NotEqual, 0.0).sum(per).lines_as_rows(per),
    };
    let keep = marks.with(BinaryOp::NotEqual, 0.0);
    let kept = match keep.clone().total().number()? as usize {
        0 => Term::fill(call.graph, 0.0, Shape::new(empty_return.boolean()?.into(), cols)),
        count if count == rows => x,
        count => {
            let places = [keep.clone().select(keep.cumsum()?, f64::NAN), Term::new(call.graph, 1.0)];
            let numbers = Term::row_numbers(call.graph, Shape::new(rows, 1));
            x.gather(numbers.scatter(Aggregate::Sum, places, Shape::new(count, 1))?)?
        }
    };
    Ok(kept.lines_as_rows(per).into())
}

fn filter_frame(frame: &Frame, per: Per, select: Arg) -> Result<Frame> {
    let Shape { rows, cols } = if per == Per::Row { frame.shape() } else { frame.shape().transposed() };
    let keep: Vec<bool> = if select.given().is_some() {
        let marks = select.graph().block(&select.vector_of(rows)?.matrix)?;
        (0..rows).map(|line| marks.get(line, 0) != 0.0).collect()
    } else {
        let cell = |line, along| if per == Per::Row { frame.get(line, along) } else { frame.get(along, line) };
        let is_empty = |line, along| cell(line, along).is_missing() || cell(line, along).to_f64() == Some(0.0);
        (0..rows).map(|line| !(0..cols).all(|along| is_empty(line, along))).collect()
    };
    Ok(if per == Per::Row { frame.filter_rows(&keep) } else { frame.pick_columns((0..rows).filter(|&col| keep[col])) })
}

fn table(call: &mut Call) -> Result<Value> {
    let [a, b, third, fourth, fifth] = call.args();
    let (weights, sides) = match (third.if_given(), fourth.if_given(), fifth.if_given()) {
        (weights, None, None) => (weights, None),
        (Some(rows), Some(cols), None) | (Some(rows), None, Some(cols)) => (None, Some([rows, cols])),
        (weights, ..) => (weights, Some([fourth, fifth])),
    };
    let shape = if a.value()?.is_scalar() { b.cells()? } else { a.cells()? }.shape();
    let operand = |arg: Arg| match arg.cells()? {
        cells if cells.shape() == shape || cells.shape() == Shape::SCALAR => Ok(Term::new(call.graph, cells)),
        cells if shape.rows.min(shape.cols) == 1 && cells.shape() == Shape::new(shape.cols, shape.rows) => {
            Ok(Term::new(call.graph, cells).t())
        }
        _ => Err(arg.invalid(format!("a number or a {shape} matrix"))),
    };
    let places = [operand(a)?, operand(b)?];
    let weights = weights.map_or_else(|| Ok(Term::new(call.graph, 1.0)), operand)?;
    let size = match sides {
        Some([rows, cols]) if rows.integer()? != -1 && cols.integer()? != -1 => Shape::new(rows.size()?, cols.size()?),
        _ => largest_place(call.graph, &places)?,
    };
    call.release();
    Ok(weights.scatter(Aggregate::Sum, places, size)?.into())
}

/// The largest row and column among the pairs that have no NaN.
pub(super) fn largest_place(graph: &Graph, places: &[Term; 2]) -> Result<Shape> {
    let [rows, cols] = {
        let [a, b] = places.clone().map(|indexes| indexes.map(UnaryOp::IsNan));
        let skipped = a.with(BinaryOp::Or, b);
        places
            .each_ref()
            .map(|indexes| skipped.clone().select(0.0, indexes).aggregate(Aggregate::Max, Per::Matrix).matrix)
    };
    checked_shape(Shape::new(graph.cell(&rows, 0, 0)? as usize, graph.cell(&cols, 0, 0)? as usize))
}
