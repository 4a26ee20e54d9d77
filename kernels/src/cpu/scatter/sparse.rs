//! Sorts values into sparse rows: by counting into their rows, and then each row by column.
//!
//! Each operand is let go of as soon as it has been read, so that the result takes its place in memory.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Sequence, Triples, cell_at, in_order};
use crate::cpu::entries::{self, Entry};
use crate::cpu::room;
use crate::cpu::rows::{TASK_CELLS, split_into};
use crate::cpu::running::Running;
use crate::{Aggregate, Block, Csr, KernelError, Pattern, Shape};

/// The key of a skipped value. Its row is beyond any matrix.
const SKIPPED: u64 = u64::MAX;
/// The thread of each band reads every key, so further bands would add more reading than they save.
const MOST_BANDS: usize = 8;

pub(super) fn run(aggregate: Aggregate, triples: Triples) -> Result<Block, KernelError> {
    let Triples { rows, cols, values, count, shape } = triples;
    room::check_sparse(shape, count)?;
    let keys = Keys::new(rows, cols, count, shape)?;
    let bands = (count / TASK_CELLS).clamp(1, MOST_BANDS.min(rayon::current_num_threads()));
    let mut offsets = vec![0; shape.rows + 1];
    let mut cursors = Cursors { rows: &mut offsets[1..], height: shape.rows.div_ceil(bands).max(1), keys: &keys };
    let lengths = cursors.move_to_ends();
    if lengths.iter().all(|&length| length == 0) {
        return Ok(Block::zero(shape));
    }
    // The first pass takes each row's cursor from its end to its start, and the second takes it back.
    let step_back = |cursor: &mut usize| {
        *cursor -= 1;
        *cursor
    };
    let mut sorted = cursors.place(&lengths, |step| count - 1 - step, step_back, |at| values.get(at));
    drop(values);
    let step_on = |cursor: &mut usize| std::mem::replace(cursor, *cursor + 1);
    let mut columns = cursors.place(&lengths, |step| step, step_on, |at| keys.position(at).1 as u32);
    drop(keys);
    merge(aggregate, &mut offsets, &mut columns, &mut sorted);
    Block::sparse(shape, Csr::new(Pattern::new(offsets, columns), sorted)).compacted()
}

/// The bits of each triple's [`Entry::key`], kept as doubles so that they can overwrite the rows' indexes.
struct Keys(Vec<f64>);

impl Keys {
    fn new(rows: Sequence, cols: Sequence, count: usize, shape: Shape) -> Result<Self, KernelError> {
        let mut keys = match rows {
            Sequence::Stored(cells) => Arc::unwrap_or_clone(cells),
            rows => (0..count).into_par_iter().with_min_len(TASK_CELLS).map(|at| rows.get(at)).collect(),
        };
        let outcomes = keys.par_chunks_mut(TASK_CELLS).enumerate().map(|(chunk, keys)| {
            for (at, key) in (chunk * TASK_CELLS..).zip(keys) {
                let cell = cell_at(shape, *key, cols.get(at))?;
                *key = f64::from_bits(cell.map_or(SKIPPED, |(row, col)| Entry::at(row, col, 0.0).key));
            }
            Ok(())
        });
        in_order(outcomes.collect())?;
        Ok(Self(keys))
    }

    #[inline]
    fn position(&self, at: usize) -> (usize, usize) {
        Entry { key: self.0[at].to_bits(), value: 0.0 }.position()
    }
}

/// A place among the entries for each row. Threads take bands of `height` rows.
struct Cursors<'a> {
    rows: &'a mut [usize],
    height: usize,
    keys: &'a Keys,
}

impl Cursors<'_> {
    /// Gives the number of entries in each band.
    fn move_to_ends(&mut self) -> Vec<usize> {
        self.rows.par_chunks_mut(self.height).enumerate().for_each(|(band, counts)| {
            for at in 0..self.keys.0.len() {
                if let Some(count) = counts.get_mut(self.keys.position(at).0.wrapping_sub(band * self.height)) {
                    *count += 1;
                }
            }
        });
        let lengths = self.rows.chunks(self.height).map(|counts| counts.iter().sum()).collect();
        (1..self.rows.len()).for_each(|row| self.rows[row] += self.rows[row - 1]);
        lengths
    }

    /// Takes the triples in `order`, and puts the `item` of each where `step` says from its row's cursor.
    fn place<T: Copy + Default + Send>(
        &mut self,
        lengths: &[usize],
        order: impl Fn(usize) -> usize + Sync,
        step: impl Fn(&mut usize) -> usize + Sync,
        item: impl Fn(usize) -> T + Sync,
    ) -> Vec<T> {
        let mut items = vec![T::default(); lengths.iter().sum()];
        let bands = self.rows.par_chunks_mut(self.height).zip(split_into(&mut items, lengths.iter().copied()));
        bands.enumerate().for_each(|(band, (cursors, items))| {
            let first: usize = lengths[..band].iter().sum();
            for at in (0..self.keys.0.len()).map(&order) {
                if let Some(cursor) = cursors.get_mut(self.keys.position(at).0.wrapping_sub(band * self.height)) {
                    items[step(cursor) - first] = item(at);
                }
            }
        });
        items
    }
}

/// Sorts each row by column, aggregates the values of each cell in their order, and drops the zeros.
fn merge(aggregate: Aggregate, offsets: &mut [usize], columns: &mut Vec<u32>, values: &mut Vec<f64>) {
    let rows = offsets.len() - 1;
    let height = rows.div_ceil(values.len().div_ceil(TASK_CELLS));
    let starts: Vec<usize> = (0..rows).step_by(height).chain([rows]).map(|row| offsets[row]).collect();
    let lengths = || starts.windows(2).map(|ends| ends[1] - ends[0]);
    let bands = (offsets[1..].par_chunks_mut(height), split_into(columns, lengths()), split_into(values, lengths()));
    bands.into_par_iter().zip(&starts).for_each_init(Vec::new, |row, ((ends, columns, values), first)| {
        let (mut read, mut kept) = (0, 0);
        for end in ends {
            row.clear();
            row.extend((read..*end - first).map(|at| Entry { key: columns[at].into(), value: values[at] }));
            entries::sort(row);
            for cell in row.chunk_by(|a, b| a.key == b.key) {
                let mut total = Running::starting_at(cell[0].value);
                cell[1..].iter().for_each(|entry| total.add(aggregate, entry.value));
                (columns[kept], values[kept]) = (cell[0].key as u32, total.result());
                kept += usize::from(values[kept] != 0.0);
            }
            (read, *end) = (*end - first, kept);
        }
    });
    let mut filled = 0;
    for (ends, &first) in offsets[1..].chunks_mut(height).zip(&starts) {
        let kept = ends[ends.len() - 1];
        if filled < first {
            columns.copy_within(first..first + kept, filled);
            values.copy_within(first..first + kept, filled);
        }
        ends.iter_mut().for_each(|end| *end += filled);
        filled += kept;
    }
    columns.truncate(filled);
    values.truncate(filled);
    columns.shrink_to_fit();
    values.shrink_to_fit();
}
