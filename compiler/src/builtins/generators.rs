//! Matrices from nothing: constants, text, sequences and random numbers.

use matloom_kernels::kernel::{Distribution, Random, Sample};
use matloom_kernels::{Block, Kernel, Ramp, Shape, Window};

use super::Lowering::One;
use super::term::checked_shape;
use super::{Arg, Builtin, Call, Family, Param, Term, casts, integers};
use crate::operators::cast::parse_double;
use crate::{Matrix, Result, Value};

/// The seed that asks for a fresh one.
const NO_SEED: i64 = -1;
/// Above this, whole numbers are no longer all doubles.
const LARGEST_EXACT: i64 = 1 << f64::MANTISSA_DIGITS;

pub(super) const FAMILY: Family = Family {
    title: "Generators",
    builtins: &[
        Builtin {
            names: &["matrix"],
            params: &[
                Param::required("data"),
                Param::required("rows"),
                Param::required("cols"),
                Param::boolean("byrow", true),
                Param::optional("value_type"),
            ],
            doc: "A matrix with the number `data` in every cell; or with the numbers of a string, row by row; or with \
                  the cells of a matrix or list, read and written by row or by column. `value_type` is `\"double\"`, \
                  `\"int32\"` or `\"int64\"`; without it, only an [integer matrix](integers.md) gives one.",
            lower: One(matrix),
        },
        Builtin {
            names: &["seq"],
            params: &[
                Param::required("from"),
                Param::required("to"),
                Param::optional("step").or_named("by"),
                Param::optional("value_type"),
            ],
            doc: "The column `from`, `from + step` and so on, as far as `to`. The default step is 1 or -1, so \
                  `seq(1, 0)` has two cells. `value_type` is as for `matrix`.",
            lower: One(seq),
        },
        Builtin {
            names: &["rand", "Rand"],
            params: &[
                Param::integer("rows", 1),
                Param::integer("cols", 1),
                Param::integer("min", 0),
                Param::integer("max", 1),
                Param::integer("sparsity", 1),
                Param::string("pdf", "uniform"),
                Param::integer("lambda", 1),
                Param::integer("seed", NO_SEED),
            ],
            doc: "A random matrix. `pdf` is `\"uniform\"` between `min` and `max`, standard `\"normal\"`, or `\"poisson\"` \
                  with mean `lambda`. `sparsity` is the expected share of cells that are drawn; the rest are zero. A \
                  seed gives the same cells as in SystemDS, on any device or fleet; -1 takes a fresh one.",
            lower: One(rand),
        },
        Builtin {
            names: &["sample"],
            params: &[
                Param::required("range"),
                Param::required("size"),
                Param::boolean("replace", false),
                Param::integer("seed", NO_SEED),
            ],
            doc: "A column of `size` random integers from 1 to `range`, all different unless `replace`. A number as the \
                  third and last argument is the seed.",
            lower: One(sample),
        },
    ],
};

fn matrix(call: &mut Call) -> Result<Value> {
    let [data, rows, cols, byrow, value_type] = call.args();
    let shape = Shape::new(rows.size()?, cols.size()?);
    let wanted = |what| format!("{} {what} for a {shape} matrix", shape.cells());
    let reshaped = |x: &Matrix| {
        if x.shape().cells() != shape.cells() {
            let help = (x.shape() == Shape::SCALAR).then_some("to repeat its cell, take it with `as.scalar(...)`");
            return Err(data.invalid(wanted("cells")).with_help(help));
        }
        let x = Term::new(call.graph, x.clone());
        Ok(if byrow.boolean()? { x.reshape(shape) } else { x.t().reshape(shape.transposed()).t() }.matrix)
    };
    let own_width = if let Value::Integers(x) = integers::unwrapped(data.value()?) { Some(x.width()) } else { None };
    match (data.value()?, integers::width(value_type, own_width)?) {
        (Value::String(text), width) => {
            let check = |count| {
                let wrong = || data.invalid_because(wanted("numbers"), format!("{count} numbers"));
                (count == shape.cells()).then_some(()).ok_or_else(wrong)
            };
            if let Some(width) = width {
                check(text.split_whitespace().count())?;
                return Ok(integers::matrix(data, width, shape)?.into());
            }
            let cells = text.split_whitespace().map(parse_double).collect::<Result<Vec<_>>>()?;
            check(cells.len())?;
            Ok(call.graph.load(Block::dense(shape, cells))?.into())
        }
        (scalar, None) if scalar.is_scalar() => Ok(Term::new(call.graph, data.cells()?).repeated(shape).into()),
        (scalar, Some(width)) if scalar.is_scalar() => Ok(integers::matrix(data, width, shape)?.into()),
        (_, None) => Ok(reshaped(&casts::to_matrix(data)?)?.into()),
        (_, Some(width)) => Ok(integers::to_integers(data, width)?.try_map(reshaped)?.into()),
    }
}

fn seq(call: &mut Call) -> Result<Value> {
    let [from, to, given_step, value_type] = call.args();
    if let Some(width) = integers::width(value_type, None)? {
        return Ok(integers::seq(call, width)?.into());
    }
    let finite = |arg: Arg| arg.number_that("finite", f64::is_finite);
    let (from, to) = (finite(from)?, finite(to)?);
    let step = given_step.if_given().map_or(Ok(if from <= to { 1.0 } else { -1.0 }), finite)?;
    if from == to {
        return Ok(Matrix::scalar(from).into());
    }
    if step == 0.0 || (step > 0.0) != (to > from) {
        let sign = if to > from { "positive" } else { "negative" };
        return Err(given_step.invalid(format!("{sign} to lead from {from} to {to}")));
    }
    // Dividing first is how SystemDS counts, and it decides whether a last value that rounding moved is kept.
    let steps = (to / step - from / step).floor();
    let next = from + (steps + 1.0) * step;
    let length = steps + 1.0 + f64::from(if step > 0.0 { next <= to } else { next >= to });
    let shape = checked_shape(Shape::new(if length.is_nan() { usize::MAX } else { length as usize }, 1))?;
    Ok(Matrix::ramp(Ramp::column(from, step, shape.rows)).into())
}

fn rand(call: &mut Call) -> Result<Value> {
    let [rows, cols, min, max, sparsity, pdf, lambda, seed] = call.args();
    let shape = Shape::new(rows.size()?, cols.size()?);
    let sparsity = sparsity.number_that("between 0 and 1", |share| (0.0..=1.0).contains(&share))?;
    let kinds = [
        ("uniform", Distribution::Uniform { min: min.number()?, max: max.number()? }),
        ("normal", Distribution::Normal),
        ("poisson", Distribution::Poisson { mean: lambda.number()? }),
    ];
    let distribution = pdf.choice(&kinds)?;
    match distribution {
        Distribution::Poisson { mean } if !(mean > 0.0 && mean <= 1e12) => {
            Err(lambda.invalid("positive and at most 1e12"))
        }
        Distribution::Uniform { min, max } if min == max && sparsity == 1.0 => Ok(Matrix::fill(min, shape).into()),
        _ if sparsity == 0.0 || shape.is_empty() => Ok(Matrix::fill(0.0, shape).into()),
        _ => {
            let seed = chosen_seed(call, seed)?;
            let (window, precision) = (Window::whole(shape), call.graph.precision());
            generate(call, Kernel::Random(Random { distribution, sparsity, seed, shape, window, precision }))
        }
    }
}

fn sample(call: &mut Call) -> Result<Value> {
    let [range, size, third, fourth] = call.args();
    let third_is_seed =
        fourth.given().is_none() && third.given().is_some_and(|value| !matches!(value, Value::Boolean(_)));
    let (replace, seed) = if third_is_seed { (false, third) } else { (third.boolean()?, fourth) };
    let (top, count) = (range.integer()?, size.size()?);
    if !(i64::from(count > 0)..=LARGEST_EXACT).contains(&top) {
        return Err(range.invalid(format!("between 1 and {LARGEST_EXACT}")));
    }
    if !replace && count as i64 > top {
        return Err(size.invalid(format!("at most the range, {top}")).with_help(Some("draw with `replace=TRUE`")));
    }
    if count == 0 {
        return Ok(Matrix::fill(0.0, Shape::new(0, 1)).into());
    }
    generate(call, Kernel::Sample(Sample { range: top as u64, size: count, replace, seed: chosen_seed(call, seed)? }))
}

fn chosen_seed(call: &Call, seed: Arg) -> Result<i64> {
    Ok(Some(seed.integer()?).filter(|&seed| seed != NO_SEED).unwrap_or_else(|| call.host.fresh_seed()))
}

fn generate(call: &Call, kernel: Kernel) -> Result<Value> {
    Ok(call.graph.apply(kernel, Vec::new())?.swap_remove(0).into())
}
