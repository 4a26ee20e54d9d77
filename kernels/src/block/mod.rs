//! A block: a whole small matrix, or one piece of a large one.
//!
//! Cloning shares the cells. Whoever holds the only copy may update them in place.

pub(crate) mod bands;
mod csr;
pub(crate) mod single;

use std::sync::Arc;

pub use csr::{Csr, CsrBuilder, Pattern};

use crate::{KernelError, Shape};

#[derive(Clone, Debug)]
pub enum Storage {
    /// Every cell is zero.
    Zero,
    /// Row by row.
    Dense(Arc<Vec<f64>>),
    /// As `Dense`, in single precision.
    Single(Arc<Vec<f32>>),
    Sparse(Csr),
}

#[derive(Clone, Debug)]
pub struct Block {
    shape: Shape,
    storage: Storage,
}

impl Block {
    /// Above this share of non-zeros, dense kernels are faster than sparse ones.
    const SPARSE_UP_TO: f64 = 0.25;
    /// Below this many cells, the bookkeeping of sparse storage costs more than it saves.
    const SPARSE_FROM_CELLS: usize = 256;

    pub fn zero(shape: Shape) -> Self {
        Self { shape, storage: Storage::Zero }
    }

    pub fn scalar(value: f64) -> Self {
        Self::dense(Shape::SCALAR, vec![value])
    }

    pub fn dense(shape: Shape, cells: impl Into<Arc<Vec<f64>>>) -> Self {
        let cells = cells.into();
        assert_eq!(cells.len(), shape.cells(), "a dense block stores every cell");
        Self { shape, storage: Storage::Dense(cells) }
    }

    pub fn column(cells: Vec<f64>) -> Self {
        Self::dense(Shape::new(cells.len(), 1), cells)
    }

    /// A block that keeps `csr` whatever its density. See [`Block::compacted`].
    pub fn sparse(shape: Shape, csr: Csr) -> Self {
        assert_eq!(csr.pattern().rows(), shape.rows, "a sparse block has an offset for every row");
        Self { shape, storage: Storage::Sparse(csr) }
    }

    /// Zeroed cells for a dense block, or an error if the machine cannot hold them.
    pub fn allocate(shape: Shape) -> Result<Vec<f64>, KernelError> {
        crate::allocator::zeroed(shape.cells()).ok_or(KernelError::OutOfMemory { shape })
    }

    /// Whether a matrix with this many non-zeros is better stored sparse. A column never is.
    pub fn prefers_sparse(shape: Shape, nonzeros: usize) -> bool {
        shape.cols > 1
            && shape.cells() >= Self::SPARSE_FROM_CELLS
            && nonzeros as f64 <= shape.cells() as f64 * Self::SPARSE_UP_TO
    }

    /// Whether left-indexing turns a sparse block dense, so that further writes happen in place. One that is all zero
    /// and takes dense values is being filled, and may be larger.
    pub fn update_makes_dense(shape: Shape, is_being_filled: bool) -> bool {
        shape.cells() <= if is_being_filled { 1 << 28 } else { 1 << 25 }
    }

    /// Whether a sparse operand of an update shows that its all-zero target is not being filled. An empty one is a piece
    /// of a sparse matrix, unless it is the target itself.
    pub(crate) fn keeps_target_sparse(operand: Shape, entries: usize, target: Shape) -> bool {
        entries > 0 || operand != target
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn into_storage(self) -> Storage {
        self.storage
    }

    pub fn is_dense(&self) -> bool {
        matches!(self.storage, Storage::Dense(_) | Storage::Single(_))
    }

    /// The cells that take up memory: an upper bound on the non-zeros.
    pub fn stored_cells(&self) -> usize {
        match &self.storage {
            Storage::Zero => 0,
            Storage::Dense(cells) => cells.len(),
            Storage::Single(cells) => cells.len(),
            Storage::Sparse(csr) => csr.values().len(),
        }
    }

    pub fn count_nonzeros(&self) -> usize {
        let values = match &self.storage {
            Storage::Zero => &[],
            Storage::Dense(cells) => cells.as_slice(),
            Storage::Single(cells) => return cells.iter().filter(|&&value| value != 0.0).count(),
            Storage::Sparse(csr) => csr.values(),
        };
        values.iter().filter(|&&value| value != 0.0).count()
    }

    pub fn bytes(&self) -> usize {
        match &self.storage {
            Storage::Sparse(csr) => 12 * csr.values().len() + 8 * (self.shape.rows + 1),
            _ => self.precision().cell_bytes() * self.stored_cells(),
        }
    }

    #[inline]
    pub fn get(&self, row: usize, col: usize) -> f64 {
        debug_assert!(row < self.shape.rows && col < self.shape.cols);
        match &self.storage {
            Storage::Zero => 0.0,
            Storage::Dense(cells) => cells[row * self.shape.cols + col],
            Storage::Single(cells) => cells[row * self.shape.cols + col].into(),
            Storage::Sparse(csr) => csr.get(row, col),
        }
    }

    /// The cells, if they are dense doubles and no other block shares them.
    #[inline]
    pub fn unshared_cells(&mut self) -> Option<&mut [f64]> {
        match &mut self.storage {
            Storage::Dense(cells) => Arc::get_mut(cells).map(Vec::as_mut_slice),
            _ => None,
        }
    }

    /// Every cell, row by row; shared with this block if it has them as doubles.
    pub fn to_dense(&self) -> Result<Arc<Vec<f64>>, KernelError> {
        match &self.storage {
            Storage::Dense(cells) => Ok(Arc::clone(cells)),
            Storage::Single(cells) => single::widened(cells, self.shape).map(Arc::new),
            Storage::Zero => Self::allocate(self.shape).map(Arc::new),
            Storage::Sparse(csr) => {
                let mut cells = Self::allocate(self.shape)?;
                csr.scatter_into(&mut cells, self.shape.cols);
                Ok(Arc::new(cells))
            }
        }
    }

    /// The non-zeros; shared with this block if it is sparse.
    pub fn to_csr(&self) -> Csr {
        match &self.storage {
            Storage::Sparse(csr) => csr.clone(),
            Storage::Zero => Csr::empty(self.shape.rows),
            Storage::Dense(cells) => Csr::from_dense(cells, self.shape),
            Storage::Single(cells) => Csr::from_dense(cells, self.shape),
        }
    }

    /// The same cells in the storage that suits their density. Counting takes a pass over a dense block.
    pub fn compacted(self) -> Result<Block, KernelError> {
        let nonzeros = if self.is_dense() { self.count_nonzeros() } else { self.stored_cells() };
        if !Self::prefers_sparse(self.shape, nonzeros) {
            return Ok(if self.is_dense() { self } else { Self::dense(self.shape, self.to_dense()?) });
        }
        Ok(if nonzeros == 0 { Self::zero(self.shape) } else { Self::sparse(self.shape, self.to_csr()) })
    }
}
