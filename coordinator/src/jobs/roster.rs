//! Answers questions about jobs, finished or not.
//!
//! Invariant: a question never waits for a write to the disk. A job is listed here before it is stored, and its end is
//! stored before it is struck off, so looking here first and in the store second misses nothing.

use std::sync::{Arc, Mutex};

use matloom_proto::v1::{Job, JobSpec};

use super::JobsError;
use super::live::LiveJob;
use super::store::Store;
use crate::lock;

pub(super) struct Roster {
    /// Oldest first.
    unfinished: Mutex<Vec<Arc<LiveJob>>>,
    /// A connection that only reads.
    store: Mutex<Store>,
}

impl Roster {
    pub(super) fn new(store: Store) -> Self {
        Self { unfinished: Mutex::default(), store: Mutex::new(store) }
    }

    pub(super) fn add(&self, job: Arc<LiveJob>) {
        lock(&self.unfinished).push(job);
    }

    pub(super) fn remove(&self, id: &str) {
        lock(&self.unfinished).retain(|job| job.id != id);
    }

    /// Oldest first.
    pub(super) fn unfinished(&self) -> Vec<Arc<LiveJob>> {
        lock(&self.unfinished).clone()
    }

    pub(super) fn find_unfinished(&self, id: &str) -> Option<Arc<LiveJob>> {
        lock(&self.unfinished).iter().find(|job| job.id == id).cloned()
    }

    pub(super) fn release_memory(&self) -> Result<(), JobsError> {
        lock(&self.store).release_memory()
    }

    /// A job, finished or not.
    pub(super) fn find(&self, id: &str) -> Result<Arc<LiveJob>, JobsError> {
        match self.find_unfinished(id) {
            Some(job) => Ok(job),
            None => Ok(Arc::new(LiveJob::new(lock(&self.store).status(id)?, &JobSpec::default()))),
        }
    }

    pub(super) fn status(&self, id: &str) -> Result<Job, JobsError> {
        Ok(self.find(id)?.status())
    }

    pub(super) fn spec(&self, id: &str) -> Result<JobSpec, JobsError> {
        lock(&self.store).spec(id)
    }

    /// The job that this request has made already, if any.
    pub(super) fn made_by(&self, request_id: &str) -> Result<Option<Job>, JobsError> {
        let id = lock(&self.store).id_of_request(request_id)?;
        id.map(|id| self.status(&id)).transpose()
    }

    /// See [`Store::page`].
    pub(super) fn page(&self, before: i64, count: usize) -> Result<Vec<(i64, Job)>, JobsError> {
        let stored = lock(&self.store).page(before, count)?;
        let present = |job: Job| self.find_unfinished(&job.id).map_or(job, |live| live.status());
        Ok(stored.into_iter().map(|(number, job)| (number, present(job))).collect())
    }
}
