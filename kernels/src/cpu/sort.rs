//! Orders rows by their cells, and cells within their rows.

use rayon::prelude::*;

use super::entries::{self, Entry};
use super::rows::TASK_CELLS;
use super::{materialize, room};
use crate::{Block, Csr, KernelError, Operand, Shape, Storage};

/// An integer that sorts as the value should: NaN last, and the two zeros together.
#[inline]
fn rank(value: f64) -> u64 {
    match (value + 0.0).to_bits() {
        _ if value.is_nan() => u64::MAX,
        bits if bits >> 63 == 0 => bits | 1 << 63,
        bits => !bits,
    }
}

/// Sorts by the first column, and then each run of ties by the next.
pub(super) fn order_rows(keys: &Operand<Block>, descending: bool) -> Result<Block, KernelError> {
    let (keys, Shape { rows, cols }) = (keys.as_ref(), keys.shape());
    room::check_dense(Shape::new(rows, 4))?;
    let flip = if descending { u64::MAX } else { 0 };
    let entry = |row: usize, col| Entry { key: rank(keys.get(row, col)) ^ flip, value: row as i64 as f64 };
    let mut list =
        entries::sorted(rows, |row| if cols == 0 { Entry { key: 0, value: row as f64 } } else { entry(row, 0) });
    let mut ties = vec![list.as_mut_slice()];
    for col in 1..cols {
        let runs = ties.into_iter().flat_map(|run| run.chunk_by_mut(|a, b| a.key == b.key));
        ties = runs.filter(|run| run.len() > 1).collect();
        ties.par_iter_mut().for_each(|run| {
            run.par_iter_mut().with_min_len(TASK_CELLS).for_each(|tied| *tied = entry(tied.value as usize, col));
            entries::sort(run);
        });
    }
    Ok(Block::column(list.par_iter().with_min_len(TASK_CELLS).map(|entry| entry.value + 1.0).collect()))
}

pub(super) fn within_rows(operand: Operand<Block>) -> Result<Block, KernelError> {
    let block = materialize(operand)?;
    let shape = block.shape();
    Ok(match block.into_storage() {
        Storage::Zero => Block::zero(shape),
        Storage::Dense(cells) => {
            let (mut cells, cols) = (std::sync::Arc::unwrap_or_clone(cells), shape.cols.max(1));
            cells.par_chunks_mut(cols).with_min_len(TASK_CELLS.div_ceil(cols)).for_each(sort_values);
            Block::dense(shape, cells)
        }
        Storage::Single(cells) => within_rows(Block::dense(shape, Block::single(shape, cells).to_dense()?).into())?,
        Storage::Sparse(csr) => {
            let sorted = Csr::from_rows(shape.rows, |row, builder| {
                let mut values = csr.row(row).1.to_vec();
                sort_values(&mut values);
                let zeros = shape.cols - values.len();
                for (at, value) in values.into_iter().enumerate() {
                    builder.push(if value < 0.0 { at } else { at + zeros }, value);
                }
            });
            Block::sparse(shape, sorted)
        }
    })
}

fn sort_values(values: &mut [f64]) {
    if values.len() < TASK_CELLS {
        return values.sort_by_key(|&value| rank(value));
    }
    let list = entries::sorted(values.len(), |at| Entry { key: rank(values[at]), value: values[at] });
    values.iter_mut().zip(list).for_each(|(value, entry)| *value = entry.value);
}
