//! Cuts the rows into chunks, which threads take, and chunks into tiles, which fit the L1 cache.
//!
//! Invariant: the cuts depend on shapes and storage, never on the number of threads, so neither does any rounding.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::program::{Extent, Op, Program};
use super::sink::Sink;
use crate::{BinaryOp, Shape, UnaryOp};

/// The cells of all of a tile's inputs and buffers together.
const TILE_CELLS: usize = 4096;
/// Work is counted in additions of one cell. This much takes about ten microseconds; with less, handing it to another
/// thread and moving cells to its cache cost more than it saves.
const MIN_CHUNK_WORK: usize = 1 << 17;
const MAX_CHUNKS: usize = 256;
/// A chunk does at least this much work for each cell of its partial results.
const WORK_PER_PARTIAL_CELL: usize = 64;
/// Chunks beyond the first few may hold this many cells of partial results in all.
const PARTIAL_CELLS: usize = 1 << 21;
/// The work of one entry of a sparse matrix, whose accesses are scattered.
const ENTRY_WORK: usize = 8;
/// The work of one cell of a narrow window, which waits for memory at every row.
const WINDOW_WORK: usize = 12;

#[derive(Clone, Debug)]
pub(super) struct Tile {
    pub(super) rows: Range<usize>,
    /// The columns, when long rows are cut too.
    pub(super) band: Option<Range<usize>>,
    /// The rows of the chunk that the tile belongs to.
    pub(super) chunk: Range<usize>,
}

#[derive(Debug)]
pub(super) struct Tiling {
    rows: usize,
    tile_rows: usize,
    /// The length of the rows and of a band, when rows are cut.
    bands: Option<(usize, usize)>,
    chunks: usize,
}

impl Tiling {
    pub(super) fn new(program: &Program, sinks: &[Sink]) -> Self {
        let rows = program.rows;
        let instructions = || program.instructions.iter().enumerate().filter(|&(id, _)| program.is_read_by_rows(id));
        let mut buffer_widths: SmallVec<[usize; 8]> = smallvec![0; program.buffers];
        let mut row_cells = 0;
        for (id, instruction) in instructions() {
            if instruction.op.is_computed() {
                buffer_widths[instruction.buffer] = program.width(id).max(buffer_widths[instruction.buffer]);
            } else {
                row_cells += program.width(id);
            }
        }
        let row_cells = (row_cells + buffer_widths.iter().sum::<usize>()).max(1);

        let least_rows = least_tile_rows(program, sinks);
        let tile_rows = (TILE_CELLS / row_cells).max(1).next_multiple_of(least_rows);
        let bands = cuttable_width(program, sinks).filter(|_| tile_rows * row_cells > 2 * TILE_CELLS).map(|width| {
            let count = (tile_rows * row_cells).div_ceil(TILE_CELLS);
            (width, width.div_ceil(count).next_multiple_of(64))
        });

        let row_work = instructions().map(|(id, _)| row_work(program, id)).sum::<usize>()
            + sinks.iter().map(|sink| sink_row_work(program, sink)).sum::<usize>();
        let partial_cells: usize = sinks.iter().map(Sink::partial_cells).sum();
        let reach = sinks.iter().map(Sink::reach).max().unwrap_or(0);
        let (work, chunk_work) =
            (rows.saturating_mul(row_work), MIN_CHUNK_WORK.max(partial_cells.saturating_mul(WORK_PER_PARTIAL_CELL)));
        let by_rows = rows / least_rows.min(24).max(64 * reach);
        let by_memory = (PARTIAL_CELLS / partial_cells.max(1)).clamp(4, MAX_CHUNKS);
        Self { rows, tile_rows, bands, chunks: 1 << (work / chunk_work).min(by_rows).clamp(1, by_memory).ilog2() }
    }

    pub(super) fn chunks(&self) -> usize {
        self.chunks
    }

    /// About the size of all threads' buffers and all chunks' column aggregates, which grow with the length of a row.
    pub(super) fn scratch(&self, program: &Program, sinks: &[Sink]) -> Shape {
        let computed = program.instructions.iter().filter(|instruction| instruction.op.is_computed());
        let shares = computed.filter_map(|instruction| match instruction.extent {
            Extent::Dense(Shape { rows, cols }) => {
                Some(Shape::new(rows.min(self.tile_rows), self.bands.map_or(cols, |(_, band)| band.min(cols))))
            }
            Extent::Entries(_) => None,
        });
        let share = shares.max_by_key(|share| share.cells()).unwrap_or(Shape::SCALAR);
        let machines = if self.chunks == 1 { 1 } else { self.chunks.min(rayon::current_num_threads()) };
        let buffers = machines * program.buffers * share.rows * share.cols;
        let cols =
            sinks.iter().map(|sink| if let Sink::Columns { cols, .. } = sink { *cols } else { 0 }).sum::<usize>();
        // Each chunk keeps a value and an error for a column, and then comes the result.
        let aggregates = (2 * self.chunks + 1) * cols;
        let width = share.cols.max(cols).max(1);
        Shape::new((buffers + aggregates).div_ceil(width), width)
    }

    pub(super) fn tiles(&self, chunk: usize) -> impl Iterator<Item = Tile> {
        let chunk = self.rows * chunk / self.chunks..self.rows * (chunk + 1) / self.chunks;
        let (width, band_cols) = self.bands.unwrap_or((1, 1));
        // A few rows left over join the last tile.
        let count = ((chunk.len() + self.tile_rows / 2) / self.tile_rows).max(1).min(chunk.len());
        (0..count).flat_map(move |index| {
            let row = chunk.start + index * self.tile_rows;
            let (rows, chunk) = (row..if index + 1 == count { chunk.end } else { row + self.tile_rows }, chunk.clone());
            (0..width).step_by(band_cols).map(move |col| {
                let band = self.bands.map(|_| col..width.min(col + band_cols));
                Tile { rows: rows.clone(), band, chunk: chunk.clone() }
            })
        })
    }
}

/// Products need enough rows to fill their register tiles, and transposed views enough to use whole cache lines.
fn least_tile_rows(program: &Program, sinks: &[Sink]) -> usize {
    let is_dense = |value: usize| matches!(program.instructions[value].extent, Extent::Dense(_));
    let for_ops = program.instructions.iter().enumerate().map(|(id, instruction)| match &instruction.op {
        Op::Product(left, _) if is_dense(*left) && program.width(id) > 1 => 24,
        Op::Product(left, _) if is_dense(*left) => vector_product_rows(program.width(*left)),
        Op::View(view) if view.transposed && !view.is_flat() => 24,
        Op::Widen(view) if view.transposed && !view.is_flat() => 24,
        _ => 1,
    });
    let for_sinks = sinks.iter().map(|sink| match sink {
        Sink::CrossProduct { left, shape, .. } if is_dense(*left) && shape.cells() > TILE_CELLS && shape.rows > 1 => 96,
        Sink::CrossProduct { left, shape, .. } if is_dense(*left) && shape.rows > 1 => 48,
        Sink::CrossProduct { left, .. } if is_dense(*left) => 4,
        _ => 1,
    });
    for_ops.chain(for_sinks).max().unwrap_or(1)
}

/// Memory idles between the steps of a tile, so a product with a vector takes as many rows as suit the L2 cache.
fn vector_product_rows(cols: usize) -> usize {
    (4 * TILE_CELLS / cols.max(1)).clamp(4, 32) / 4 * 4
}

/// The length of the rows, if the program is cell-wise over dense values and can run on a part of them.
fn cuttable_width(program: &Program, sinks: &[Sink]) -> Option<usize> {
    let width = program.width(sinks.first()?.values().next()?);
    let outputs_fit = sinks.iter().all(|sink| {
        !matches!(sink, Sink::CrossProduct { .. }) && sink.values().all(|value| program.width(value) == width)
    });
    let steps_fit = program.instructions.iter().all(|instruction| {
        matches!(instruction.extent, Extent::Dense(_))
            && !matches!(instruction.op, Op::RowAggregate(..) | Op::Product(..))
    });
    (width > 1 && outputs_fit && steps_fit).then_some(width)
}

fn entry_weighted_width(program: &Program, value: usize) -> usize {
    match program.instructions[value].extent {
        Extent::Dense(_) => program.width(value),
        Extent::Entries(_) => ENTRY_WORK * program.width(value),
    }
}

/// A multiply-add that stays in registers takes about half the time of an addition through the cache.
fn product_work(program: &Program, left: usize, cols: usize) -> usize {
    entry_weighted_width(program, left).saturating_mul(cols.div_ceil(2))
}

fn row_work(program: &Program, value: usize) -> usize {
    let width = program.width(value);
    match &program.instructions[value].op {
        Op::Constant(_) => 0,
        Op::View(view) if view.is_narrow_window() => WINDOW_WORK * width,
        Op::Unary(UnaryOp::Negate | UnaryOp::Not | UnaryOp::Abs | UnaryOp::Single, _) => width,
        Op::Unary(..) | Op::Binary(BinaryOp::Divide | BinaryOp::Power | BinaryOp::Remainder, ..) => 8 * width,
        Op::RowAggregate(_, x, _) => 4 * program.width(*x),
        Op::Product(left, _) => product_work(program, *left, width),
        Op::SampledProduct(left, _) => product_work(program, value, program.width(*left)),
        _ => entry_weighted_width(program, value),
    }
}

fn sink_row_work(program: &Program, sink: &Sink) -> usize {
    match sink {
        Sink::CrossProduct { left, right, .. } => product_work(program, *left, program.width(*right)),
        _ => sink.values().map(|value| 2 * entry_weighted_width(program, value)).sum(),
    }
}
