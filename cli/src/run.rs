//! `matloom run`.
//!
//! Invariant: a run with no fleet starts no async runtime and opens no socket, so a small script costs little.

use std::io;
use std::sync::Arc;

use matloom_coordinator::execution::{Control, Execution, thread_pool};
use matloom_coordinator::files::ProcessPaths;
use matloom_coordinator::fleet::Fleet;

use crate::failure::{Context, Failure, Result, note, warn};
use crate::options::{ExplainFormat, RunOptions, threads_or_cores};
use crate::private_fleet::PrivateFleet;
use crate::{client, inspect};

pub(crate) fn run(options: &RunOptions) -> Result {
    if options.explain {
        match inspect::plan(options, ExplainFormat::Text) {
            // The run reports the error when it gets there.
            Err(Failure::Script(_)) => warn("the script cannot be planned ahead of its run"),
            plan => note(plan?.trim_end()),
        }
    }
    match options.coordinator()? {
        Some(address) => client::run(&address, options),
        None => run_here(options),
    }
}

fn run_here(options: &RunOptions) -> Result {
    let RunOptions { script: source, machine, .. } = options;
    let (script, execution_options) = (source.script()?, options.plan.checked(source.stats)?);
    let pool = thread_pool(threads_or_cores(machine.threads)).context("cannot start threads")?;
    let program = pool.install(|| script.compile(Arc::new(source.libraries.disk())))?;
    let private_fleet = options.workers.map(|count| PrivateFleet::start(count, machine)).transpose()?;
    let fleet = match &private_fleet {
        Some(private) => private.fleet.clone(),
        None => {
            let machine = pool.install(|| machine.suited_to(&program, &execution_options));
            Fleet::embedded(machine.open_device(source.stats)?, machine.limit_memory(None))
        }
    };
    let execution = Execution {
        pool: &pool,
        fleet: &fleet,
        options: &execution_options,
        paths: Arc::new(ProcessPaths),
        seed: source.seed().map(i64::cast_unsigned),
        timeout: options.job.timeout,
        abandon: Some(|stop| Failure::from(stop).exit()),
        control: &Control::default(),
        warn: &warn,
    };
    Ok(execution.run(&program, io::stdout(), |statistics| note(statistics.trim_end()))?)
}
