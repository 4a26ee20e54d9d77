//! Pooling of one image. Padding never wins a maximum, but counts in an average.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::kernel::ImageGeometry;

pub(super) fn max(geometry: &ImageGeometry, x: &[f64], out: &mut [f64]) {
    for_each_place(geometry, |place, cells| out[place] = cells.largest(x).map_or(f64::NEG_INFINITY, |at| x[at]));
}

pub(super) fn max_gradient(geometry: &ImageGeometry, x: &[f64], dout: &[f64], dx: &mut [f64]) {
    for_each_place(geometry, |place, cells| {
        if let Some(at) = cells.largest(x) {
            dx[at] += dout[place];
        }
    });
}

pub(super) fn average(geometry: &ImageGeometry, x: &[f64], out: &mut [f64]) {
    let area = geometry.window.cells() as f64;
    for_each_place(geometry, |place, cells| out[place] = cells.iter().fold(0.0, |sum, at| sum + x[at]) / area);
}

pub(super) fn average_gradient(geometry: &ImageGeometry, dout: &[f64], dx: &mut [f64]) {
    let area = geometry.window.cells() as f64;
    for_each_place(geometry, |place, cells| {
        let share = dout[place] / area;
        cells.iter().for_each(|at| dx[at] += share);
    });
}

/// The cells of an image under the window. Rows count through all channels.
struct Covered {
    rows: Range<usize>,
    cols: Range<usize>,
    width: usize,
}

impl Covered {
    #[inline]
    fn iter(&self) -> impl Iterator<Item = usize> {
        self.rows.clone().flat_map(|row| row * self.width + self.cols.start..row * self.width + self.cols.end)
    }

    /// The first cell with the largest value, NaN being the largest.
    #[inline]
    fn largest(&self, x: &[f64]) -> Option<usize> {
        let mut best = self.iter().next()?;
        let mut largest = x[best];
        for row in self.rows.clone() {
            let first = row * self.width + self.cols.start;
            for (at, &value) in (first..).zip(&x[first..][..self.cols.len()]) {
                let stays = (value <= largest) | largest.is_nan();
                (best, largest) = select_unpredictable(stays, (best, largest), (at, value));
            }
        }
        Some(best)
    }
}

/// Visits each cell of the output with the cells that it pools.
#[inline]
fn for_each_place(geometry: &ImageGeometry, mut visit: impl FnMut(usize, Covered)) {
    let ImageGeometry { channels, image, window, stride, padding, .. } = *geometry;
    let output = geometry.output();
    let clip = |start: usize, length: usize, padding: usize, side: usize| {
        start.saturating_sub(padding).min(side)..(start + length).saturating_sub(padding).min(side)
    };
    for channel in 0..channels {
        for row in 0..output.rows {
            let rows = clip(row * stride.rows, window.rows, padding.rows, image.rows);
            let rows = channel * image.rows + rows.start..channel * image.rows + rows.end;
            for col in 0..output.cols {
                let cols = clip(col * stride.cols, window.cols, padding.cols, image.cols);
                let place = (channel * output.rows + row) * output.cols + col;
                visit(place, Covered { rows: rows.clone(), cols, width: image.cols });
            }
        }
    }
}
