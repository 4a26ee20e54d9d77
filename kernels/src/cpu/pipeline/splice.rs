//! Left-indexing of a large sparse matrix, which is rebuilt around the new cells.

use crate::cpu::room;
use crate::pipeline::{OperandId, Output, StepId};
use crate::{Block, Csr, KernelError, Operand, Pipeline, Storage, View};

#[derive(Clone, Copy)]
pub(super) struct SparseUpdate {
    output: usize,
    value: StepId,
    target: OperandId,
}

pub(super) fn find_sparse_update(pipeline: &Pipeline, operands: &[Operand<Block>]) -> Option<SparseUpdate> {
    pipeline.outputs.iter().enumerate().find_map(|(output, &kind)| {
        let Output::Update { value, target } = kind else { return None };
        let block = operands[target].source()?;
        let is_sparse = |input: &Block| {
            !input.is_dense() && Block::keeps_target_sparse(input.shape(), input.stored_cells(), block.shape())
        };
        let has_sparse_input = || operands.iter().filter_map(Operand::source).any(is_sparse);
        let is_being_filled = || matches!(block.storage(), Storage::Zero) && !has_sparse_input();
        let stays_sparse = !block.is_dense() && !Block::update_makes_dense(block.shape(), is_being_filled());
        stays_sparse.then_some(SparseUpdate { output, value, target })
    })
}

pub(super) fn run(
    pipeline: &Pipeline,
    mut operands: Vec<Operand<Block>>,
    update: SparseUpdate,
) -> Result<Vec<Block>, KernelError> {
    let Operand::View(View { source, window, .. }) =
        std::mem::replace(&mut operands[update.target], Operand::scalar(0.0))
    else {
        unreachable!("the target of an update is a view")
    };
    let mut pipeline = pipeline.clone();
    pipeline.outputs[update.output] = Output::Cells(update.value);
    let mut results = super::run(&pipeline, operands)?;

    room::check_sparse(source.shape(), source.stored_cells() + results[update.output].stored_cells())?;
    let (old, new) = (source.to_csr(), results[update.output].to_csr());
    let spliced = Csr::from_rows(source.shape().rows, |row, builder| {
        let mut push = |(col, value)| builder.push(col, value);
        if !window.rows().contains(&row) {
            return old.row_entries(row).for_each(push);
        }
        old.row_entries(row).take_while(|&(col, _)| col < window.col).for_each(&mut push);
        new.row_entries(row - window.row).map(|(col, value)| (window.col + col, value)).for_each(&mut push);
        old.row_entries(row).skip_while(|&(col, _)| col < window.cols().end).for_each(push);
    });
    results[update.output] = Block::sparse(source.shape(), spliced).compacted()?;
    Ok(results)
}
