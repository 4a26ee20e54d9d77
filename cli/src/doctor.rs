//! `matloom doctor`: what this machine offers, and whether its GPU gives the CPU's results.

use clap::Args;
use matloom_kernels::Device;
use matloom_kernels::cuda::check::{SUBJECTS, compile_every_kind};
use matloom_kernels::cuda::{CudaDevice, CudaLibrary, CudaOptions, gpu_count};

use crate::failure::{Failure, Result, show};
use crate::options::{MachineOptions, threads_or_cores};

#[derive(Args)]
pub(crate) struct DoctorOptions {
    /// Run every family of kernels on the GPU, and compare the results with the CPU's
    #[arg(long)]
    test: bool,
    /// Another seed draws other cases
    #[arg(long, value_name = "N", default_value_t = 1, requires = "test")]
    seed: i64,
    /// Compile every kind of kernel for this architecture, as sm_90; needs NVRTC, but no GPU
    #[arg(long, value_name = "ARCH", value_parser = architecture)]
    compile: Vec<usize>,
    #[command(flatten)]
    machine: MachineOptions,
}

fn architecture(text: &str) -> std::result::Result<usize, &'static str> {
    text.strip_prefix("sm_").and_then(|number| number.parse().ok()).ok_or("expected a name like sm_90")
}

pub(crate) fn doctor(options: &DoctorOptions) -> Result {
    describe_machine()?;
    for &architecture in &options.compile {
        let count = compile_every_kind(architecture).map_err(Failure::other)?;
        show(format!("sm_{architecture}: {count} kinds of kernel compile\n"))?;
    }
    if options.test { test(&options.machine.open_gpu(true)?, options.seed) } else { Ok(()) }
}

fn describe_machine() -> Result {
    let features = cpu_features().into_iter().filter_map(|(name, is_present)| is_present.then_some(name));
    let features: String = features.map(|name| format!(", {name}")).collect();
    show(format!("CPU: {}, {} cores{features}\n", std::env::consts::ARCH, threads_or_cores(None)))?;
    for library in CudaLibrary::ALL {
        let state = if library.is_present() { "found".to_owned() } else { format!("missing; {}", library.remedy()) };
        show(format!("{library}: {state}\n"))?;
    }
    let Ok(count) = gpu_count() else { return show("GPU: none, so scripts run on the CPU\n") };
    (0..count).try_for_each(|ordinal| match CudaDevice::open(&CudaOptions { ordinal, ..CudaOptions::default() }) {
        Ok(gpu) => show(format!("GPU: {}, {} MiB for blocks\n", gpu.description(), gpu.budget() >> 20)),
        Err(error) => show(format!("GPU: cuda:{ordinal} is unusable: {error}\n")),
    })
}

#[cfg(target_arch = "x86_64")]
fn cpu_features() -> [(&'static str, bool); 3] {
    [
        ("FMA", is_x86_feature_detected!("fma")),
        ("AVX2", is_x86_feature_detected!("avx2")),
        ("AVX-512", is_x86_feature_detected!("avx512f")),
    ]
}

#[cfg(not(target_arch = "x86_64"))]
fn cpu_features() -> [(&'static str, bool); 1] {
    [("NEON", cfg!(target_feature = "neon"))]
}

fn test(gpu: &CudaDevice, seed: i64) -> Result {
    let mut failures = 0;
    for subject in SUBJECTS {
        let outcome = subject.compare_with_cpu(gpu, seed);
        failures += usize::from(outcome.is_err());
        let verdict =
            outcome.map_or_else(|wrong| format!("FAILED in {wrong}"), |()| format!("{} cases agree", subject.cases));
        show(format!("{}: {verdict}\n", subject.name))?;
    }
    show("What ran:\n")?;
    for counter in gpu.counters() {
        show(format!("  {}: {}\n", counter.name, counter.count))?;
    }
    match failures {
        0 => Ok(()),
        _ => Err(Failure::Other(format!("the GPU and the CPU disagree in {failures} families of kernels"))),
    }
}
