//! The checks of `matloom doctor`: every kind of kernel compiles, and a device agrees with the CPU on seeded cases.

mod cases;
mod draw;
mod pipelines;
mod single;
mod sources;

use std::fmt;

use draw::{Case, Draw};

use super::foreign::Compiler;
use super::{CudaLibrary, CudaUnavailable};
use crate::{Block, Device, Kernel, KernelError, Operand, Resident, Shape, cpu};

/// Results of libraries and of `exp` and its kin differ from the CPU's in their last bits.
const TOLERANCE: f64 = 1e-11;

/// Compiles every kind of kernel for `sm_<architecture>`, and gives their number. This needs NVRTC, but no GPU.
pub fn compile_every_kind(architecture: usize) -> Result<usize, CudaUnavailable> {
    CudaLibrary::Nvrtc.require()?;
    let (compiler, sources) = (Compiler::new(architecture)?, sources::every_kind());
    sources.iter().try_for_each(|source| compiler.compile(&source.text()).map(drop))?;
    Ok(sources.len())
}

/// A family of kernels, and how to draw cases of it.
#[derive(Clone, Copy, Debug)]
pub struct Subject {
    pub name: &'static str,
    pub cases: usize,
    draw: fn(&mut Draw, usize) -> Case,
}

pub const SUBJECTS: &[Subject] = &[
    Subject { name: "cell operators", cases: pipelines::OPERATORS, draw: pipelines::operator },
    Subject { name: "fused pipelines", cases: 40, draw: pipelines::fused },
    Subject { name: "sparse pipelines", cases: 24, draw: pipelines::sparse },
    Subject { name: "aggregates", cases: 70, draw: pipelines::aggregate },
    Subject { name: "updates", cases: 60, draw: pipelines::update },
    Subject { name: "products", cases: 120, draw: cases::product },
    Subject { name: "moving cells", cases: 100, draw: cases::moves },
    Subject { name: "scans", cases: 25, draw: cases::scan },
    Subject { name: "sorts", cases: 12, draw: cases::sort },
    Subject { name: "scatters", cases: 24, draw: cases::scatter },
    Subject { name: "rand", cases: 32, draw: cases::random },
    Subject { name: "solve", cases: 12, draw: cases::solve },
    Subject { name: "convolution and pooling", cases: 56, draw: cases::image },
    Subject { name: "single precision", cases: single::CASES, draw: single::case },
];

/// The first case of a subject that went wrong.
#[derive(Debug)]
pub struct Disagreement {
    case: usize,
    kernel: Kernel,
    operands: Vec<Operand<usize>>,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Failed(#[from] KernelError),
    #[error("a result is {found}, where the CPU's is {expected}")]
    Shape { found: Shape, expected: Shape },
    #[error("the cell at row {row}, column {col} (from 0) is {found}, where the CPU's is {expected}")]
    Cell { row: usize, col: usize, found: f64, expected: f64 },
    #[error("an operand was changed while something else held it")]
    OperandChanged,
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "case {}: {}\n  kernel: {:?}\n  operands: {:?}", self.case, self.fault, self.kernel, self.operands)
    }
}

impl Subject {
    /// The same seed gives the same cases on every machine.
    pub fn compare_with_cpu(&self, device: &dyn Device, seed: i64) -> Result<(), Box<Disagreement>> {
        let mut draw = Draw::new(seed);
        (0..self.cases).try_for_each(|number| {
            let case = (self.draw)(&mut draw, number);
            run(device, &case, draw.chance(0.5)).map_err(|fault| {
                Box::new(Disagreement { case: number, kernel: case.kernel, operands: case.operands, fault })
            })
        })
    }
}

/// Operands that are not kept may be updated in place; those that are kept must not be.
fn run(device: &dyn Device, case: &Case, keep_operands: bool) -> Result<(), Fault> {
    fn operands<T: Clone>(case: &Case, sources: &[T]) -> Vec<Operand<T>> {
        case.operands.iter().map(|operand| operand.clone().map(|at| sources[at].clone())).collect()
    }
    let expected = cpu::run(&case.kernel, operands(case, &case.blocks))?;
    let mut residents: Vec<Resident> =
        case.blocks.iter().map(|block| device.adopt(block.clone())).collect::<Result<_, _>>()?;
    let on_device = operands(case, &residents);
    residents.retain(|_| keep_operands);
    for (found, expected) in device.run(&case.kernel, on_device)?.iter().zip(&expected) {
        compare(&device.fetch(found)?, expected)?;
    }
    for (kept, original) in residents.iter().zip(&case.blocks) {
        compare(&device.fetch(kept)?, original).map_err(|_| Fault::OperandChanged)?;
    }
    Ok(())
}

fn compare(found: &Block, expected: &Block) -> Result<(), Fault> {
    if found.shape() != expected.shape() {
        return Err(Fault::Shape { found: found.shape(), expected: expected.shape() });
    }
    let check = |row, col| {
        let (found, expected): (f64, f64) = (found.get(row, col), expected.get(row, col));
        let is_close = expected.is_finite() && (found - expected).abs() <= TOLERANCE * expected.abs().max(1.0);
        let agrees = is_close || found == expected || (found.is_nan() && expected.is_nan());
        if agrees { Ok(()) } else { Err(Fault::Cell { row, col, found, expected }) }
    };
    if found.is_dense() || expected.is_dense() {
        let Shape { rows, cols } = found.shape();
        return (0..rows).try_for_each(|row| (0..cols).try_for_each(|col| check(row, col)));
    }
    [found.to_csr(), expected.to_csr()].iter().try_for_each(|csr| {
        (0..found.shape().rows).try_for_each(|row| csr.row_entries(row).try_for_each(|(col, _)| check(row, col)))
    })
}
