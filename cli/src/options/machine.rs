//! What a process may use of its machine.

use std::env;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use clap::Args;
use matloom_coordinator::files::ProcessPaths;
use matloom_coordinator::fleet::{DryExecutor, Exec, ExecutionOptions};
use matloom_coordinator::script::Program;
use matloom_kernels::cuda::{CudaDevice, CudaLibrary, CudaOptions, gpu_count};
use matloom_kernels::{CpuDevice, Device};
use matloom_worker::{Memory, default_budget};

use super::values::{self, DeviceChoice};
use crate::ALLOCATOR;
use crate::failure::{Context, Result};

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Machine")]
pub(crate) struct MachineOptions {
    /// auto, cpu, cuda or cuda:N; auto takes a GPU if there is one, except for a brief run in this process
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// CPU threads [default: the cores]
    #[arg(long, value_name = "N", value_parser = values::count::<1024>)]
    pub(crate) threads: Option<usize>,
    /// The memory that matrices may take, as 512M or 8G [default: three quarters of the machine's or container's]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory: Option<usize>,
    /// Where the blocks that do not fit --memory are kept [default: TMPDIR, or /tmp]
    #[arg(long, value_name = "DIR", value_parser = values::folder)]
    spill_dir: Option<PathBuf>,
    /// The GPU memory that blocks may take [default: most of what is free]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    device_memory: Option<usize>,
    /// Wait after each GPU kernel, so that a fault is reported by the one that caused it
    #[arg(long)]
    gpu_sync: bool,
}

/// The given number of threads, or else one for each core that this process may use.
pub(crate) fn threads_or_cores(threads: Option<usize>) -> usize {
    threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZero::get))
}

impl MachineOptions {
    /// The memory of each of `workers` workers that share this machine, or of this process if it has no others.
    pub(crate) fn memory_each(&self, workers: Option<usize>) -> usize {
        self.memory.unwrap_or_else(|| default_budget() / workers.unwrap_or(1))
    }

    pub(crate) fn spill_dir(&self) -> PathBuf {
        self.spill_dir.clone().unwrap_or_else(env::temp_dir)
    }

    /// Puts this process under the budget of [`Self::memory_each`].
    pub(crate) fn limit_memory(&self, workers: Option<usize>) -> Memory {
        let budget = self.memory_each(workers);
        ALLOCATOR.keep_within(budget);
        Memory::of_process(budget, self.spill_dir(), || ALLOCATOR.allocated())
    }

    /// The options for running `program` in this process: `auto` becomes `cpu` if a GPU would not repay its start.
    pub(crate) fn suited_to(&self, program: &Program, options: &ExecutionOptions) -> Self {
        let is_in_vain = || match options.exec {
            Exec::Local => true,
            Exec::Distributed => false,
            Exec::Auto => DryExecutor::new(options, 0, true, self.memory_each(None)).is_brief(
                program,
                Arc::new(ProcessPaths),
                // Not `--threads`, which must not change a result's rounding.
                threads_or_cores(None),
            ),
        };
        let takes_cpu = self.device == DeviceChoice::Auto && (!CudaLibrary::Driver.is_present() || is_in_vain());
        Self { device: if takes_cpu { DeviceChoice::Cpu } else { self.device }, ..self.clone() }
    }

    /// `timed` asks for the time of each kernel among the device's counters.
    pub(crate) fn open_device(&self, timed: bool) -> Result<Arc<dyn Device>> {
        let gpu = match self.device {
            DeviceChoice::Cpu => None,
            DeviceChoice::Auto => self.open_gpu(timed).ok(),
            DeviceChoice::Cuda(_) => Some(self.open_gpu(timed)?),
        };
        Ok(gpu.map_or(Arc::new(CpuDevice), |gpu| Arc::new(gpu)))
    }

    /// The GPU that `--device` names, or else the first.
    pub(crate) fn open_gpu(&self, timed: bool) -> Result<CudaDevice> {
        let ordinal = if let DeviceChoice::Cuda(Some(ordinal)) = self.device { ordinal } else { 0 };
        CudaDevice::open(&CudaOptions { ordinal, memory: self.device_memory, synchronous: self.gpu_sync, timed })
            .context(format_args!("cannot use --device {}", self.device))
    }

    /// A plan for a GPU can be asked for on a machine that has none.
    pub(crate) fn plans_for_gpu(&self) -> bool {
        match self.device {
            DeviceChoice::Auto => gpu_count().is_ok_and(|count| count > 0),
            DeviceChoice::Cpu => false,
            DeviceChoice::Cuda(_) => true,
        }
    }

    /// The options of one of `count` workers that share this machine. They take the GPUs in turn, and divide the cores
    /// and the memory.
    pub(crate) fn of_worker(&self, index: usize, count: usize) -> Vec<OsString> {
        let device = match self.device {
            DeviceChoice::Auto | DeviceChoice::Cuda(None) => match gpu_count() {
                Ok(gpus) if gpus > 1 => DeviceChoice::Cuda(Some(index % gpus)),
                _ => self.device,
            },
            chosen => chosen,
        };
        let threads = self.threads.unwrap_or_else(|| (threads_or_cores(None) / count).max(1));
        let mut words = vec![format!("--device={device}"), format!("--threads={threads}")];
        words.push(format!("--memory={}", self.memory_each(Some(count))));
        words.extend(self.device_memory.map(|bytes| format!("--device-memory={bytes}")));
        words.extend(self.gpu_sync.then(|| "--gpu-sync".to_owned()));
        let spill_dir =
            self.spill_dir.iter().map(|folder| ["--spill-dir=".as_ref(), folder.as_os_str()].into_iter().collect());
        words.into_iter().map(OsString::from).chain(spill_dir).collect()
    }
}
