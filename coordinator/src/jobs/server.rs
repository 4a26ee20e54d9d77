//! The coordinator's listeners: one for the job API, the workers' API, health and reflection, and one for metrics.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use matloom_proto::auth::Credentials;
use matloom_proto::v1::job_service_server::JobServiceServer;
use matloom_proto::v1::{DESCRIPTOR_SET, MAX_MESSAGE_BYTES};
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;

use super::metrics;
use super::queue::Queue;
use super::runner::Runner;
use super::service::Service;
use super::{DataRoots, JobsError, Limits};
use crate::fleet::{Fleet, FleetService, Recovery};

const EXPIRY_INTERVAL: Duration = Duration::from_secs(30);
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub struct JobSettings {
    pub state: PathBuf,
    pub limits: Limits,
    pub data_roots: DataRoots,
    /// The threads of each job.
    pub threads: usize,
    /// The bytes that jobs may take in the coordinator itself.
    pub memory: usize,
    pub credentials: Credentials,
    pub recovery: Recovery,
}

pub struct JobServer {
    queue: Arc<Queue>,
    fleet: Fleet,
    fleet_service: FleetService,
    credentials: Credentials,
}

impl JobServer {
    /// Takes over the state folder, and starts its unfinished jobs again. Call this inside a runtime.
    pub fn open(settings: JobSettings) -> Result<Self, JobsError> {
        let JobSettings { state, limits, data_roots, threads, memory, credentials, recovery } = settings;
        let (fleet, fleet_service) = Fleet::networked(credentials.clone(), recovery, data_roots.all());
        let queue = Queue::open(&state, limits, Runner { fleet: fleet.clone(), threads, memory, data_roots })?;
        Ok(Self { queue, fleet, fleet_service, credentials })
    }

    /// Serves until `stop` ends; then the process should exit, and unfinished jobs wait for the next one.
    /// `when_idle` is called now and then while there is no job.
    pub async fn serve(
        self,
        listener: TcpListener,
        metrics_listener: Option<TcpListener>,
        stop: impl Future,
        when_idle: fn(),
    ) -> Result<(), Box<dyn Error>> {
        let Self { queue, fleet, fleet_service, credentials } = self;
        let jobs = JobServiceServer::new(Service { queue: Arc::clone(&queue), fleet: fleet.clone() });
        let metrics = async { Some(metrics::serve(metrics_listener?, Arc::clone(&queue), fleet, &credentials).await) };
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_serving::<JobServiceServer<Service>>().await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        // Health and reflection tell nothing of jobs, and probes have no token.
        let server = matloom_worker::server(&credentials)
            .add_service(InterceptedService::new(
                jobs.max_decoding_message_size(MAX_MESSAGE_BYTES),
                credentials.guard(),
            ))
            .add_service(InterceptedService::new(fleet_service, credentials.guard()))
            .add_service(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?)
            .serve_with_incoming(matloom_worker::incoming(listener));
        tokio::select! {
            result = server => result?,
            Some(result) = metrics => result?,
            () = every(EXPIRY_INTERVAL.min(queue.limits.retention), &queue, delete_expired) => {}
            () = every(LOOK_INTERVAL, &queue, move |queue| look(queue, when_idle)) => {}
            _ = stop => {}
        }
        Ok(queue.stop()?)
    }
}

/// Never ends.
async fn every(interval: Duration, queue: &Arc<Queue>, chore: impl Fn(&Arc<Queue>) + Copy + Send + 'static) {
    loop {
        tokio::time::sleep(interval).await;
        let queue = Arc::clone(queue);
        tokio::task::spawn_blocking(move || chore(&queue)).await.ok();
    }
}

fn look(queue: &Arc<Queue>, when_idle: fn()) {
    if !queue.is_idle() {
        return queue.reconsider();
    }
    if let Err(error) = queue.release_memory() {
        tracing::warn!(%error, "cannot free the cache of jobs");
    }
    when_idle();
}

fn delete_expired(queue: &Arc<Queue>) {
    if let Err(error) = queue.delete_expired() {
        tracing::warn!(%error, "cannot delete an old job");
    }
}
