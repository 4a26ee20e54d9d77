//! Compressed sparse rows on the device, laid out as on the host.
//!
//! These kernels are our own rather than cuSPARSE's: offsets have 64 bits beside columns of 32, nothing limits the
//! size of a product, and a transposed operand gives the same bits on every run.

mod entries;
mod scatter;

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};

pub(super) use entries::{EntryList, Terms, running_total};
pub(super) use scatter::scatter;

use super::counters::Family;
use super::gpu::{Argument, Encoder, Gpu, WriteTo};
use super::matrix::{Dense, Target, Value};
use super::memory::{Array, Memory};
use super::source::Source;
use super::{Outcome, reduce, sort};
use crate::{Block, Csr, KernelError, Pattern, Shape, Window};

/// Up to this many offsets are copied to the host at the first slice, so that later ones need not wait for the GPU.
const MOST_FETCHED_OFFSETS: usize = 1 << 17;

#[derive(Clone, Debug)]
pub(super) struct Sparse {
    positions: Arc<Positions>,
    values: Array<f64>,
}

#[derive(Debug)]
pub(super) struct Positions {
    shape: Shape,
    offsets: Array<usize>,
    columns: Array<u32>,
    on_host: OnceLock<Arc<Pattern>>,
    /// The positions of the transpose, and for each of its entries the entry here. A loop sorts them only once.
    transposed: OnceLock<(Arc<Positions>, Array<usize>)>,
}

impl Positions {
    fn new(shape: Shape, offsets: Array<usize>, columns: Array<u32>) -> Self {
        Self { shape, offsets, columns, on_host: OnceLock::new(), transposed: OnceLock::new() }
    }

    /// From the ascending keys of the entries, where each row has `keys_per_row` of them to choose from.
    fn from_keys(
        gpu: &mut Gpu,
        shape: Shape,
        keys: &Array<usize>,
        keys_per_row: usize,
        columns: Array<u32>,
    ) -> Outcome<Self> {
        let offsets = Array::unwritten(shape.rows + 1);
        launch(
            gpu,
            c"find_offsets",
            offsets.len(),
            &[keys, &keys.len(), &shape.rows, &keys_per_row, &WriteTo(&offsets, 0)],
        )?;
        Ok(Self::new(shape, offsets, columns))
    }

    /// The first entry in the window's rows, and how many they hold.
    fn entries_beside(&self, gpu: &mut Gpu, window: Window) -> Outcome<(usize, usize)> {
        if self.on_host.get().is_none() && self.offsets.len() <= MOST_FETCHED_OFFSETS {
            gpu.memory.fetch(&self.offsets)?;
        }
        let first = gpu.memory.fetch_one(&self.offsets, window.row)?;
        Ok((first, gpu.memory.fetch_one(&self.offsets, window.rows().end)? - first))
    }

    fn transpose(&self, gpu: &mut Gpu) -> Outcome<&(Arc<Positions>, Array<usize>)> {
        if let Some(transposed) = self.transposed.get() {
            return Ok(transposed);
        }
        let count = self.columns.len();
        let (keys, entries) = (Array::unwritten(count), Array::<usize>::unwritten(count));
        launch(gpu, c"list_columns", count, &[self, &count, &WriteTo(&keys, 0), &WriteTo(&entries, 0)])?;
        let (keys, entries) = sort::by_key(gpu, keys, entries, self.shape.cols)?;
        let rows = Array::unwritten(count);
        launch(gpu, c"find_rows", count, &[self, &entries, &count, &WriteTo(&rows, 0)])?;
        let positions = Self::from_keys(gpu, self.shape.transposed(), &keys, 1, rows)?;
        Ok(self.transposed.get_or_init(|| (Arc::new(positions), entries)))
    }
}

fn launch(gpu: &mut Gpu, name: &CStr, threads: usize, arguments: &[&dyn Argument]) -> Outcome<()> {
    gpu.launch(Family::SparseLayout, (&Source::Entries, name), threads, arguments)
}

impl Sparse {
    pub(super) fn empty(shape: Shape) -> Self {
        let positions = Positions::new(shape, Array::zeros(shape.rows + 1), Array::unwritten(0));
        Self { positions: Arc::new(positions), values: Array::unwritten(0) }
    }

    pub(super) fn from_csr(shape: Shape, csr: &Csr) -> Self {
        let pattern = csr.pattern();
        let (offsets, columns) = (Array::part_of(pattern, Pattern::offsets), Array::part_of(pattern, Pattern::columns));
        let positions = Positions { on_host: Arc::clone(pattern).into(), ..Positions::new(shape, offsets, columns) };
        Self { positions: Arc::new(positions), values: Array::from_host(Arc::clone(csr.shared_values())) }
    }

    pub(super) fn to_block(&self, memory: &mut Memory) -> Result<Block, KernelError> {
        let Positions { shape, offsets, columns, on_host, .. } = &*self.positions;
        if self.entries() == 0 {
            return Ok(Block::zero(*shape));
        }
        let pattern = match on_host.get() {
            Some(pattern) => pattern,
            None => {
                let pattern =
                    Pattern::checked(*shape, memory.fetch(offsets)?.to_vec(), memory.fetch(columns)?.to_vec())?;
                on_host.get_or_init(|| Arc::new(pattern))
            }
        };
        Ok(Block::sparse(*shape, Csr::new(Arc::clone(pattern), memory.fetch(&self.values)?)))
    }

    pub(super) fn shape(&self) -> Shape {
        self.positions.shape
    }

    pub(super) fn entries(&self) -> usize {
        self.values.len()
    }

    pub(super) fn entries_per_row(&self) -> usize {
        self.entries() / self.shape().rows.max(1)
    }

    pub(super) fn bytes(&self) -> usize {
        self.positions.offsets.bytes() + self.positions.columns.bytes() + self.values.bytes()
    }

    pub(super) fn positions(&self) -> &Positions {
        &self.positions
    }

    pub(super) fn values(&self) -> &Array<f64> {
        &self.values
    }

    pub(super) fn with_values(&self, values: Array<f64>) -> Self {
        Self { positions: Arc::clone(&self.positions), values }
    }

    /// Whether both are known to have their entries in the same cells.
    pub(super) fn lines_up_with(&self, other: &Sparse) -> bool {
        let on_host = self.positions.on_host.get().zip(other.positions.on_host.get());
        let same_on_host = self.shape() == other.shape() && on_host.is_some_and(|(a, b)| Arc::ptr_eq(a, b));
        same_on_host || Arc::ptr_eq(&self.positions, &other.positions)
    }

    pub(super) fn transpose(&self, gpu: &mut Gpu) -> Outcome<Self> {
        let count = self.entries();
        if count == 0 {
            return Ok(Self::empty(self.shape().transposed()));
        }
        let ((positions, entries), values) = (self.positions.transpose(gpu)?, Array::unwritten(count));
        launch(gpu, c"reorder", count, &[&self.values, entries, &count, &WriteTo(&values, 0)])?;
        Ok(Self { positions: Arc::clone(positions), values })
    }

    pub(super) fn slice(&self, gpu: &mut Gpu, window: Window) -> Outcome<Self> {
        if window == Window::whole(self.shape()) {
            return Ok(self.clone());
        }
        if window.shape.cols < self.shape().cols {
            return EntryList::of_window(gpu, self, window)?.into_sparse(gpu);
        }
        let (rows, (_, count)) = (window.shape.rows, self.positions.entries_beside(gpu, window)?);
        let (offsets, columns, values) = (Array::unwritten(rows + 1), Array::unwritten(count), Array::unwritten(count));
        let arguments: [&dyn Argument; _] =
            [self, &window.row, &rows, &count, &WriteTo(&offsets, 0), &WriteTo(&columns, 0), &WriteTo(&values, 0)];
        launch(gpu, c"copy_rows", count.max(rows + 1), &arguments)?;
        Ok(Self { positions: Arc::new(Positions::new(window.shape, offsets, columns)), values })
    }

    /// As on the CPU, the positions are kept unless most of the values are zero.
    pub(super) fn pruned(self, gpu: &mut Gpu) -> Outcome<Self> {
        let values = Value::Dense(Dense::packed(self.values.clone(), Shape::new(self.entries(), 1)));
        if self.entries() == 0 || 2 * reduce::count_zeros(gpu, &values)? <= self.entries() {
            return Ok(self);
        }
        EntryList::of_parts(gpu, self.shape(), &[(Value::Sparse(self), (0, 0))], Window::default())?.into_sparse(gpu)
    }

    pub(super) fn to_dense(&self, gpu: &mut Gpu) -> Outcome<Dense> {
        let (count, out) = (self.entries(), Dense::zeros(self.shape()));
        gpu.launch(Family::Conversion, (&Source::Entries, c"spread"), count, &[self, &count, &Target(&out)])?;
        Ok(out)
    }
}

impl Argument for Positions {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        encoder.all(&[&self.offsets, &self.columns, &self.shape])
    }
}

impl Argument for Sparse {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        encoder.all(&[self.positions(), &self.values])
    }
}
