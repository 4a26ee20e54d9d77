//! Chooses which pending matrices to compute and store, and turns them into a DAG and its arguments.

use std::rc::Rc;
use std::sync::Arc;

use matloom_dml::Span;
use matloom_kernels::{Operand, Shape, Storage, View, Window};
use smallvec::{SmallVec, smallvec};

use super::Matrix;
use crate::Stored;
use crate::plan::Arguments;
use crate::plan::dag::{Corner, Dag, Inputs, Kind, Node, NodeId, Op};

/// A held matrix up to this size is computed along with whatever is needed: `sum(X)` and `max(X)` then share a pass.
const SMALL_CELLS: usize = 1 << 14;
/// A held matrix from this size is stored only when it has to be. It may be needed only where a sparse one has entries.
const HUGE_CELLS: usize = 1 << 28;

#[derive(Clone, Copy)]
pub(super) enum Demand<'a> {
    /// Every matrix that is held.
    All,
    These(&'a [&'a Matrix]),
}

pub(super) struct Extraction {
    pub(super) dag: Dag,
    pub(super) arguments: Arguments,
    /// The matrix of each of the DAG's outputs.
    pub(super) outputs: SmallVec<[Matrix; 4]>,
}

#[derive(Clone, Copy, Default)]
struct Status {
    /// Uses by other pending matrices.
    inner_uses: usize,
    is_demanded: bool,
    is_needed: bool,
    /// Whether a matrix that stays pending reads it.
    is_read_later: bool,
    is_stored: bool,
}

/// `pending` holds one handle of each pending matrix, in the order that they were recorded.
pub(super) fn extract(pending: &[Matrix], demand: Demand<'_>) -> Extraction {
    let statuses = choose(pending, demand);
    let mut extractor = Extractor::default();
    extractor.dag.nodes.reserve(2 * pending.len() + 2);
    let (mut ids, mut outputs): (SmallVec<[_; 16]>, _) = (smallvec![0; pending.len()], SmallVec::new());
    for (position, matrix) in pending.iter().enumerate().filter(|&(position, _)| statuses[position].is_needed) {
        let Some(operation) = matrix.operation() else { continue };
        let input = |input: &Matrix| match input.operand() {
            Some(operand) => extractor.argument(&operand),
            None => ids[input.0.position.get()],
        };
        let inputs = operation.inputs.iter().map(input).collect();
        let op = match operation.op {
            Op::Slice(_) => Op::Slice(extractor.corner(operation.corner)),
            Op::Assign(_) => Op::Assign(extractor.corner(operation.corner)),
            op => op,
        };
        ids[position] = extractor.push(op, inputs, matrix.shape(), operation.site);
        if statuses[position].is_stored {
            extractor.dag.outputs.push(ids[position]);
            outputs.push(matrix.clone());
        }
    }
    Extraction { dag: extractor.dag, arguments: extractor.arguments, outputs }
}

fn choose(pending: &[Matrix], demand: Demand<'_>) -> SmallVec<[Status; 16]> {
    let mut statuses: SmallVec<[Status; 16]> = smallvec![Status::default(); pending.len()];
    for (position, matrix) in pending.iter().enumerate() {
        matrix.0.position.set(position);
        for_each_pending_input(matrix, |input| statuses[input].inner_uses += 1);
    }
    if let Demand::These(matrices) = demand {
        let demanded = matrices.iter().filter(|matrix| matrix.operation().is_some());
        demanded.for_each(|matrix| statuses[matrix.0.position.get()].is_demanded = true);
    }
    for (position, matrix) in pending.iter().enumerate().rev() {
        let (status, cells) = (&mut statuses[position], matrix.shape().cells());
        let is_held = Rc::strong_count(&matrix.0) > 1 + status.inner_uses;
        let is_wanted = status.is_demanded || (is_held && (matches!(demand, Demand::All) || cells <= SMALL_CELLS));
        let outlives_this_run = is_held || status.is_read_later;
        status.is_needed |= is_wanted;
        status.is_stored = is_wanted || (status.is_needed && outlives_this_run && cells < HUGE_CELLS);
        let (is_needed, stays_pending) = (status.is_needed, outlives_this_run && !status.is_stored);
        for_each_pending_input(matrix, |input| {
            statuses[input].is_needed |= is_needed;
            statuses[input].is_read_later |= stays_pending;
        });
    }
    statuses
}

fn for_each_pending_input(matrix: &Matrix, mut visit: impl FnMut(usize)) {
    if let Some(operation) = matrix.operation() {
        operation
            .inputs
            .iter()
            .filter(|input| input.operation().is_some())
            .for_each(|input| visit(input.0.position.get()));
    }
}

/// Tells arguments apart, so that two handles of the same cells are one node.
#[derive(PartialEq, Eq)]
enum Identity {
    View { source: (usize, usize), shape: Shape, window: Window },
    Fill(u64, Shape),
    Ramp([u64; 2], [usize; 3], Shape),
}

#[derive(Default)]
struct Extractor {
    dag: Dag,
    arguments: Arguments,
    /// Most runs have a few arguments, and none has more than some hundreds.
    known: Vec<(Identity, NodeId)>,
}

impl Extractor {
    fn push(&mut self, op: Op, inputs: Inputs, shape: Shape, site: Span) -> NodeId {
        self.dag.nodes.push(Node { op, inputs, shape, site });
        self.dag.nodes.len() - 1
    }

    fn corner(&mut self, (row, col): (usize, usize)) -> Corner {
        let offsets = &mut self.arguments.offsets;
        let mut position = |offset: usize| {
            let position = offsets.iter().position(|&known| known == offset).unwrap_or(offsets.len());
            offsets.resize(offsets.len().max(position + 1), offset);
            Some(position as u32)
        };
        Corner { row: position(row), col: position(col) }
    }

    /// A transposed view becomes a transpose node, so that the planner sees `X` in `t(X) %*% X`.
    fn argument(&mut self, operand: &Operand<Stored>) -> NodeId {
        let is_transposed = matches!(operand, Operand::View(View { transposed: true, .. }));
        let (identity, kind) = describe(operand);
        let id = self.known.iter().find(|(known, _)| *known == identity).map(|&(_, id)| id);
        let id = id.unwrap_or_else(|| {
            let plain = if is_transposed { operand.clone().transpose() } else { operand.clone() };
            let op = Op::Argument(self.arguments.operands.len() as u32, kind);
            let id = self.push(op, Inputs::new(), plain.shape(), Span::default());
            self.arguments.operands.push(plain);
            self.known.push((identity, id));
            id
        });
        if is_transposed {
            self.push(Op::Transpose, [id].as_slice().into(), operand.shape(), Span::default())
        } else {
            id
        }
    }
}

fn describe(operand: &Operand<Stored>) -> (Identity, Kind) {
    match operand {
        &Operand::Fill { value, shape } => (
            Identity::Fill(value.to_bits(), shape),
            Kind::Fill { sign: if value == 0.0 { 0 } else { 1f64.copysign(value) as i8 } },
        ),
        Operand::Ramp(ramp) => {
            let (values, strides) =
                ([ramp.start, ramp.step].map(f64::to_bits), [ramp.first, ramp.row_stride, ramp.col_stride]);
            (Identity::Ramp(values, strides, ramp.shape), Kind::Ramp { can_reshape: ramp.uniform_stride().is_some() })
        }
        Operand::View(View { source, window, .. }) => {
            let (shape, whole) = (source.shape(), window.shape == source.shape());
            let kind = source.sparse_cells().map_or(Kind::Dense { whole }, |stored| {
                // Even steps, so that a matrix whose density drifts is seldom planned again.
                Kind::Sparse { whole, sparsity: (shape.cells() / stored.max(1)).max(4).ilog2() as u8 & !1 }
            });
            (Identity::View { source: address(source), shape, window: *window }, kind)
        }
    }
}

/// Equal for two handles of the same stored cells.
pub(super) fn address(source: &Stored) -> (usize, usize) {
    match source {
        Stored::Remote(matrix) => (Arc::as_ptr(matrix).addr(), 0),
        Stored::Local(block) => match block.storage() {
            Storage::Zero => (0, 0),
            Storage::Dense(cells) => (Arc::as_ptr(cells).addr(), 0),
            Storage::Single(cells) => (Arc::as_ptr(cells).addr(), 0),
            Storage::Sparse(csr) => (Arc::as_ptr(csr.shared_values()).addr(), Arc::as_ptr(csr.pattern()).addr()),
        },
    }
}
