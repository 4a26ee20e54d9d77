//! Kernels on an NVIDIA GPU. The driver and the libraries are loaded at run time, and kernels are compiled by NVRTC.
//!
//! Invariant: every kernel gives a result. One that is too large for the device is cut in halves, and one that the
//! device cannot run at all runs on the CPU; the counters say which.

pub mod check;
mod counters;
mod dispatch;
mod expression;
mod foreign;
mod gpu;
mod halves;
mod image;
mod matrix;
mod memory;
mod modules;
mod moves;
mod pipeline;
mod probe;
mod product;
mod random;
mod reduce;
mod scan;
mod single;
mod solve;
mod sort;
mod source;
mod sparse;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use counters::{Activity, Totals};
pub use dispatch::has_kernel;
use foreign::Context;
use gpu::Gpu;
use halves::Halves;
use matrix::Matrix;
pub use probe::{CudaLibrary, CudaUnavailable, gpu_count};

use crate::{Block, Device, DeviceCounter, Kernel, KernelError, Operand, Resident, cpu};

#[derive(Clone, Debug, Default)]
pub struct CudaOptions {
    /// Which of the machine's GPUs to use.
    pub ordinal: usize,
    /// The most device memory that blocks may take; by default, most of what is free.
    pub memory: Option<usize>,
    /// Waits after each kernel, so that a fault is reported by the kernel that caused it.
    pub synchronous: bool,
    /// Times each kernel for [`Device::counters`], at the price of three more calls to the driver.
    pub timed: bool,
}

/// Why the GPU gave no result.
#[derive(Debug)]
enum Refusal {
    NoKernel,
    NoRoom,
    Failed(KernelError),
}

type Outcome<T> = Result<T, Refusal>;

impl From<KernelError> for Refusal {
    fn from(error: KernelError) -> Self {
        Self::Failed(error)
    }
}

#[derive(Debug)]
pub struct CudaDevice {
    description: String,
    context: Arc<Context>,
    /// Never held while the CPU's kernels run: a rayon thread that waits for them may take up another task, which
    /// would then wait for this lock.
    gpu: Mutex<Gpu>,
    totals: Totals,
    ruin: OnceLock<KernelError>,
}

impl CudaDevice {
    /// Fails at once on a machine with no driver, so `--device auto` may simply try it.
    pub fn open(options: &CudaOptions) -> Result<Self, CudaUnavailable> {
        let (ordinal, count) = (options.ordinal, gpu_count()?);
        if ordinal >= count {
            return Err(CudaUnavailable::NoSuchGpu { ordinal, count });
        }
        CudaLibrary::Nvrtc.require()?;
        CudaLibrary::Cublas.require()?;
        let context = Context::open(ordinal)?;
        let description = format!("cuda:{ordinal} ({}, sm_{})", context.name()?, context.architecture()?);
        let gpu = Gpu::open(&context, options)?;
        let totals = gpu.memory.counters.totals();
        Ok(Self { description, context, gpu: Mutex::new(gpu), totals, ruin: OnceLock::new() })
    }

    /// The bytes of device memory that blocks may take.
    pub fn budget(&self) -> usize {
        self.lock().memory.budget()
    }

    fn lock(&self) -> MutexGuard<'_, Gpu> {
        self.gpu.lock().expect("no thread panics while it holds the GPU")
    }

    /// Does `work` with the GPU ready for calls from this thread, and notes a fault that ruins it.
    fn with_gpu<T>(&self, work: impl FnOnce(&mut Gpu) -> Result<T, KernelError>) -> Result<T, KernelError> {
        let mut gpu = self.lock();
        if self.ruin.get().is_some() {
            return Err(KernelError::DeviceRuined);
        }
        self.context.bind().and_then(|()| work(&mut gpu)).inspect_err(|error| {
            // A library's status does not tell. The driver repeats such a fault for all further work, and no other.
            if matches!(error, KernelError::Device { .. }) && gpu.memory.wait().is_err() {
                self.ruin.get_or_init(|| error.clone());
            }
        })
    }

    fn try_on_gpu(&self, kernel: &Kernel, operands: &[Operand<Matrix>]) -> Outcome<Vec<Matrix>> {
        self.with_gpu(|gpu| match dispatch::run(gpu, kernel, operands) {
            Err(Refusal::Failed(error)) => Err(error),
            outcome => Ok(outcome),
        })?
    }

    fn to_host(&self, matrix: &Matrix) -> Result<Block, KernelError> {
        self.with_gpu(|gpu| matrix.to_block(&mut gpu.memory))
    }

    fn run_on_cpu(&self, kernel: &Kernel, operands: Vec<Operand<Block>>) -> Result<Vec<Block>, KernelError> {
        let started = Instant::now();
        let results = cpu::run(kernel, operands)?;
        let bytes = results.iter().map(Block::bytes).sum();
        self.totals.add(Activity::Fallback(kernel.name()), bytes, started.elapsed());
        Ok(results)
    }

    /// Runs a kernel whose operands and results stay on the host, in as many pieces as it takes.
    fn run_in_pieces(&self, kernel: &Kernel, operands: Vec<Operand<Block>>) -> Result<Vec<Block>, KernelError> {
        let budget = self.budget();
        if halves::may_fit(kernel, &operands, budget) {
            let cut_out = |operand: &Operand<Block>| match operand {
                Operand::View(_) => Ok(Operand::from(cpu::materialize(operand.clone())?).map(Matrix::from_block)),
                _ => Ok(operand.clone().map(Matrix::from_block)),
            };
            match self.try_on_gpu(kernel, &operands.iter().map(cut_out).collect::<Result<Vec<_>, KernelError>>()?) {
                Ok(results) => return results.iter().map(|result| self.to_host(result)).collect(),
                Err(Refusal::Failed(error)) => return Err(error),
                Err(Refusal::NoKernel | Refusal::NoRoom) => {}
            }
        }
        let Some(Halves { tasks: [first, second], joins }) = halves::cut(kernel, &operands, budget) else {
            return self.run_on_cpu(kernel, operands);
        };
        self.totals.add(Activity::Cut, 0, Duration::ZERO);
        joins.apply(self.run_in_pieces(&first.0, first.1)?, self.run_in_pieces(&second.0, second.1)?)
    }
}

impl Device for CudaDevice {
    fn description(&self) -> String {
        self.description.clone()
    }

    fn adopt(&self, block: Block) -> Result<Resident, KernelError> {
        Ok(Matrix::from_block(block).into_resident())
    }

    fn run(&self, kernel: &Kernel, operands: Vec<Operand<Resident>>) -> Result<Vec<Resident>, KernelError> {
        let operands: Vec<_> = operands.into_iter().map(|operand| operand.map(Matrix::from_resident)).collect();
        let refusal = match self.try_on_gpu(kernel, &operands) {
            Ok(results) => return Ok(results.into_iter().map(Matrix::into_resident).collect()),
            Err(Refusal::Failed(error)) => return Err(error),
            Err(refusal) => refusal,
        };
        let operands = operands.into_iter().map(|operand| operand.try_map(|matrix| self.to_host(&matrix)));
        let operands = operands.collect::<Result<Vec<_>, _>>()?;
        let results = match refusal {
            Refusal::NoRoom if halves::host_can_hold(kernel, &operands) => self.run_in_pieces(kernel, operands)?,
            _ => self.run_on_cpu(kernel, operands)?,
        };
        results.into_iter().map(|block| self.adopt(block)).collect()
    }

    fn fetch(&self, block: &Resident) -> Result<Block, KernelError> {
        match block {
            Resident::Host(block) => Ok(block.clone()),
            Resident::Device { .. } => self.to_host(&Matrix::from_resident(block.clone())),
        }
    }

    fn synchronize(&self) -> Result<(), KernelError> {
        self.with_gpu(|gpu| gpu.memory.wait().and_then(|()| gpu.memory.counters.settle_until(0)))
    }

    fn ruin(&self) -> Option<KernelError> {
        self.ruin.get().cloned()
    }

    fn counters(&self) -> Vec<DeviceCounter> {
        self.totals.report()
    }
}
