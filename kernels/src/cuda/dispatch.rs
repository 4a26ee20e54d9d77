//! Which code runs each kernel on the GPU.

use super::gpu::Gpu;
use super::matrix::{Matrix, Value};
use super::source::Accumulator;
use super::{Outcome, Refusal, image, moves, pipeline, product, random, scan, solve, sort, sparse};
use crate::kernel::Factorization;
use crate::{Kernel, Operand, Precision};

/// Whether the GPU runs this kernel. Any other runs on the CPU, with its operands copied there.
pub fn has_kernel(kernel: &Kernel) -> bool {
    match kernel {
        Kernel::Random(random) => random::can_draw(random),
        Kernel::Pipeline(_)
        | Kernel::Product
        | Kernel::Assemble { .. }
        | Kernel::Reshape(_)
        | Kernel::Scan(_)
        | Kernel::Recurrence
        | Kernel::GatherRows
        | Kernel::Scatter { .. }
        | Kernel::Sort { .. }
        | Kernel::Factorize(Factorization::Solve)
        | Kernel::Image(..) => true,
        _ => false,
    }
}

/// A refusal leaves the operands as they were.
pub(super) fn run(gpu: &mut Gpu, kernel: &Kernel, operands: &[Operand<Matrix>]) -> Outcome<Vec<Matrix>> {
    if !has_kernel(kernel) {
        return Err(Refusal::NoKernel);
    }
    if let Kernel::Pipeline(pipeline) = kernel {
        return pipeline::run(gpu, pipeline, operands);
    }
    let mut values = operands.iter().map(|operand| Value::new(gpu, operand)).collect::<Outcome<Vec<_>>>()?;
    let result = match kernel {
        Kernel::Product => product::multiply(gpu, &values[0], &values[1])?,
        Kernel::Assemble { shape, origins } => {
            let parts: Vec<_> = values.into_iter().zip(origins.iter().copied()).collect();
            match Precision::of_parts(operands, Matrix::stored_precision) {
                Precision::Double => moves::assemble::<f64>(gpu, *shape, &parts)?,
                Precision::Single => moves::assemble::<f32>(gpu, *shape, &parts)?,
            }
        }
        Kernel::Reshape(shape) => moves::reshape(gpu, values.remove(0), *shape)?,
        Kernel::Scan(aggregate) => Value::Dense(scan::run(gpu, (*aggregate).into(), &values[0])?),
        Kernel::Recurrence => Value::Dense(scan::run(gpu, Accumulator::Recurrence, &values[0])?),
        Kernel::GatherRows => {
            let rows = Value::Dense(moves::gather_rows(gpu, &values[0], &values[1])?);
            rows.rounded(gpu, Precision::of_parts(&operands[..1], Matrix::stored_precision))?
        }
        Kernel::Scatter { aggregate, shape } => {
            Value::Sparse(sparse::scatter(gpu, (*aggregate).into(), *shape, &values)?)
        }
        Kernel::Sort { descending } => Value::Dense(sort::order_rows(gpu, &values[0], *descending)?),
        Kernel::Random(random) => random::run(gpu, random)?,
        Kernel::Factorize(Factorization::Solve) => Value::Dense(solve::run(gpu, &values[0], &values[1])?),
        Kernel::Image(op, geometry) => {
            let shape = kernel.output_shapes(&values.iter().map(Value::shape).collect::<Vec<_>>())[0];
            Value::Dense(image::run(gpu, *op, geometry, &values, shape)?)
        }
        _ => return Err(Refusal::NoKernel),
    };
    Ok(vec![result.to_matrix(gpu)?])
}
