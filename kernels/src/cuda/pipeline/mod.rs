//! Runs a pipeline as a few launches: one for each row aggregate, product and output, with the cell-wise steps that
//! lead to it fused in.

mod steps;
mod support;
mod update;

use steps::Steps;
use update::Access;

use super::gpu::Gpu;
use super::matrix::{Matrix, Value};
use super::{Outcome, product};
use crate::pipeline::{Output, Step};
use crate::{Operand, Pipeline};

pub(super) fn run(gpu: &mut Gpu, pipeline: &Pipeline, operands: &[Operand<Matrix>]) -> Outcome<Vec<Matrix>> {
    let access = match pipeline.outputs[..] {
        [Output::Update { target, .. }] => Access::to(operands, target),
        _ => Access::Shared,
    };
    let mut steps = Steps::prepare(gpu, pipeline, operands)?;
    let compute = |output: &Output| {
        let precision = pipeline.precision_of(*output, operands, Matrix::stored_precision);
        let value = match *output {
            Output::Cells(x) => match steps.value(x)? {
                Value::Sparse(sparse) if !matches!(pipeline.steps[x], Step::Load(_)) => {
                    Value::Sparse(sparse.pruned(steps.gpu)?)
                }
                value => value,
            },
            Output::Total(aggregate, x) => Value::Dense(steps.reduce_all(aggregate, x)?),
            Output::Columns(aggregate, x) => Value::Dense(steps.reduce_columns(aggregate, x)?),
            Output::CrossProduct { left, right } if left == right => {
                let x = steps.value(left)?;
                product::gram(steps.gpu, &x)?
            }
            Output::CrossProduct { left, right } => {
                let (left, right) = (steps.value(left)?.transpose(steps.gpu)?, steps.value(right)?);
                product::multiply(steps.gpu, &left, &right)?
            }
            Output::Update { value, target } => update::run(&mut steps, value, operands, target, access, precision)?,
        };
        value.to_matrix(steps.gpu)
    };
    pipeline.outputs.iter().map(compute).collect()
}
