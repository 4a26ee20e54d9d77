//! One open GPU, and how a kernel is launched on it.

use std::ffi::CStr;
use std::sync::Arc;

use super::counters::{Activity, Family};
use super::foreign::{Address, Blas, Context, Plain, Solver};
use super::memory::{Array, Memory, Pin};
use super::modules::Modules;
use super::source::Source;
use super::{CudaLibrary, CudaOptions, Outcome, Refusal};
use crate::{KernelError, Shape, Window};

/// The threads of a block; `BLOCK` in the kernels.
pub(super) const BLOCK: usize = 256;
pub(super) const WARP: usize = 32;

/// Fields are dropped in order: the stream of `memory` must outlive the libraries that use it.
#[derive(Debug)]
pub(super) struct Gpu {
    blas: Option<Arc<Blas>>,
    solver: Option<Arc<Solver>>,
    pub(super) memory: Memory,
    modules: Modules,
    resident_threads: usize,
    synchronous: bool,
}

impl Gpu {
    pub(super) fn open(context: &Arc<Context>, options: &CudaOptions) -> Result<Self, KernelError> {
        // The rest is for the libraries' workspaces, loaded code, and the gaps between allocations.
        let budget = options.memory.unwrap_or(context.free_memory()? / 10 * 9);
        let (mut memory, mut modules) = (Memory::new(context, budget, options.timed)?, Modules::new(context)?);
        // An NVRTC that does not know this GPU, or is too new for its driver, fails here rather than within a script.
        modules.function(&Source::Moves, c"mirror", &mut memory.counters)?;
        let (resident_threads, synchronous) = (context.resident_threads()?, options.synchronous);
        Ok(Self { blas: None, solver: None, memory, modules, resident_threads, synchronous })
    }

    /// Starting cuBLAS is slow, so it waits for the first product.
    pub(super) fn blas(&mut self) -> Result<Arc<Blas>, KernelError> {
        let blas = self.blas.take().map_or_else(|| Blas::new(self.memory.stream()).map(Arc::new), Ok)?;
        Ok(Arc::clone(self.blas.insert(blas)))
    }

    pub(super) fn solver(&mut self) -> Outcome<Arc<Solver>> {
        if self.solver.is_none() && !CudaLibrary::Cusolver.is_present() {
            return Err(Refusal::NoKernel);
        }
        let solver = self.solver.take().map_or_else(|| Solver::new(self.memory.stream()).map(Arc::new), Ok)?;
        Ok(Arc::clone(self.solver.insert(solver)))
    }

    /// Threads that keep the memory busy, and that all run at once even at 64 registers each.
    pub(super) fn enough_threads(&self) -> usize {
        self.resident_threads / 2
    }

    /// Starts the kernel `name` of `source` with up to `threads` threads. `arguments` match its parameters.
    pub(super) fn launch(
        &mut self,
        family: Family,
        (source, name): (&Source, &CStr),
        threads: usize,
        arguments: &[&dyn Argument],
    ) -> Outcome<()> {
        if threads == 0 {
            return Ok(());
        }
        // Kernels loop over their items. At 24 blocks a multiprocessor, the last wave is full whether registers let
        // it hold 8, 6, 4, 3 or 2 of them.
        let grid = (threads.min(3 * self.resident_threads).div_ceil(BLOCK) as u32, BLOCK as u32);
        let mut encoder = Encoder { memory: &mut self.memory, words: Vec::new(), pins: Vec::new(), written: 0 };
        let mut starts = Vec::with_capacity(arguments.len());
        for argument in arguments {
            starts.push(encoder.words.len());
            argument.encode(&mut encoder)?;
        }
        let Encoder { words, pins: _pins, written, .. } = encoder;
        let function = self.modules.function(source, name, &mut self.memory.counters)?;
        self.memory
            .enqueue(Activity::Kernel(family), written, |stream| stream.launch(function, grid, &words, &starts))?;
        self.wait_if_synchronous()
    }

    /// Starts a call into a library, which writes `bytes`. The caller holds its arrays pinned.
    pub(super) fn call(
        &mut self,
        family: Family,
        bytes: usize,
        call: impl FnOnce() -> Result<(), KernelError>,
    ) -> Outcome<()> {
        self.memory.enqueue(Activity::Kernel(family), bytes, |_| call())?;
        self.wait_if_synchronous()
    }

    fn wait_if_synchronous(&mut self) -> Outcome<()> {
        if self.synchronous {
            self.memory.wait()?;
        }
        Ok(())
    }
}

/// How many threads, a power of two within a warp, should share `items` so that each has several to do.
pub(super) fn lanes_for(items: usize) -> usize {
    1 << (items / 8).clamp(1, WARP).ilog2()
}

/// A parameter of a kernel. Each is made of 64-bit words, so that its layout has no padding on either side.
pub(super) trait Argument {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()>;
}

pub(super) struct Encoder<'a> {
    memory: &'a mut Memory,
    words: Vec<u64>,
    pins: Vec<Pin>,
    written: usize,
}

impl Encoder<'_> {
    pub(super) fn all(&mut self, fields: &[&dyn Argument]) -> Outcome<()> {
        fields.iter().try_for_each(|field| field.encode(self))
    }

    fn pointer<T>(&mut self, pin: Pin, index: usize) {
        self.words.push(pin.address() + (index * size_of::<T>()) as Address);
        self.pins.push(pin);
    }
}

/// A pointer to read from, at an index of an array.
pub(super) struct ReadFrom<'a, T>(pub(super) &'a Array<T>, pub(super) usize);

/// A pointer to write through, at an index of an array.
pub(super) struct WriteTo<'a, T>(pub(super) &'a Array<T>, pub(super) usize);

impl<T: Plain> Argument for ReadFrom<'_, T> {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        let pin = encoder.memory.pin(self.0)?;
        encoder.pointer::<T>(pin, self.1);
        Ok(())
    }
}

impl<T: Plain> Argument for WriteTo<'_, T> {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        let pin = encoder.memory.pin_to_write(self.0)?;
        encoder.pointer::<T>(pin, self.1);
        encoder.written += self.0.bytes();
        Ok(())
    }
}

impl<T: Plain> Argument for Array<T> {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        ReadFrom(self, 0).encode(encoder)
    }
}

impl Argument for usize {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        encoder.words.push(*self as u64);
        Ok(())
    }
}

impl Argument for f64 {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        encoder.words.push(self.to_bits());
        Ok(())
    }
}

impl Argument for Shape {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        encoder.all(&[&self.rows, &self.cols])
    }
}

impl Argument for Window {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        encoder.all(&[&self.row, &self.col, &self.shape])
    }
}
