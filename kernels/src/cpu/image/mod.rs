//! Convolution and pooling, in parallel over the images. A sparse batch is made dense one image at a time.

mod convolve;
mod pool;

use super::rows::Rows;
use crate::block::bands::in_bands;
use crate::kernel::{ImageGeometry, ImageOp};
use crate::{Block, Kernel, KernelError, Operand, Shape};

pub(super) fn run(op: ImageOp, geometry: &ImageGeometry, operands: Vec<Operand<Block>>) -> Result<Block, KernelError> {
    let shapes: Vec<Shape> = operands.iter().map(Operand::shape).collect();
    let shape = Kernel::Image(op, *geometry).output_shapes(&shapes)[0];
    if shape.is_empty() || shapes.iter().any(|shape| shape.is_empty()) {
        return Ok(Block::zero(shape));
    }
    let first = Batch::new(&operands[0])?;
    let result = Images(shape);
    let cells = match op {
        ImageOp::Convolve => convolve::forward(geometry, &first, operands[1].clone(), result),
        ImageOp::ConvolveDataGradient => convolve::data_gradient(geometry, &first, operands[1].clone(), result),
        ImageOp::ConvolveFilterGradient => convolve::filter_gradient(geometry, &first, &Batch::new(&operands[1])?),
        ImageOp::MaxPool => result.fill([&first], Shape::default(), |[x], _, out| pool::max(geometry, x, out)),
        ImageOp::MaxPoolGradient => {
            let batches = [&first, &Batch::new(&operands[1])?];
            result.fill(batches, Shape::default(), |[x, dout], _, dx| pool::max_gradient(geometry, x, dout, dx))
        }
        ImageOp::AveragePool => result.fill([&first], Shape::default(), |[x], _, out| pool::average(geometry, x, out)),
        ImageOp::AveragePoolGradient => {
            result.fill([&first], Shape::default(), |[dout], _, dx| pool::average_gradient(geometry, dout, dx))
        }
    }?;
    Ok(Block::dense(shape, cells))
}

/// An operand with an image in each row.
struct Batch {
    rows: Rows,
    shape: Shape,
}

impl Batch {
    fn new(operand: &Operand<Block>) -> Result<Self, KernelError> {
        Ok(Self { rows: Rows::new(operand)?, shape: operand.shape() })
    }

    /// The cells of an image: where they lie if they are dense there, and otherwise in `buffer`.
    fn image<'a>(&'a self, image: usize, buffer: &'a mut Vec<f64>) -> &'a [f64] {
        if let Rows::Dense { cells, first, row_stride, col_stride: 1, cols } = &self.rows {
            return &cells[first + image * row_stride..][..*cols];
        }
        buffer.clear();
        buffer.resize(self.shape.cols, 0.0);
        self.rows.copy_into(image..image + 1, buffer, self.shape.cols);
        buffer
    }
}

/// The shape of a result with an image in each row.
struct Images(Shape);

impl Images {
    /// Calls `compute` with each image of the batches, scratch cells that start as zeros, and the result's zeroed row.
    fn fill<const N: usize>(
        self,
        batches: [&Batch; N],
        scratch: Shape,
        compute: impl Fn([&[f64]; N], &mut [f64], &mut [f64]) + Sync,
    ) -> Result<Vec<f64>, KernelError> {
        let buffers = || Ok((Block::allocate(scratch)?, [const { Vec::new() }; N]));
        in_bands(self.0, self.0.cols, buffers, |(scratch, buffers), image, row| {
            let mut batches = batches.iter();
            let images = buffers.each_mut().map(|buffer| batches.next().map_or(&[][..], |it| it.image(image, buffer)));
            compute(images, scratch, row);
        })
    }
}
