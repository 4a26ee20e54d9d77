//! Runs a program on one tile after another, in buffers that stay in the cache.

use std::cell::Cell;

use matloom_products::{Lookahead, SparseRows, Strided, Write, fetch_cells, multiply};
use smallvec::SmallVec;

use super::input::{DenseView, Input};
use super::program::{Extent, Op, Program, ValueId};
use super::sink::Sink;
use super::tiling::Tile;
use super::{cells, reduce};
use crate::{Csr, Shape, Window};

/// Cells that start on a cache line, so that no vector straddles two.
#[derive(Clone, Debug, Default)]
struct Buffer {
    cells: Vec<f64>,
    start: usize,
}

impl Buffer {
    /// `length` cells, followed by [`cells::SLACK`] more.
    #[inline]
    fn with_room(&mut self, length: usize) -> &mut [f64] {
        if self.cells.len() < self.start + length + cells::SLACK {
            self.cells = vec![0.0; length + cells::SLACK + 8];
            self.start = self.cells.as_ptr().align_offset(64).min(8);
        }
        &mut self.cells[self.start..][..length + cells::SLACK]
    }
}

thread_local! {
    /// The buffers of this thread's last machine. Making them afresh would take a small pipeline longer than its work.
    static SPARE_BUFFERS: Cell<Vec<Buffer>> = const { Cell::new(Vec::new()) };
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        self.buffers.truncate(16);
        self.buffers.retain(|buffer| buffer.cells.len() <= 1 << 15);
        SPARE_BUFFERS.set(std::mem::take(&mut self.buffers));
    }
}

pub(super) struct Machine<'a> {
    program: &'a Program,
    buffers: Vec<Buffer>,
    /// The inputs that are read row after row, the widest last.
    streamed: SmallVec<[ValueId; 4]>,
    /// The inputs that are fetched ahead row by row: see [`DenseView::is_narrow_window`].
    windows: SmallVec<[&'a DenseView; 4]>,
    /// Whether there is a product, whose inner loop fetches the widest input ahead.
    has_product: bool,
    pub(super) ahead: Lookahead,
}

/// A value's share of the current tile.
#[derive(Clone, Copy)]
pub(super) enum Share<'a> {
    Dense(Strided<'a>),
    Sparse(SparseRows<'a>, &'a [f64]),
}

impl<'a> Machine<'a> {
    pub(super) fn new(program: &'a Program, sinks: &[Sink]) -> Self {
        let is_streamed = |&id: &ValueId| match &program.instructions[id].op {
            Op::View(view) => view.is_worth_streaming() && program.is_read_by_rows(id),
            Op::Widen(view) => view.is_worth_streaming() && program.is_read_by_rows(id),
            _ => false,
        };
        let mut streamed: SmallVec<[ValueId; 4]> = (0..program.instructions.len()).filter(is_streamed).collect();
        streamed.sort_by_key(|&id| program.width(id));
        let window = |id: ValueId| match &program.instructions[id].op {
            Op::View(view) if view.is_narrow_window() && program.is_read_by_rows(id) => Some(view),
            _ => None,
        };
        let windows = (0..program.instructions.len()).filter_map(window).collect();
        let has_product = program.instructions.iter().any(|instruction| matches!(instruction.op, Op::Product(..)))
            || sinks.iter().any(|sink| matches!(sink, Sink::CrossProduct { .. }));
        let mut buffers = SPARE_BUFFERS.take();
        buffers.resize_with(program.buffers.max(buffers.len()), Buffer::default);
        Self { program, buffers, streamed, windows, has_product, ahead: Lookahead::default() }
    }

    /// The processor's own prefetching stops whenever a tile's work turns to its buffers, so the next tile's inputs
    /// are asked for a little at a time, between the instructions.
    pub(super) fn run(&mut self, tile: &Tile) {
        let mut ahead = self.ahead;
        let next = |&value: &ValueId| match &self.program.instructions[value].op {
            Op::Widen(view) => {
                let cells = view.part(self.window(value, tile)).as_flat()?;
                Some((cells.as_ptr_range().end.cast(), cells.len() / 2))
            }
            _ => self.cells(value, tile).as_flat().map(|cells| (cells.as_ptr_range().end, cells.len())),
        };
        let mut upcoming: SmallVec<[_; 4]> = self.streamed.iter().filter_map(next).collect();
        if self.has_product
            && let Some((cells, length)) = upcoming.pop()
        {
            ahead.aim(cells, length);
        }
        let computed =
            self.program.instructions.iter().enumerate().filter(|(_, instruction)| instruction.op.is_computed());
        let count = computed.clone().count();
        upcoming.iter_mut().for_each(|(_, length)| *length = length.div_ceil(count.max(1)));
        let fetch_rows = |view: &DenseView, rows| {
            view.part(Window::new(tile.rows.clone(), 0..view.window.shape.cols)).fetch_rows(rows);
        };
        if tile.rows.start == tile.chunk.start {
            self.windows.iter().for_each(|view| fetch_rows(view, 0..tile.rows.len()));
        }
        let next_rows = tile.rows.len().min(tile.chunk.end - tile.rows.end);
        for (index, (id, instruction)) in computed.enumerate() {
            for view in &self.windows {
                let [first, end] = [index, index + 1].map(|part| tile.rows.len() + next_rows * part / count);
                fetch_rows(view, first..end);
            }
            upcoming.iter().for_each(|&(cells, share)| fetch_cells(cells.wrapping_add(index * share), share));
            let mut buffer = std::mem::take(&mut self.buffers[instruction.buffer]);
            let window = self.window(id, tile);
            self.compute(id, tile, window, buffer.with_room(window.shape.cells()), &mut ahead);
            self.buffers[instruction.buffer] = buffer;
        }
        self.ahead = ahead;
    }

    /// Where the tile's share lies in the whole value. Entries count as a column.
    #[inline(always)]
    pub(super) fn window(&self, value: ValueId, tile: &Tile) -> Window {
        match self.program.instructions[value].extent {
            Extent::Dense(shape) => {
                let rows = if shape.rows == 1 { 0..1 } else { tile.rows.clone() };
                Window::new(rows, tile.band.clone().filter(|_| shape.cols > 1).unwrap_or(0..shape.cols))
            }
            Extent::Entries(pattern) => Window::new(self.program.patterns[pattern].entries(tile.rows.clone()), 0..1),
        }
    }

    #[inline(always)]
    pub(super) fn cells(&self, value: ValueId, tile: &Tile) -> Strided<'_> {
        let (instruction, window) = (&self.program.instructions[value], self.window(value, tile));
        let cells = match &instruction.op {
            Op::View(view) => return view.part(window),
            Op::Constant(value) => std::slice::from_ref(value),
            Op::StoredEntries(csr) => &csr.values()[window.rows()],
            _ => {
                let buffer = &self.buffers[instruction.buffer];
                &buffer.cells[buffer.start..]
            }
        };
        Strided::new(cells, window.shape.rows, window.shape.cols, window.shape.cols)
    }

    #[inline]
    pub(super) fn share(&self, value: ValueId, tile: &Tile) -> Share<'_> {
        let cells = self.cells(value, tile);
        match self.positions(value, tile) {
            Some(positions) => Share::Sparse(positions, cells.as_flat().expect("entries are adjacent")),
            None => Share::Dense(cells),
        }
    }

    #[inline]
    fn positions(&self, value: ValueId, tile: &Tile) -> Option<SparseRows<'a>> {
        let Extent::Entries(pattern) = self.program.instructions[value].extent else { return None };
        let pattern = &self.program.patterns[pattern];
        Some(SparseRows::new(pattern.offsets(), pattern.columns(), tile.rows.clone()))
    }

    #[inline]
    fn compute(&self, value: ValueId, tile: &Tile, window: Window, room: &mut [f64], ahead: &mut Lookahead) {
        let shape = window.shape;
        if shape.is_empty() {
            return;
        }
        let cells = |input: &ValueId| self.cells(*input, tile);
        let positions = || self.positions(value, tile).expect("the value is a set of entries");
        let op = &self.program.instructions[value].op;
        if let Op::Expand(x) = op {
            return cells::expand(room, shape, cells(x));
        }
        let out = &mut room[..shape.cells()];
        match op {
            Op::Constant(_) | Op::View(_) | Op::StoredEntries(_) | Op::Expand(_) => {}
            Op::Widen(view) => cells::widen(out, view.part(window)),
            Op::Ramp(ramp) => cells::ramp(out, ramp, window),
            Op::Unary(op, x) => cells::unary(*op, out, shape, cells(x)),
            Op::Binary(op, x, y) => cells::binary(*op, out, shape, [cells(x), cells(y)]),
            Op::Select([test, yes, no]) => cells::select(out, shape, [cells(test), cells(yes), cells(no)]),
            Op::RowAggregate(aggregate, x, cols) => match self.share(*x, tile) {
                Share::Dense(x) => reduce::dense_rows(*aggregate, out, x),
                Share::Sparse(positions, values) => reduce::sparse_rows(*aggregate, out, positions, values, *cols),
            },
            Op::Product(left, right) => match (self.share(*left, tile), right) {
                (Share::Dense(left), Input::Dense(right)) => multiply(out, left, right.whole(), Write::Replace, ahead),
                (Share::Sparse(left, values), Input::Dense(right)) => left.multiply(out, values, right.whole()),
                (left, Input::Sparse(right, _)) => multiply_by_sparse(out, shape, left, right),
                (_, Input::Constant(..) | Input::Single(_) | Input::Ramp(_)) => {
                    unreachable!("a side input is stored as doubles")
                }
            },
            Op::SampledProduct(left, right) => positions().sample_product(out, cells(left), right.whole()),
            Op::Sample(x) => sample(out, positions(), self.share(*x, tile)),
            Op::Scatter(x) => {
                out.fill(0.0);
                let entries = self.share(*x, tile);
                for (row, out) in out.chunks_exact_mut(shape.cols).enumerate() {
                    entries.for_each_in_row(row, |col, value| out[col] = value);
                }
            }
        }
    }
}

impl Share<'_> {
    /// Visits the column and value of each cell of a row that is not zero.
    #[inline(always)]
    pub(super) fn for_each_in_row(self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Dense(cells) => {
                let nonzeros =
                    (0..cells.cols()).map(|col| (col, cells.get(row, col))).filter(|&(_, value)| value != 0.0);
                nonzeros.for_each(|(col, value)| visit(col, value));
            }
            Self::Sparse(positions, values) => {
                let columns = positions.columns();
                positions.row(row).for_each(|entry| visit(columns[entry] as usize, values[entry]));
            }
        }
    }
}

fn multiply_by_sparse(out: &mut [f64], shape: Shape, left: Share<'_>, right: &Csr) {
    out.fill(0.0);
    for (row, out) in out.chunks_exact_mut(shape.cols).enumerate() {
        left.for_each_in_row(row, |inner, factor| {
            right.row_entries(inner).for_each(|(col, value)| out[col] += factor * value)
        });
    }
}

fn sample(out: &mut [f64], positions: SparseRows<'_>, from: Share<'_>) {
    let columns = positions.columns();
    for (row, entries) in positions.entries().enumerate() {
        let (out, columns) = (&mut out[entries.clone()], &columns[entries]);
        match from {
            Share::Dense(cells) => {
                let row = if cells.rows() == 1 { 0 } else { row };
                if cells.cols() == 1 {
                    out.fill(cells.get(row, 0));
                } else {
                    out.iter_mut().zip(columns).for_each(|(out, &col)| *out = cells.get(row, col as usize));
                }
            }
            Share::Sparse(theirs, values) => {
                let their_columns = theirs.columns();
                let mut entries = theirs.row(row).peekable();
                for (out, &col) in out.iter_mut().zip(columns) {
                    while entries.next_if(|&entry| their_columns[entry] < col).is_some() {}
                    *out = entries.next_if(|&entry| their_columns[entry] == col).map_or(0.0, |entry| values[entry]);
                }
            }
        }
    }
}
