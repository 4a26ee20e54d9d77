//! Operands in the few forms that tiles are read from.

use std::sync::Arc;

use matloom_products::Strided;

use super::shared::SharedCells;
use crate::allocator::Float;
use crate::cpu::room;
use crate::pipeline::Step;
use crate::{Block, Csr, KernelError, Operand, Pipeline, Ramp, Shape, Storage, View, Window, cpu};

/// A matrix with fewer cells is likely to be in the cache already.
const UNCACHED_FROM_CELLS: usize = 1 << 17;

#[derive(Clone, Debug)]
pub(super) enum Input {
    Constant(f64, Shape),
    Dense(DenseView),
    Single(DenseView<f32>),
    Ramp(Ramp),
    Sparse(Csr, Shape),
}

#[derive(Clone, Debug)]
pub(super) enum Cells<T = f64> {
    Frozen(Arc<Vec<T>>),
    /// An output is overwriting them, behind the tiles that read them.
    InPlace(Arc<SharedCells<T>>),
}

#[derive(Clone, Debug)]
pub(super) struct DenseView<T = f64> {
    pub(super) cells: Cells<T>,
    pub(super) source: Shape,
    pub(super) window: Window,
    pub(super) transposed: bool,
}

impl Input {
    pub(super) fn new(operand: Operand<Block>) -> Result<Self, KernelError> {
        let shape = operand.shape();
        if shape.is_empty() {
            return Ok(Self::Constant(0.0, shape));
        }
        if shape == Shape::SCALAR {
            return Ok(Self::Constant(operand.as_ref().get(0, 0), shape));
        }
        let View { source, window, transposed } = match operand {
            Operand::Fill { value, .. } => return Ok(Self::Constant(value, shape)),
            Operand::Ramp(ramp) => return Ok(Self::Ramp(ramp)),
            Operand::View(view) => view,
        };
        let source_shape = source.shape();
        Ok(match source.into_storage() {
            Storage::Zero => Self::Constant(0.0, shape),
            Storage::Dense(cells) => {
                Self::Dense(DenseView { cells: Cells::Frozen(cells), source: source_shape, window, transposed })
            }
            Storage::Single(cells) => {
                Self::Single(DenseView { cells: Cells::Frozen(cells), source: source_shape, window, transposed })
            }
            Storage::Sparse(csr) => {
                let csr = if window.shape == source_shape { csr } else { csr.slice(window) };
                if !transposed {
                    return Ok(Self::Sparse(csr, shape));
                }
                room::check_sparse(shape, csr.values().len())?;
                Self::Sparse(csr.transposed(window.shape.cols), shape)
            }
        })
    }

    /// A dense copy of its own, of doubles in row order; transposed first if asked.
    pub(super) fn to_dense(&self, transpose: bool) -> Result<DenseView, KernelError> {
        let operand = match self.clone() {
            Self::Constant(value, shape) => Operand::Fill { value, shape },
            Self::Ramp(ramp) => Operand::Ramp(ramp),
            Self::Sparse(csr, shape) => Block::dense(shape, Block::sparse(shape, csr).to_dense()?).into(),
            Self::Dense(DenseView { cells: Cells::Frozen(cells), source, window, transposed }) => {
                Operand::View(View { source: Block::dense(source, cells), window, transposed })
            }
            Self::Single(DenseView { cells: Cells::Frozen(cells), source, window, transposed }) => {
                Operand::View(View { source: Block::single(source, cells), window, transposed })
            }
            Self::Dense(_) | Self::Single(_) => {
                unreachable!("side inputs are copied before their source is given to an output")
            }
        };
        let operand = if transpose { operand.transpose() } else { operand };
        let shape = operand.shape();
        let cells = match operand {
            Operand::Fill { value, .. } => {
                let mut cells = Block::allocate(shape)?;
                cells.fill(value);
                Arc::new(cells)
            }
            operand => cpu::materialize(operand)?.to_dense()?,
        };
        Ok(DenseView { cells: Cells::Frozen(cells), source: shape, window: Window::whole(shape), transposed: false })
    }
}

impl<T: Float> DenseView<T> {
    /// The cells of `part`, which counts from the corner of the view after any transposing.
    #[inline]
    #[allow(unsafe_code, reason = "reads cells that an output is overwriting elsewhere")]
    pub(super) fn part(&self, part: Window) -> Strided<'_, T> {
        let Window { row, col, shape } = self.window.part(if self.transposed { part.transposed() } else { part });
        let start = row * self.source.cols + col;
        let range =
            if shape.is_empty() { 0..0 } else { start..start + (shape.rows - 1) * self.source.cols + shape.cols };
        let cells = match &self.cells {
            Cells::Frozen(cells) => &cells[range],
            // SAFETY: an output writes a row only after every tile that reads it is done: see `store`.
            Cells::InPlace(cells) => unsafe { cells.read(range) },
        };
        let view = Strided::new(cells, shape.rows, shape.cols, self.source.cols);
        if self.transposed { view.transposed() } else { view }
    }

    #[inline]
    pub(super) fn whole(&self) -> Strided<'_, T> {
        let shape = self.window.shape;
        self.part(Window::whole(if self.transposed { shape.transposed() } else { shape }))
    }

    /// Whether the cells of each row are adjacent.
    pub(super) fn has_rows(&self) -> bool {
        !self.transposed || self.window.shape.rows == 1
    }

    /// Whether the cells are likely to come from memory, in an order that can be fetched ahead.
    pub(super) fn is_worth_streaming(&self) -> bool {
        self.source.cells() >= UNCACHED_FROM_CELLS && self.has_rows()
    }

    /// Whether the view has short rows that lie apart in a large matrix, where the processor cannot foresee the next.
    pub(super) fn is_narrow_window(&self) -> bool {
        let Shape { rows, cols } = self.window.shape;
        let is_narrow = rows > 1 && (8..=512).contains(&cols) && cols < self.source.cols;
        is_narrow && self.is_worth_streaming()
    }

    /// Whether any band of rows is one run of cells.
    pub(super) fn is_flat(&self) -> bool {
        let Shape { rows, cols } = self.window.shape;
        if self.transposed { rows == 1 || self.source.cols == 1 } else { rows == 1 || cols == self.source.cols }
    }
}

/// Makes dense the sparse rows and columns that may be repeated: a pattern describes only a step of its own shape.
pub(super) fn densify_repeated(pipeline: &Pipeline, inputs: &mut [Input], rows: usize) -> Result<(), KernelError> {
    for step in &pipeline.steps {
        if let Step::Load(operand) = *step
            && matches!(inputs[operand], Input::Sparse(_, shape) if shape.rows != rows || shape.cols == 1)
        {
            inputs[operand] = Input::Dense(inputs[operand].to_dense(false)?);
        }
    }
    Ok(())
}
