//! Sizes of results, estimated without their cells.
//!
//! Invariant: an estimate never depends on what a worker has reported so far, so a rerun makes the same choices.

use matloom_kernels::pipeline::{Output, Step};
use matloom_kernels::{BinaryOp, Block, Kernel, Operand, Pipeline, Precision, Shape};

use super::cluster::{result_shapes, update_targets};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub shape: Shape,
    /// The share of the cells that may be other than zero.
    pub density: f64,
    /// Of the cells, if they are dense.
    pub precision: Precision,
}

impl Estimate {
    pub fn holding(shape: Shape, stored_cells: f64) -> Self {
        Self::new(shape, if shape.is_empty() { 1.0 } else { (stored_cells / area(shape)).min(1.0) })
    }

    pub fn new(shape: Shape, density: f64) -> Self {
        Self { shape, density, precision: Precision::Double }
    }

    pub fn stored_in(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The size of each result of a task, from the sizes of its operands' whole sources.
    pub fn of_results(kernel: &Kernel, operands: &[Operand<Self>]) -> Vec<Self> {
        results(kernel, operands)
    }

    pub fn of_block(block: &Block) -> Self {
        Self::holding(block.shape(), block.stored_cells() as f64).stored_in(block.precision())
    }

    pub(super) fn of<S>(operand: &Operand<S>, size: impl FnOnce(&S) -> Self) -> Self {
        match operand {
            Operand::View(view) => size(&view.source).part(view.shape()),
            Operand::Fill { value: 0.0, shape } => Self::new(*shape, 0.0),
            Operand::Fill { .. } | Operand::Ramp(_) => Self::new(operand.shape(), 1.0),
        }
    }

    pub(super) fn part(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    pub(super) fn stored_cells(self) -> f64 {
        self.density * area(self.shape)
    }

    /// The stored cells, if the matrix is likely to be kept sparse.
    pub fn sparse_cells(self) -> Option<usize> {
        let stored = self.stored_cells().ceil() as usize;
        (stored == 0 || Block::prefers_sparse(self.shape, stored)).then_some(stored)
    }

    pub fn bytes(self) -> f64 {
        match self.sparse_cells() {
            Some(0) => 0.0,
            Some(stored) => 12.0 * stored as f64 + 8.0 * self.shape.rows as f64,
            None => self.precision.cell_bytes() as f64 * area(self.shape),
        }
    }
}

pub(crate) fn area(shape: Shape) -> f64 {
    shape.rows as f64 * shape.cols as f64
}

/// An operand with the size of its whole source in place of the source.
pub(crate) type Described = Operand<Estimate>;

pub(crate) fn viewed(operand: &Described) -> Estimate {
    Estimate::of(operand, |source| *source)
}

/// The size of each result. That of an update is its whole target's.
pub(crate) fn results(kernel: &Kernel, operands: &[Described]) -> Vec<Estimate> {
    let shapes = result_shapes(kernel, operands, |source| source.shape);
    let size = |operand: usize| viewed(&operands[operand]);
    let stored = |source: &Estimate| (source.density > 0.0).then_some(source.precision);
    let density = match kernel {
        Kernel::Pipeline(pipeline) => {
            let steps = steps(pipeline, operands);
            let outputs = pipeline.outputs.iter().zip(shapes);
            let mut sizes: Vec<_> = outputs
                .map(|(&output, shape)| Estimate {
                    shape,
                    density: output_density(output, &steps),
                    precision: pipeline.precision_of(output, operands, stored),
                })
                .collect();
            for (output, target) in update_targets(kernel) {
                let (Estimate { shape, density, precision }, replaced) = (sizes[output], size(target));
                let added = density * area(replaced.shape) - replaced.stored_cells();
                sizes[output] = updated(replaced.part(shape), added, operands).stored_in(precision);
            }
            return sizes;
        }
        Kernel::Product => product_density(size(0).density, size(1).density, size(0).shape.cols),
        Kernel::Assemble { .. } | Kernel::Diagonal => {
            let stored = operands.iter().map(|operand| viewed(operand).stored_cells()).sum();
            Estimate::holding(shapes[0], stored).density
        }
        Kernel::Scatter { shape, .. } => Estimate::holding(*shape, size(2).stored_cells()).density,
        Kernel::Reshape(_) | Kernel::GatherRows => size(0).density,
        Kernel::Random(random) => random.sparsity,
        _ => 1.0,
    };
    let precision = match kernel {
        Kernel::Product | Kernel::Assemble { .. } => Precision::of_parts(operands, stored),
        Kernel::Reshape(_) | Kernel::GatherRows => size(0).precision,
        Kernel::Random(random) => random.precision,
        _ => Precision::Double,
    };
    shapes.into_iter().map(|shape| Estimate { shape, density, precision }).collect()
}

/// The size of a block once a pipeline over `operands` has given it `added` more cells that are not zero.
pub(super) fn updated(old: Estimate, added: f64, operands: &[Described]) -> Estimate {
    let is_sparse = |source: &Estimate| source.sparse_cells().is_some_and(|cells| cells > 0);
    let is_being_filled = old.density == 0.0 && !operands.iter().filter_map(Operand::source).any(is_sparse);
    let is_dense = Block::update_makes_dense(old.shape, is_being_filled);
    Estimate::holding(old.shape, if is_dense { area(old.shape) } else { old.stored_cells() + added })
        .stored_in(old.precision)
}

/// The size of each step of a pipeline.
pub(super) fn steps(pipeline: &Pipeline, operands: &[Described]) -> Vec<Estimate> {
    let shapes = pipeline.step_shapes(&operands.iter().map(Operand::shape).collect::<Vec<_>>());
    let constant = |step: usize| match pipeline.steps[step] {
        Step::Load(operand) => match operands[operand] {
            Operand::Fill { value, .. } => Some(value),
            _ => None,
        },
        _ => None,
    };
    let mut sizes: Vec<Estimate> = Vec::with_capacity(shapes.len());
    for (&step, shape) in pipeline.steps.iter().zip(shapes) {
        let density = match step {
            Step::Load(operand) => viewed(&operands[operand]).density,
            Step::Unary(op, x) if op.apply(0.0) == 0.0 => sizes[x].density,
            Step::Binary(BinaryOp::Multiply | BinaryOp::And, x, y) => sizes[x].density.min(sizes[y].density),
            Step::Binary(BinaryOp::Divide, x, _) => sizes[x].density,
            Step::Binary(op, x, y) if op.apply(constant(x).unwrap_or(0.0), constant(y).unwrap_or(0.0)) == 0.0 => {
                [x, y].into_iter().filter(|&side| constant(side).is_none()).map(|side| sizes[side].density).sum()
            }
            Step::Select { test, yes, no } => sizes[test].density.min(sizes[yes].density) + sizes[no].density,
            Step::Product { left, right } => {
                product_density(sizes[left].density, viewed(&operands[right]).density, sizes[left].shape.cols)
            }
            Step::Unary(..) | Step::Binary(..) | Step::RowAggregate(..) => 1.0,
        };
        sizes.push(Estimate::new(shape, density.min(1.0)));
    }
    sizes
}

fn output_density(output: Output, steps: &[Estimate]) -> f64 {
    match output {
        Output::Cells(x) | Output::Update { value: x, .. } => steps[x].density,
        Output::CrossProduct { left, right } => {
            product_density(steps[left].density, steps[right].density, steps[left].shape.rows)
        }
        Output::Total(..) | Output::Columns(..) => 1.0,
    }
}

/// Takes the non-zeros to be scattered independently.
fn product_density(left: f64, right: f64, inner: usize) -> f64 {
    if inner == 0 { 0.0 } else { -(inner as f64 * (-left * right).ln_1p()).exp_m1() }
}
