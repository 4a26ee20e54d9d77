//! Aggregates values into the cells that their indexes name.
//!
//! With about as many values as cells, chunks of values are aggregated into tables that are then joined in order.
//! With fewer, they are sorted into [`sparse`] rows, so that time and memory do not depend on the number of cells.

mod sparse;

use std::sync::Arc;

use rayon::prelude::*;

use super::rows::{TASK_CELLS, dense_cells};
use super::running::Running;
use crate::{Aggregate, Block, KernelError, Operand, Ramp, Shape};

/// A chunk has this many values for each cell of its table, so that joining the tables is a small part of the work.
const VALUES_PER_CELL: usize = 8;

pub(super) fn run(aggregate: Aggregate, shape: Shape, operands: [Operand<Block>; 3]) -> Result<Block, KernelError> {
    let count = operands[0].shape().cells();
    let [rows, cols, values] = operands.map(Sequence::new);
    let triples = Triples { rows: rows?, cols: cols?, values: values?, count, shape };
    if shape.cells() <= count { by_tables(aggregate, &triples) } else { sparse::run(aggregate, triples) }
}

/// An operand's cells in row order.
enum Sequence {
    Constant(f64),
    Ramp(Ramp),
    Stored(Arc<Vec<f64>>),
}

impl Sequence {
    fn new(operand: Operand<Block>) -> Result<Self, KernelError> {
        match operand {
            Operand::Fill { value, .. } => Ok(Self::Constant(value)),
            Operand::Ramp(ramp) if ramp.shape.cols == 1 => Ok(Self::Ramp(ramp)),
            operand => dense_cells(operand).map(Self::Stored),
        }
    }

    #[inline]
    fn get(&self, at: usize) -> f64 {
        match self {
            Self::Constant(value) => *value,
            Self::Ramp(ramp) => ramp.get(at, 0),
            Self::Stored(cells) => cells[at],
        }
    }
}

struct Triples {
    rows: Sequence,
    cols: Sequence,
    values: Sequence,
    count: usize,
    shape: Shape,
}

/// The cell of `shape` that two indexes name, if they name one.
#[inline]
fn cell_at(shape: Shape, row: f64, col: f64) -> Result<Option<(usize, usize)>, KernelError> {
    if row >= 1.0 && col >= 1.0 {
        let (row, col) = (row as i64 as usize - 1, col as i64 as usize - 1);
        Ok((row < shape.rows && col < shape.cols).then_some((row, col)))
    } else if row.is_nan() || col.is_nan() {
        Ok(None)
    } else {
        Err(KernelError::IndexBelowOne { index: row.min(col) })
    }
}

fn by_tables(aggregate: Aggregate, triples: &Triples) -> Result<Block, KernelError> {
    let shape = triples.shape;
    let chunk = (VALUES_PER_CELL * shape.cells()).max(2 * TASK_CELLS);
    let mut cells = Block::allocate(shape)?;
    let tables = (0..triples.count).into_par_iter().step_by(chunk).map(|first| {
        let mut table: Vec<Option<Running>> = vec![None; shape.cells()];
        for at in first..triples.count.min(first + chunk) {
            let Some((row, col)) = cell_at(shape, triples.rows.get(at), triples.cols.get(at))? else { continue };
            match &mut table[row * shape.cols + col] {
                Some(running) => running.add(aggregate, triples.values.get(at)),
                empty => *empty = Some(Running::starting_at(triples.values.get(at))),
            }
        }
        Ok(table)
    });
    let tables = in_order(tables.collect())?;
    cells.par_iter_mut().with_min_len(TASK_CELLS).enumerate().for_each(|(at, cell)| {
        let mut parts = tables.iter().filter_map(|table| table[at]);
        if let Some(mut total) = parts.next() {
            parts.for_each(|part| total.join(aggregate, part));
            *cell = total.result();
        }
    });
    Block::dense(shape, cells).compacted()
}

/// The first error by position. rayon would give the first in time.
fn in_order<T>(outcomes: Vec<Result<T, KernelError>>) -> Result<Vec<T>, KernelError> {
    outcomes.into_iter().collect()
}
