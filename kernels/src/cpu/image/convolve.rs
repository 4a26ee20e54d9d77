//! Convolution as a product. An image is unfolded into patches: a row for each cell of the filter, and a column for
//! each place of the window.

use std::ops::Range;

use matloom_products::{Lookahead, Strided, Write};
use rayon::prelude::*;

use super::{Batch, Images};
use crate::cpu::rows::dense_cells;
use crate::kernel::ImageGeometry;
use crate::{Block, KernelError, Operand, Shape};

/// The filter's gradient is summed over at most this many groups of images, each on one thread.
const MAX_GROUPS: usize = 32;
/// Keeps joining the groups' sums a small part of the work.
const MIN_GROUP_IMAGES: usize = 4;

pub(super) fn forward(
    geometry: &ImageGeometry,
    x: &Batch,
    filters: Operand<Block>,
    result: Images,
) -> Result<Vec<f64>, KernelError> {
    let (filters, shape) = (dense_cells(filters)?, patches_shape(geometry));
    result.fill([x], shape, |[image], patches, out| {
        unfold(geometry, image, patches);
        multiply(out, matrix(&filters, geometry.filter_shape()), matrix(patches, shape), Write::Replace);
    })
}

pub(super) fn data_gradient(
    geometry: &ImageGeometry,
    dout: &Batch,
    filters: Operand<Block>,
    result: Images,
) -> Result<Vec<f64>, KernelError> {
    let filters = dense_cells(filters)?;
    let filters = matrix(&filters, geometry.filter_shape()).transposed();
    result.fill([dout], patches_shape(geometry), |[dout], patches, dx| {
        multiply(patches, filters, matrix(dout, channels_shape(geometry)), Write::Replace);
        for_each_run(geometry, |run, first| {
            let cells = dx[first..].iter_mut().step_by(geometry.stride.cols);
            cells.zip(&patches[run]).for_each(|(cell, share)| *cell += share);
        });
    })
}

/// Sums the gradient's transpose, so that the operand to be copied into rows is the output and not the larger patches.
pub(super) fn filter_gradient(geometry: &ImageGeometry, x: &Batch, dout: &Batch) -> Result<Vec<f64>, KernelError> {
    let (images, shape, summed) = (x.shape.rows, patches_shape(geometry), geometry.filter_shape().transposed());
    let group = images.div_ceil(MAX_GROUPS).max(MIN_GROUP_IMAGES);
    let sums = (0..images).into_par_iter().step_by(group).map(|first| {
        let (mut sum, mut patches) = (Block::allocate(summed)?, Block::allocate(shape)?);
        let mut buffer = Vec::new();
        for image in first..images.min(first + group) {
            unfold(geometry, x.image(image, &mut buffer), &mut patches);
            let dout = matrix(dout.image(image, &mut buffer), channels_shape(geometry));
            multiply(&mut sum, matrix(&patches, shape), dout.transposed(), Write::Add);
        }
        Ok(sum)
    });
    let (mut total, mut gradient) = (Block::allocate(summed)?, Block::allocate(summed)?);
    for sum in sums.collect::<Result<Vec<_>, KernelError>>()? {
        total.iter_mut().zip(sum).for_each(|(cell, part)| *cell += part);
    }
    matrix(&total, summed).transposed().copy_to(&mut gradient);
    Ok(gradient)
}

fn matrix(cells: &[f64], shape: Shape) -> Strided<'_> {
    Strided::new(cells, shape.rows, shape.cols, shape.cols)
}

fn multiply(result: &mut [f64], left: Strided, right: Strided, write: Write) {
    matloom_products::multiply(result, left, right, write, &mut Lookahead::default());
}

fn patches_shape(geometry: &ImageGeometry) -> Shape {
    Shape::new(geometry.filter_shape().cols, geometry.output().cells())
}

/// An output image with a row for each channel.
fn channels_shape(geometry: &ImageGeometry) -> Shape {
    Shape::new(geometry.filters, geometry.output().cells())
}

/// Leaves alone the cells of the patches that stand for padding: they stay zero from one image to the next.
fn unfold(geometry: &ImageGeometry, image: &[f64], patches: &mut [f64]) {
    for_each_run(geometry, |run, first| match geometry.stride.cols {
        1 => patches[run.clone()].copy_from_slice(&image[first..][..run.len()]),
        stride => patches[run].iter_mut().zip(image[first..].iter().step_by(stride)).for_each(|(to, from)| *to = *from),
    });
}

/// Visits each run of patch cells that comes from one row of the image, with the first image cell that it comes from.
fn for_each_run(geometry: &ImageGeometry, mut visit: impl FnMut(Range<usize>, usize)) {
    let ImageGeometry { channels, image, window, stride, padding, .. } = *geometry;
    let output = geometry.output();
    for (filter_row, filter_col) in (0..window.rows).flat_map(|row| (0..window.cols).map(move |col| (row, col))) {
        let rows = places_inside(filter_row, padding.rows, stride.rows, image.rows, output.rows);
        let cols = places_inside(filter_col, padding.cols, stride.cols, image.cols, output.cols);
        if cols.is_empty() {
            continue;
        }
        let image_col = cols.start * stride.cols + filter_col - padding.cols;
        for channel in 0..channels {
            let patch_row = (channel * window.rows + filter_row) * window.cols + filter_col;
            for row in rows.clone() {
                let start = (patch_row * output.rows + row) * output.cols;
                let image_row = channel * image.rows + row * stride.rows + filter_row - padding.rows;
                visit(start + cols.start..start + cols.end, image_row * image.cols + image_col);
            }
        }
    }
}

/// Along one side, the places of the window at which its cell `offset` lies on the image and not on the padding.
fn places_inside(offset: usize, padding: usize, stride: usize, side: usize, places: usize) -> Range<usize> {
    let first_reaching = |edge: usize| edge.saturating_sub(offset).div_ceil(stride).min(places);
    first_reaching(padding)..first_reaching(padding + side)
}
