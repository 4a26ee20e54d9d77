//! Runs a pipeline over cache-sized tiles of rows, so that its inputs are read from memory once and no intermediate
//! is ever full-size.
//!
//! Each run looks at how its operands are stored ([`input`]), finds the steps that are zero outside a sparse pattern
//! ([`support`]), and lowers the pipeline to a small [`program`]. Threads take chunks of rows ([`tiling`]), run the
//! program on each tile ([`machine`]), and hand its values to the outputs ([`sink`]).

mod cells;
mod helper;
mod in_place;
mod input;
mod lower;
mod machine;
mod math;
mod program;
mod reduce;
mod shared;
mod sink;
mod splice;
mod store;
mod support;
#[cfg(test)]
mod tests;
mod tiling;

use rayon::prelude::*;
use smallvec::SmallVec;

use self::input::Input;
use self::machine::Machine;
use self::sink::Sink;
use self::tiling::Tiling;
use super::room;
use crate::pipeline::{Output, Step};
use crate::{Block, KernelError, Operand, Pipeline, Precision, Shape, UnaryOp};

pub(super) fn run(pipeline: &Pipeline, mut operands: Vec<Operand<Block>>) -> Result<Vec<Block>, KernelError> {
    if let Some(update) = splice::find_sparse_update(pipeline, &operands) {
        return splice::run(pipeline, operands, update);
    }
    if is_needless_rounding(pipeline, &operands) {
        return Ok(vec![super::materialize(operands.remove(0))?]);
    }
    let precisions: SmallVec<[_; 8]> = pipeline
        .outputs
        .iter()
        .map(|&output| pipeline.precision_of(output, &operands, Block::stored_precision))
        .collect();
    let operand_shapes: SmallVec<[Shape; 8]> = operands.iter().map(Operand::shape).collect();
    let shapes = pipeline.step_shapes(&operand_shapes);
    let rows = pipeline.rows_of_steps(&shapes);

    let mut targets = SmallVec::<[_; 1]>::new();
    for output in &pipeline.outputs {
        if let Output::Update { target, .. } = *output {
            targets.push(std::mem::replace(&mut operands[target], Operand::scalar(0.0)));
        }
    }
    let mut inputs = operands.into_iter().map(Input::new).collect::<Result<Vec<_>, _>>()?;
    input::densify_repeated(pipeline, &mut inputs, rows)?;
    let supports = support::analyze(pipeline, &shapes, &inputs)?;
    let destinations =
        in_place::choose_destinations(pipeline, &shapes, &supports, &precisions, targets.into_iter(), &mut inputs)?;
    let (mut program, mut sinks) = lower::lower(pipeline, &shapes, supports, inputs, destinations, &precisions)?;
    in_place::recycle_entries(&mut program, &mut sinks);

    let tiling = Tiling::new(&program, &sinks);
    room::check_dense(tiling.scratch(&program, &sinks))?;
    let run_chunk = |machine: &mut Machine<'_>, chunk| -> Result<_, KernelError> {
        let mut partials = sinks.iter().map(Sink::start).collect::<Result<Vec<_>, _>>()?;
        for tile in tiling.tiles(chunk) {
            machine.run(&tile);
            sink::feed_all(&sinks, &mut partials, machine, &tile);
        }
        Ok(partials)
    };
    let chunks = if tiling.chunks() == 1 {
        vec![run_chunk(&mut Machine::new(&program, &sinks), 0)?]
    } else {
        helper::call();
        let chunks = (0..tiling.chunks()).into_par_iter().with_max_len(tiling.chunks().div_ceil(32));
        chunks.map_init(|| Machine::new(&program, &sinks), run_chunk).collect::<Result<_, _>>()?
    };

    // The program's views must let go of the cells that were updated in place.
    drop(program);
    let mut chunks: Vec<_> = chunks.into_iter().map(Vec::into_iter).collect();
    sinks.into_iter().map(|sink| sink.finish(chunks.iter_mut().filter_map(Iterator::next))).collect()
}

/// Whether the pipeline only rounds cells that are stored in single precision, as it does after a large product.
fn is_needless_rounding(pipeline: &Pipeline, operands: &[Operand<Block>]) -> bool {
    matches!(pipeline.steps[..], [Step::Load(0), Step::Unary(UnaryOp::Single, 0)])
        && pipeline.outputs == [Output::Cells(1)]
        && operands[0].source().is_some_and(|block| block.precision() == Precision::Single)
}
