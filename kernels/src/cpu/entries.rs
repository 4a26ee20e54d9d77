//! Lists of keyed values: sorting them, and making blocks of those whose keys are positions.

use std::slice::IterMut;

use rayon::prelude::*;

use super::room;
use super::rows::split_into;
use crate::{Block, Csr, KernelError, Pattern, Shape};

/// Up to this many entries are sorted by one thread: with their copies, they are near the size of its cache.
const CHUNK: usize = 1 << 17;
/// Up to this many entries are sorted by comparing them.
const COMPARED_UP_TO: usize = 64;
const MAX_DIGIT_BITS: u32 = 10;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Entry {
    pub(super) key: u64,
    pub(super) value: f64,
}

impl Entry {
    /// An entry whose key sorts in row order.
    #[inline]
    pub(super) fn at(row: usize, col: usize, value: f64) -> Self {
        Self { key: (row as u64) << 32 | col as u64, value }
    }

    #[inline]
    pub(super) fn position(self) -> (usize, usize) {
        ((self.key >> 32) as usize, self.key as u32 as usize)
    }
}

/// The block, dense or sparse as suits it, of `count` entries at distinct positions in row order.
pub(super) fn into_block(
    shape: Shape,
    count: usize,
    entries: impl Iterator<Item = Entry>,
) -> Result<Block, KernelError> {
    if count == 0 {
        return Ok(Block::zero(shape));
    }
    if !Block::prefers_sparse(shape, count) {
        let mut cells = Block::allocate(shape)?;
        entries.for_each(|entry| {
            let (row, col) = entry.position();
            cells[row * shape.cols + col] = entry.value;
        });
        return Ok(Block::dense(shape, cells));
    }
    room::check_sparse(shape, count)?;
    let mut offsets = Vec::with_capacity(shape.rows + 1);
    let (mut columns, mut values) = (Vec::with_capacity(count), Vec::with_capacity(count));
    entries.filter(|entry| entry.value != 0.0).for_each(|entry| {
        let (row, col) = entry.position();
        offsets.resize(row + 1, columns.len());
        columns.push(col as u32);
        values.push(entry.value);
    });
    offsets.resize(shape.rows + 1, columns.len());
    Ok(Block::sparse(shape, Csr::new(Pattern::new(offsets, columns), values)))
}

/// Sorts by key, stably.
pub(super) fn sort(entries: &mut [Entry]) {
    if !entries.is_sorted_by_key(|entry| entry.key) {
        sort_with(entries, &mut Vec::new());
    }
}

/// `entry` of each number below `count`, sorted stably by key: a parallel radix sort from the most significant digit
/// in which the keys differ. Each entry is asked for several times, so that at most two lists exist at once.
pub(super) fn sorted(count: usize, entry: impl Fn(usize) -> Entry + Sync) -> Vec<Entry> {
    let (mut list, buckets) = distributed(count, entry);
    sort_buckets(&mut list, buckets);
    list
}

fn sort_buckets(list: &mut [Entry], lengths: Vec<usize>) {
    split_into(list, lengths.into_iter())
        .into_par_iter()
        .for_each_init(Vec::new, |scratch, bucket| sort_with(bucket, scratch));
}

/// The entries bucket by bucket, and the lengths of the buckets that are still to be sorted.
fn distributed(count: usize, entry: impl Fn(usize) -> Entry + Sync) -> (Vec<Entry>, Vec<usize>) {
    let length = count.div_ceil(2 * rayon::current_num_threads()).max(CHUNK);
    let parts =
        || (0..count).into_par_iter().step_by(length).map(|first| (first..count.min(first + length)).map(&entry));
    let is_sorted = (1..count).into_par_iter().with_min_len(CHUNK).all(|at| entry(at - 1).key <= entry(at).key);
    let digit = if is_sorted { None } else { Digit::new(count, parts().map(bounds).reduce(|| NO_BOUNDS, widest)) };
    let Some(digit) = digit else {
        return ((0..count).into_par_iter().with_min_len(CHUNK).map(&entry).collect(), Vec::new());
    };

    let counts: Vec<Vec<usize>> = parts().map(|part| digit.count(part)).collect();
    let of_bucket = |bucket: usize| counts.iter().map(move |counts| counts[bucket]);
    let mut list: Vec<Entry> = rayon::iter::repeat_n(Entry::default(), count).with_min_len(CHUNK).collect();
    let mut slots: Vec<Vec<IterMut<'_, Entry>>> = counts.iter().map(|_| Vec::new()).collect();
    for (index, room) in split_into(&mut list, (0..digit.buckets).flat_map(of_bucket)).into_iter().enumerate() {
        slots[index % counts.len()].push(room.iter_mut());
    }
    parts().zip(slots).for_each(|(part, mut slots)| {
        part.for_each(|entry| *slots[digit.of(entry)].next().expect("the entry was counted") = entry);
    });
    (list, (0..digit.buckets).map(|bucket| of_bucket(bucket).sum()).collect())
}

/// `scratch` is reused from one bucket to the next, so that it stays in the cache.
fn sort_with(entries: &mut [Entry], scratch: &mut Vec<Entry>) {
    if entries.len() <= COMPARED_UP_TO {
        return entries.sort_by_key(|entry| entry.key);
    }
    if entries.len() > CHUNK {
        let (list, buckets) = distributed(entries.len(), |at| entries[at]);
        entries.copy_from_slice(&list);
        drop(list);
        return sort_buckets(entries, buckets);
    }
    let Some(digit) = Digit::new(entries.len(), bounds(entries.iter().copied())) else { return };
    let offsets = digit.distribute(entries, scratch);
    entries.copy_from_slice(scratch);
    offsets.windows(2).for_each(|ends| sort_with(&mut entries[ends[0]..ends[1]], scratch));
}

/// The least and the greatest key.
type Bounds = (u64, u64);

const NO_BOUNDS: Bounds = (u64::MAX, 0);

fn widest(a: Bounds, b: Bounds) -> Bounds {
    (a.0.min(b.0), a.1.max(b.1))
}

fn bounds(entries: impl Iterator<Item = Entry>) -> Bounds {
    entries.map(|entry| (entry.key, entry.key)).fold(NO_BOUNDS, widest)
}

/// The leading bits of a key's distance from the least key.
struct Digit {
    least: u64,
    shift: u32,
    buckets: usize,
}

impl Digit {
    /// `None` if all `count` keys are equal.
    fn new(count: usize, (least, most): Bounds) -> Option<Self> {
        let bits = count.ilog2().saturating_sub(2).clamp(1, MAX_DIGIT_BITS);
        let shift = ((most - least).checked_ilog2()? + 1).saturating_sub(bits);
        Some(Self { least, shift, buckets: ((most - least) >> shift) as usize + 1 })
    }

    #[inline]
    fn of(&self, entry: Entry) -> usize {
        ((entry.key - self.least) >> self.shift) as usize
    }

    /// The entries of each bucket, and then a zero.
    fn count(&self, entries: impl Iterator<Item = Entry>) -> Vec<usize> {
        let mut counts = vec![0; self.buckets + 1];
        entries.for_each(|entry| counts[self.of(entry)] += 1);
        counts
    }

    /// Copies the entries bucket by bucket, and gives where each bucket starts, and then their count.
    fn distribute(&self, entries: &[Entry], copy: &mut Vec<Entry>) -> Vec<usize> {
        let mut offsets = self.count(entries.iter().copied());
        (0..self.buckets).for_each(|bucket| offsets[bucket + 1] += offsets[bucket]);
        copy.resize(entries.len(), Entry::default());
        for &entry in entries.iter().rev() {
            let end = &mut offsets[self.of(entry)];
            *end -= 1;
            copy[*end] = entry;
        }
        offsets
    }
}
