//! The commands that look at a script without running it.

use std::path::Path;
use std::sync::Arc;

use matloom_coordinator::execution::{place, thread_pool};
use matloom_coordinator::files::{DryFiles, ProcessPaths, Undescribed};
use matloom_coordinator::fleet::{DryExecutor, Optimize};

use crate::client;
use crate::failure::{Context, Failure, Result, show};
use crate::options::{CheckOptions, ExplainFormat, ExplainOptions, RunOptions};

/// Runs `work` on a stack that is deep enough for any script.
pub(crate) fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread_pool(1).context("cannot start a thread")?.install(work)
}

pub(crate) fn check(options: &CheckOptions) -> Result {
    let paths: Vec<_> = options.scripts.iter().chain(&options.file).collect();
    if let [path] = paths[..] {
        return check_one(path, options);
    }
    let failures = paths.iter().filter_map(|path| check_one(path, options).err());
    match failures.inspect(Failure::report).count() {
        0 => Ok(()),
        failed => Err(Failure::Other(format!("{failed} of {} scripts did not pass", paths.len()))),
    }
}

fn check_one(path: &Path, options: &CheckOptions) -> Result {
    let script = options.arguments.script_at(path)?;
    on_deep_stack(|| {
        if options.syntax_only {
            return Ok(script.check_syntax()?);
        }
        Ok(script
            .compile(Arc::new(options.libraries.disk()))?
            .check(&DryFiles::new(Arc::new(ProcessPaths), Undescribed::Unknown))?)
    })
}

pub(crate) fn explain(options: &ExplainOptions) -> Result {
    show(format!("{}\n", plan(&options.run, options.format)?.trim_end()))
}

/// The plan that a run with these options would follow.
pub(crate) fn plan(options: &RunOptions, format: ExplainFormat) -> Result<String> {
    let (script, execution_options) = (options.script.script()?, options.plan.checked(false)?);
    let (workers, gpu, memory) = match options.coordinator()? {
        Some(address) => {
            let workers = client::workers_of(&address, &options.credentials)?;
            let gpu = !workers.is_empty() && workers.iter().all(|worker| worker.device.starts_with("cuda"));
            (workers.len(), Some(gpu), workers.iter().map(|worker| worker.memory_limit as usize).min())
        }
        None => (options.workers.unwrap_or(0), options.workers.map(|_| options.machine.plans_for_gpu()), None),
    };
    let memory = memory.unwrap_or_else(|| options.machine.memory_each(options.workers));
    on_deep_stack(|| {
        let program = script.compile(Arc::new(options.script.libraries.disk()))?;
        let gpu = gpu.unwrap_or_else(|| options.machine.suited_to(&program, &execution_options).plans_for_gpu());
        let mut executor = DryExecutor::new(&execution_options, workers, gpu, memory);
        if execution_options.optimize == Optimize::Global {
            executor = executor.optimized(&program, Arc::new(ProcessPaths));
        }
        let executor = Arc::new(executor);
        let files = DryFiles::new(Arc::new(ProcessPaths), Undescribed::Read);
        program.walk_dry(executor.clone(), executor.plan_options(), &files, &mut |event| executor.observe(event))?;
        let sources = program.sources();
        let explanation = executor.explanation(&|span| place(&sources, span));
        Ok(match format {
            ExplainFormat::Text => explanation.text(),
            ExplainFormat::Json => explanation.json(),
            ExplainFormat::Dot => explanation.dot(),
        })
    })
}
