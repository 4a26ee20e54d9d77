//! `matloom coordinator` and `matloom worker`.

use std::net::SocketAddr;
use std::time::Duration;
use std::{io, process, thread};

use matloom_coordinator::jobs::{DataRoots, JobServer, JobSettings};
use matloom_worker::{WorkerConfig, default_budget};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::ALLOCATOR;
use crate::failure::{Context, Failure, Result};
use crate::options::{CoordinatorOptions, WorkerOptions, threads_or_cores};
use crate::signals::StopSignals;

/// Spare threads take an idle server's chores in turns, so with a longer life many would never end.
const SPARE_THREAD_LIFE: Duration = Duration::from_millis(500);

pub(crate) fn runtime() -> Result<Runtime> {
    Builder::new_multi_thread()
        .enable_all()
        .thread_keep_alive(SPARE_THREAD_LIFE)
        .build()
        .context("cannot start the network's threads")
}

/// The libraries' own details stay out at any level: they are many, and may show what passes through them.
fn log_to_stderr(level: Level) {
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let filter = Targets::new().with_target("matloom", level).with_default(level.min(Level::WARN));
    tracing_subscriber::registry().with(lines).with(filter).init();
}

fn serve(server: impl AsyncFnOnce(StopSignals) -> Result) -> Result {
    let runtime = runtime()?;
    let result = runtime.block_on(async { server(StopSignals::catch()?).await });
    // Work in progress is not waited for: it is redone elsewhere, or later.
    runtime.shutdown_background();
    result
}

/// Also gives the address with its real port.
async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound.map(|(address, listener)| (listener, address)).context(format_args!("cannot listen on {address}"))
}

pub(crate) fn coordinator(options: &CoordinatorOptions) -> Result {
    if let Some(address) = options.metrics {
        options.access.credentials(address)?;
    }
    let settings = JobSettings {
        state: options.state.clone(),
        limits: (&options.limits).into(),
        data_roots: DataRoots::new(options.data_root.iter().cloned()),
        threads: threads_or_cores(options.threads),
        memory: default_budget(),
        recovery: options.recovery.in_folder(&options.state),
        credentials: options.access.credentials(options.listen)?,
    };
    log_to_stderr(options.log.level);
    serve(async |mut signals| {
        let (listener, address) = listen(options.listen).await?;
        let mut metrics = None;
        if let Some(address) = options.metrics {
            let (listener, address) = listen(address).await?;
            tracing::info!("serving metrics on {address}");
            metrics = Some(listener);
        }
        let server = JobServer::open(settings).context(format_args!("cannot use {}", options.state.display()))?;
        tracing::info!("listening on {address}");
        server.serve(listener, metrics, signals.next(), || ALLOCATOR.release()).await.map_err(Failure::other)
    })
}

pub(crate) fn worker(options: &WorkerOptions) -> Result {
    let config = WorkerConfig {
        coordinator: options.coordinator.clone(),
        listen: options.listen,
        advertise: options.advertise.clone(),
        memory: options.machine.limit_memory(None),
        when_idle: || ALLOCATOR.release(),
        credentials: options.access.credentials(options.listen)?,
    };
    if options.private {
        thread::spawn(|| {
            io::copy(&mut io::stdin(), &mut io::sink()).ok();
            process::exit(0)
        });
    }
    log_to_stderr(if options.private { Level::ERROR } else { options.log.level });
    let threads = rayon::ThreadPoolBuilder::new().num_threads(threads_or_cores(options.machine.threads));
    threads.build_global().context("cannot start threads")?;
    let device = options.machine.open_device(true)?;
    serve(async |mut signals| {
        let leave = Notify::new();
        let stop = async {
            // SIGINT, or a second signal, does not wait for the jobs to move.
            if signals.next().await == libc::SIGTERM {
                leave.notify_one();
                signals.next().await;
            }
        };
        tokio::select! {
            result = matloom_worker::serve(config, device, leave.notified()) => result.map_err(Failure::other),
            () = stop => Ok(()),
        }
    })
}
