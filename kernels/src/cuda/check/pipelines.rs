//! Cases of pipelines. Each function draws the case of the number given.

use super::draw::{Case, Draw};
use crate::pipeline::{Output, Step, StepId};
use crate::{Aggregate, BinaryOp, Block, Csr, Operand, Pipeline, RowAggregate, Shape, UnaryOp, View, Window};

pub(super) const OPERATORS: usize = UnaryOp::ALL.len() + BinaryOp::ALL.len();

const AWKWARD: [f64; 16] = [
    0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    2.0,
    -2.5,
    3.0,
    7.25,
    31.0,
    -100.0,
    3e9,
    1e-300,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// Operators that keep whole numbers whole.
const EXACT: [BinaryOp; 7] = [
    BinaryOp::Add,
    BinaryOp::Subtract,
    BinaryOp::Multiply,
    BinaryOp::Min,
    BinaryOp::Max,
    BinaryOp::Greater,
    BinaryOp::And,
];

/// One operator of the table, on awkward values and every pair of them.
pub(super) fn operator(draw: &mut Draw, number: usize) -> Case {
    let mut pipeline = Pipeline::default();
    let x = pipeline.push(Step::Load(draw.whole(Block::column(AWKWARD.into()))));
    let step = match UnaryOp::ALL.get(number) {
        Some(&op) => Step::Unary(op, x),
        None => {
            let row = draw.whole(Block::dense(Shape::new(1, AWKWARD.len()), Vec::from(AWKWARD)));
            Step::Binary(BinaryOp::ALL[number - UnaryOp::ALL.len()], x, pipeline.push(Step::Load(row)))
        }
    };
    let result = pipeline.push(step);
    pipeline.outputs.push(Output::Cells(result));
    draw.case(pipeline)
}

/// A chain of steps of every kind, with one or two outputs. One chain is too wide for a kernel's parameters.
pub(super) fn fused(draw: &mut Draw, number: usize) -> Case {
    if number == 0 {
        let count = 150;
        (0..count).for_each(|_| _ = draw.view(Shape::new(3, 5), |draw, shape| draw.dense_block(shape, Draw::cell)));
        return draw.case(Pipeline::fold(BinaryOp::Add, count));
    }
    let (mut pipeline, mut shape) = (Pipeline::default(), Shape::new(draw.side(), draw.side()));
    let first = pipeline.push(Step::Load(draw.operand(shape)));
    let mut last = first;
    for _ in 0..1 + draw.below(3) {
        let mut load = |draw: &mut Draw| {
            let shape = draw.pick(&[shape, shape, Shape::new(shape.rows, 1), Shape::new(1, shape.cols), Shape::SCALAR]);
            pipeline.push(Step::Load(draw.operand(shape)))
        };
        let step = match draw.below(7) {
            0 => Step::Unary(draw.pick(&[UnaryOp::Negate, UnaryOp::Abs, UnaryOp::Not]), last),
            1 => Step::Select { test: load(draw), yes: last, no: load(draw) },
            2 => Step::Binary(
                BinaryOp::Subtract,
                last,
                pipeline.push(Step::RowAggregate(RowAggregate::Value(Aggregate::Sum), last)),
            ),
            3 => {
                let right = Shape::new(shape.cols, draw.pick(&[1, 2, 33]));
                shape.cols = right.cols;
                Step::Product { left: last, right: draw.operand(right) }
            }
            _ => Step::Binary(draw.pick(&EXACT), load(draw), last),
        };
        last = pipeline.push(step);
    }
    pipeline.outputs = (0..1 + draw.below(2)).map(|_| output(draw, first, last)).collect();
    draw.case(pipeline)
}

fn output(draw: &mut Draw, first: StepId, last: StepId) -> Output {
    let aggregate = draw.pick(&[Aggregate::Sum, Aggregate::Max]);
    let crossed = Output::CrossProduct { left: first, right: last };
    draw.pick(&[
        Output::Cells(last),
        Output::Cells(last),
        Output::Total(aggregate, last),
        Output::Columns(aggregate, last),
        crossed,
    ])
}

/// Pipelines that sparse operands drive.
pub(super) fn sparse(draw: &mut Draw, number: usize) -> Case {
    let (mut pipeline, shape) = (Pipeline::default(), Shape::new(draw.pick(&[33, 257]), draw.pick(&[65, 255])));
    let block = draw.sparse_block(shape, 0.05);
    let x = pipeline.push(Step::Load(draw.whole(block.clone())));
    let mut dense = |draw: &mut Draw, shape, cell: fn(&mut Draw) -> f64| {
        pipeline.push(Step::Load(draw.view(shape, |draw, shape| draw.dense_block(shape, cell))))
    };
    let step = match number % 6 {
        0 => {
            let left = dense(draw, Shape::new(shape.rows, 3), Draw::cell);
            let right = draw.view(Shape::new(3, shape.cols), |draw, shape| draw.dense_block(shape, Draw::cell));
            let ones = Csr::new(block.to_csr().pattern().clone(), vec![1.0; block.stored_cells()]);
            let weights = pipeline.push(Step::Load(draw.whole(Block::sparse(shape, ones))));
            let product = pipeline.push(Step::Product { left, right });
            Step::Binary(BinaryOp::Multiply, weights, pipeline.push(Step::Binary(BinaryOp::Subtract, product, x)))
        }
        1 => Step::Binary(
            BinaryOp::Divide,
            x,
            dense(draw, Shape::new(shape.rows, 1), |draw| draw.pick(&[1.0, -2.0, 4.0])),
        ),
        2 => Step::Binary(BinaryOp::Multiply, x, dense(draw, shape, Draw::cell)),
        3 => Step::Unary(UnaryOp::Not, x),
        4 => Step::Binary(BinaryOp::Power, x, pipeline.push(Step::Load(draw.add(Operand::scalar(2.0))))),
        _ => {
            let other = draw.view(shape, |draw, shape| draw.sparse_block(shape, 0.05));
            Step::Binary(draw.pick(&[BinaryOp::Add, BinaryOp::Subtract]), x, pipeline.push(Step::Load(other)))
        }
    };
    let last = pipeline.push(step);
    pipeline.outputs = vec![Output::Cells(last), output(draw, x, last)];
    draw.case(pipeline)
}

/// Each aggregate of all cells, of rows and of columns.
pub(super) fn aggregate(draw: &mut Draw, number: usize) -> Case {
    let kind = number % (3 * Aggregate::ALL.len() + 2);
    let (aggregate, shape) = (Aggregate::ALL[kind % Aggregate::ALL.len()], draw.shape());
    let operand = if draw.chance(0.3) {
        let rare = draw.pick(&[2.0, 0.5, f64::NAN, f64::INFINITY]);
        let cell = |draw: &mut Draw| if draw.chance(0.002) { rare } else { draw.pick(&[1.0, -1.0]) };
        draw.view(shape, |draw, shape| draw.dense_block(shape, cell))
    } else {
        draw.view(shape, Draw::block)
    };
    let mut pipeline = Pipeline::default();
    let mut x = pipeline.push(Step::Load(operand));
    if aggregate == Aggregate::Product {
        x = pipeline.push(Step::Unary(UnaryOp::Sign, x));
    }
    let mut of_rows = |aggregate| Output::Cells(pipeline.push(Step::RowAggregate(aggregate, x)));
    let output = match (kind / Aggregate::ALL.len(), kind % 2) {
        (0, _) => Output::Total(aggregate, x),
        (1, _) => Output::Columns(aggregate, x),
        (2, _) => of_rows(RowAggregate::Value(aggregate)),
        (_, 0) => of_rows(RowAggregate::IndexOfMax),
        _ => of_rows(RowAggregate::IndexOfMin),
    };
    pipeline.outputs.push(output);
    draw.case(pipeline)
}

/// Writes into a window a value that may read the same matrix: at the same place, at another, or transposed.
pub(super) fn update(draw: &mut Draw, number: usize) -> Case {
    let shape = Shape::new(draw.side(), draw.side());
    let side = shape.rows.max(shape.cols) + draw.below(3);
    let target = if number.is_multiple_of(20) {
        // Large enough to stay sparse.
        draw.sparse_block(Shape::new(6000, 6000), 0.00025)
    } else {
        draw.block(Shape::new(side, side))
    };
    let (outer, source) = (target.shape(), draw.source(target));
    let view = |window: Window, transposed| Operand::View(View { source, window, transposed });
    let (window, elsewhere) = (draw.window(shape, outer), draw.window(shape, outer));
    let read = match draw.below(4) {
        0 => draw.add(view(window, false)),
        1 => draw.add(view(elsewhere, false)),
        2 => draw.add(view(window.transposed(), true)),
        _ => draw.operand(shape),
    };
    let mut pipeline = Pipeline::default();
    let mut value = pipeline.push(Step::Load(read));
    if draw.chance(0.7) {
        value = pipeline.push(Step::Unary(UnaryOp::Negate, value));
    }
    pipeline.outputs.push(Output::Update { value, target: draw.add(view(window, false)) });
    draw.case(pipeline)
}
