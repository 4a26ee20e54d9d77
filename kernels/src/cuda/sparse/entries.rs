//! Lists of entries, from which every new set of sparse positions is made: by slices, joins, updates and products.

use std::sync::Arc;

use super::{Positions, Sparse, launch};
use crate::cuda::counters::Family;
use crate::cuda::gpu::{Argument, Encoder, Gpu, WriteTo};
use crate::cuda::matrix::Value;
use crate::cuda::memory::Array;
use crate::cuda::source::Source;
use crate::cuda::{Outcome, scan, sort};
use crate::{Shape, Window};

/// Values by the number of their cell in row order. The number past the last cell marks a value to leave out.
pub(crate) struct EntryList {
    shape: Shape,
    pub(super) keys: Array<usize>,
    pub(super) values: Array<f64>,
    /// Kernels write from here on.
    filled: usize,
}

/// `Placement` of the kernels.
struct Placement {
    from: Window,
    corner: (usize, usize),
    within: Shape,
    hole: Window,
}

impl Argument for Placement {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        encoder.all(&[&self.from, &self.corner.0, &self.corner.1, &self.within.cols, &self.hole, &self.within.cells()])
    }
}

impl Argument for EntryList {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        encoder.all(&[&WriteTo(&self.keys, self.filled), &WriteTo(&self.values, self.filled)])
    }
}

impl EntryList {
    pub(crate) fn with_room(shape: Shape, count: usize) -> Self {
        Self { shape, keys: Array::unwritten(count), values: Array::unwritten(count), filled: 0 }
    }

    /// The stored cells of each part, with its top left corner at the place given. What the first part has within
    /// `hole` is left out. The list is in order if it has one part.
    pub(crate) fn of_parts(
        gpu: &mut Gpu,
        shape: Shape,
        parts: &[(Value, (usize, usize))],
        mut hole: Window,
    ) -> Outcome<Self> {
        let mut list = Self::with_room(shape, parts.iter().map(|(part, _)| part.stored_cells()).sum());
        for &(ref part, corner) in parts {
            let (count, from) = (part.stored_cells(), Window::whole(part.shape()));
            let placement = Placement { from, corner, within: shape, hole: std::mem::take(&mut hole) };
            if let Value::Sparse(sparse) = part {
                launch(gpu, c"list_entries", count, &[sparse, &0, &count, &placement, &list])?;
            } else if count > 0 {
                let cells = part.to_dense(gpu)?;
                gpu.launch(Family::Conversion, (&Source::Entries, c"list_cells"), count, &[&cells, &placement, &list])?;
            }
            list.filled += count;
        }
        Ok(list)
    }

    /// In order.
    pub(super) fn of_window(gpu: &mut Gpu, matrix: &Sparse, from: Window) -> Outcome<Self> {
        let (first, count) = matrix.positions.entries_beside(gpu, from)?;
        let list = Self::with_room(from.shape, if from.shape.is_empty() { 0 } else { count });
        let placement = Placement { from, corner: (0, 0), within: from.shape, hole: Window::default() };
        launch(gpu, c"list_entries", list.keys.len(), &[matrix, &first, &count, &placement, &list])?;
        Ok(list)
    }

    /// Entries of one cell keep their order.
    pub(crate) fn sorted(self, gpu: &mut Gpu) -> Outcome<Self> {
        let (keys, values) = sort::by_key(gpu, self.keys, self.values, self.shape.cells())?;
        Ok(Self { keys, values, ..self })
    }

    /// The same cells in row order.
    pub(crate) fn reshaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    /// The list must be in order. Entries of one cell are added up.
    pub(crate) fn into_sparse(self, gpu: &mut Gpu) -> Outcome<Sparse> {
        let Self { shape, keys, values, .. } = self;
        let (count, dropped, marks) = (keys.len(), shape.cells(), Array::unwritten(keys.len()));
        launch(gpu, c"mark_runs", count, &[&keys, &count, &dropped, &WriteTo(&marks, 0)])?;
        let (ends, entries) = running_total(gpu, marks)?;
        if entries == 0 {
            return Ok(Sparse::empty(shape));
        }
        let (out, columns) = (Self::with_room(shape, entries), Array::unwritten(entries));
        launch(
            gpu,
            c"add_runs",
            count,
            &[&keys, &values, &count, &dropped, &ends, &shape.cols, &out, &WriteTo(&columns, 0)],
        )?;
        let positions = Positions::from_keys(gpu, shape, &out.keys, shape.cols, columns)?;
        Ok(Sparse { positions: Arc::new(positions), values: out.values })
    }
}

/// The running sums of `counts`, and the last of them.
pub(crate) fn running_total(gpu: &mut Gpu, counts: Array<f64>) -> Outcome<(Array<f64>, usize)> {
    let ends = scan::running_counts(gpu, counts)?;
    let total = ends.len().checked_sub(1).map(|last| gpu.memory.fetch_one(&ends, last)).transpose()?;
    Ok((ends, total.unwrap_or(0.0) as usize))
}

/// The terms of a product of two sparse matrices, counted but not yet listed.
pub(crate) struct Terms<'a> {
    left: &'a Sparse,
    right: &'a Sparse,
    ends: Array<f64>,
    count: usize,
}

impl<'a> Terms<'a> {
    pub(crate) fn count_up(gpu: &mut Gpu, left: &'a Sparse, right: &'a Sparse) -> Outcome<Self> {
        let (entries, counts) = (left.entries(), Array::unwritten(left.entries()));
        let arguments: [&dyn Argument; _] = [left.positions(), &entries, right.positions(), &WriteTo(&counts, 0)];
        gpu.launch(Family::SparseProduct, (&Source::Entries, c"count_terms"), entries, &arguments)?;
        let (ends, count) = running_total(gpu, counts)?;
        Ok(Self { left, right, ends, count })
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn list(self, gpu: &mut Gpu) -> Outcome<EntryList> {
        let Self { left, right, ends, count } = self;
        let list = EntryList::with_room(Shape::new(left.shape().rows, right.shape().cols), count);
        let arguments: [&dyn Argument; _] = [left, &left.entries(), right, &ends, &count, &list];
        gpu.launch(Family::SparseProduct, (&Source::Entries, c"list_terms"), count, &arguments)?;
        Ok(list)
    }
}
