//! Cases of the kernels that are not pipelines. Each function draws the case of the number given.

use super::draw::{Case, Draw};
use crate::kernel::{Distribution, Factorization, ImageGeometry, ImageOp, Random};
use crate::pipeline::{Output, Step};
use crate::{Aggregate, Block, Kernel, Pipeline, Precision, Shape};

fn dense(draw: &mut Draw, shape: Shape) -> Block {
    draw.dense_block(shape, Draw::cell)
}

pub(super) fn product(draw: &mut Draw, number: usize) -> Case {
    let (rows, inner, cols) = (draw.side(), draw.side(), draw.side());
    match number % 6 {
        0 => {
            let operand = draw.operand(Shape::new(rows, cols));
            draw.case(Pipeline {
                steps: vec![Step::Load(operand)],
                outputs: vec![Output::CrossProduct { left: 0, right: 0 }],
            })
        }
        1 => {
            let density = draw.pick(&[0.005, 0.05, 0.3]);
            for shape in [Shape::new(rows + 30, inner + 30), Shape::new(inner + 30, cols + 30)] {
                draw.view(shape, |draw, shape| draw.sparse_block(shape, density));
            }
            draw.case(Kernel::Product)
        }
        kind => {
            let (rows, cols) = if kind == 2 { draw.pick(&[(1, cols), (rows, 1), (1, 1)]) } else { (rows, cols) };
            draw.operand(Shape::new(rows, inner));
            draw.operand(Shape::new(inner, cols));
            draw.case(Kernel::Product)
        }
    }
}

pub(super) fn moves(draw: &mut Draw, number: usize) -> Case {
    let shape = draw.shape();
    match number % 4 {
        0 => {
            draw.operand(shape);
            draw.case(Pipeline::copy())
        }
        1 => {
            draw.operand(shape);
            let shapes = [shape.transposed(), Shape::new(1, shape.cells()), Shape::new(shape.cells(), 1)];
            let kernel = Kernel::Reshape(draw.pick(&shapes));
            draw.case(kernel)
        }
        2 => {
            let (extra, gap) = (draw.pick(&[0, 1, 33]), draw.pick(&[0, 0, 2]));
            let below = shape.rows > shape.cols;
            draw.operand(shape);
            draw.operand(if below { Shape::new(extra, shape.cols) } else { Shape::new(shape.rows, extra) });
            let (origin, rows, cols) =
                if below { ((shape.rows + gap, 0), gap + extra, 0) } else { ((0, shape.cols + gap), 0, gap + extra) };
            draw.case(Kernel::Assemble {
                shape: Shape::new(shape.rows + rows, shape.cols + cols),
                origins: vec![(0, 0), origin],
            })
        }
        _ => {
            let (rows, cols, count) = (draw.side() + 1, draw.side(), draw.side());
            draw.view(Shape::new(rows, cols), dense);
            draw.view(Shape::new(count, 1), |draw, shape| {
                draw.dense_block(shape, |draw| 1.5 + draw.below(rows) as f64)
            });
            draw.case(Kernel::GatherRows)
        }
    }
}

pub(super) fn scan(draw: &mut Draw, number: usize) -> Case {
    let (shape, aggregate) = (draw.shape(), Aggregate::ALL.get(number % (Aggregate::ALL.len() + 1)));
    let signs = |draw: &mut Draw, shape| draw.dense_block(shape, |draw| draw.pick(&[1.0, -1.0]));
    match aggregate {
        Some(Aggregate::Product) => draw.view(shape, signs),
        Some(_) => draw.view(shape, Draw::block),
        None => draw.view(Shape::new(shape.rows.max(shape.cols), 2), signs),
    };
    draw.case(aggregate.map_or(Kernel::Recurrence, |&aggregate| Kernel::Scan(aggregate)))
}

pub(super) fn sort(draw: &mut Draw, number: usize) -> Case {
    let shape = Shape::new(if number < 2 { 4500 } else { draw.side() }, 1 + draw.below(3));
    let cell = |draw: &mut Draw| match draw.below(8) {
        0 => draw.pick(&[f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0]),
        1..4 => draw.cell(),
        _ => draw.cell() / (1 + draw.below(1000)) as f64,
    };
    draw.view(shape, |draw, shape| draw.dense_block(shape, cell));
    draw.case(Kernel::Sort { descending: number % 2 == 1 })
}

/// Some indexes are NaN or beyond the result, and a small result has long runs of values for one cell.
pub(super) fn scatter(draw: &mut Draw, number: usize) -> Case {
    let (from, aggregate) = (draw.shape(), Aggregate::ALL[number % Aggregate::ALL.len()]);
    let shape = Shape::new(draw.pick(&[1, 3, 300]), draw.pick(&[1, 2, 700]));
    for side in [shape.rows, shape.cols] {
        let index = |draw: &mut Draw| if draw.chance(0.02) { f64::NAN } else { 1.5 + draw.below(side + 1) as f64 };
        draw.view(from, |draw, shape| draw.dense_block(shape, index));
    }
    match aggregate {
        Aggregate::Product => draw.view(from, |draw, shape| draw.dense_block(shape, |draw| draw.pick(&[1.0, -1.0]))),
        _ => draw.operand(from),
    };
    draw.case(Kernel::Scatter { aggregate, shape })
}

/// Windows across the edges of the generator's tiles, which are 1000 x 1000.
pub(super) fn random(draw: &mut Draw, number: usize) -> Case {
    let distribution =
        if number.is_multiple_of(2) { Distribution::Uniform { min: -1.0, max: 2.0 } } else { Distribution::Normal };
    let (shape, wanted) = (Shape::new(1301, 1303), Shape::new(draw.side(), draw.side() + 1));
    let mut window = draw.window(wanted, Shape::new(wanted.rows + 40, wanted.cols + 40));
    (window.row, window.col) = (window.row + draw.pick(&[0, 950]), window.col + draw.pick(&[0, 950]));
    let (seed, sparsity) = (draw.below(1000) as i64, [1.0, 1.0, 0.02, 0.6, 0.35, 1e-4, 1e-20, 0.0][number / 2 % 8]);
    draw.case(Kernel::Random(Random { distribution, sparsity, seed, shape, window, precision: Precision::Double }))
}

/// A heavy diagonal keeps the system well conditioned.
pub(super) fn solve(draw: &mut Draw, _: usize) -> Case {
    let unknowns = draw.pick(&[1, 2, 31, 33, 65, 130]);
    let shape = Shape::new(unknowns + draw.pick(&[0, 0, 1, 40]), unknowns);
    let weight = |at: usize| if at / unknowns == at % unknowns { 5.0 * unknowns as f64 } else { 0.0 };
    let cells: Vec<f64> = (0..shape.cells()).map(|at| draw.cell() + weight(at)).collect();
    draw.whole(Block::dense(shape, cells));
    let sides = draw.pick(&[1, 1, 3, 40]);
    draw.operand(Shape::new(shape.rows, sides));
    draw.case(Kernel::Factorize(Factorization::Solve))
}

pub(super) fn image(draw: &mut Draw, number: usize) -> Case {
    use ImageOp::*;
    let ops = [
        Convolve,
        ConvolveFilterGradient,
        ConvolveDataGradient,
        MaxPool,
        MaxPoolGradient,
        AveragePool,
        AveragePoolGradient,
    ];
    let (op, is_convolution) = (ops[number % ops.len()], number % ops.len() < 3);
    let mut between = |least: usize, most: usize| {
        Shape::new(least + draw.below(most - least + 1), least + draw.below(most - least + 1))
    };
    let (image, window, stride, padding, planes) =
        (between(4, 11), between(1, 4), between(1, 3), between(0, 2), between(1, 3));
    let filters = if is_convolution { planes.cols } else { planes.rows };
    let geometry = ImageGeometry { channels: planes.rows, filters, image, window, stride, padding };
    let images = draw.pick(&[0, 1, 2, 5, 33]);
    let (x, dout) = (Shape::new(images, geometry.input_cells()), Shape::new(images, geometry.output_cells()));
    let shapes: &[Shape] = match op {
        Convolve => &[x, geometry.filter_shape()],
        ConvolveFilterGradient | MaxPoolGradient => &[x, dout],
        ConvolveDataGradient => &[dout, geometry.filter_shape()],
        MaxPool | AveragePool => &[x],
        AveragePoolGradient => &[dout],
    };
    shapes.iter().for_each(|&shape| _ = draw.view(shape, Draw::block));
    draw.case(Kernel::Image(op, geometry))
}
