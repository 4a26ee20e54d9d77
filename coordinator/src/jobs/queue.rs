//! The life of jobs: queued, run side by side as `admission` allows, finished, and at last deleted.
//!
//! Invariant: a change of state is on disk before any client sees it. Methods block on that disk.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use matloom_proto::v1::{FileInfo, Job, JobErrorKind, JobSpec, JobState};

use super::admission::decide;
use super::folder::{JobFolder, StateFolder};
use super::limits::{MAX_CRASHES, MAX_FILES};
use super::live::{Ending, LiveJob};
use super::metrics::Counters;
use super::roster::Roster;
use super::runner::Runner;
use super::store::Store;
use super::upload::Upload;
use super::{JobsError, Limits};
use crate::lock;
use crate::script::STACK_BYTES;

pub(super) struct Queue {
    folder: StateFolder,
    pub(super) limits: Limits,
    pub(super) roster: Roster,
    pub(super) counters: Counters,
    runner: Runner,
    /// Whoever changes a job's state holds this.
    state: Mutex<State>,
}

struct State {
    store: Store,
    stopping: bool,
}

impl State {
    fn save(&self, job: &LiveJob, change: impl Fn(&mut Job)) -> Result<Job, JobsError> {
        let mut status = job.status();
        change(&mut status);
        self.store.update(&Job { position: None, progress: None, times: None, ..status }, 0)?;
        Ok(job.update(change))
    }
}

impl Queue {
    /// Takes over a state folder, and starts again the jobs that the last coordinator left unfinished.
    pub(super) fn open(root: &Path, limits: Limits, runner: Runner) -> Result<Arc<Self>, JobsError> {
        let folder = StateFolder::open(root)?;
        let store = Store::open(&folder.database())?;
        let known: HashSet<String> = store.ids()?.into_iter().collect();
        folder.remove_strays(|id| known.contains(id))?;

        let unfinished = store.unfinished()?;
        let roster = Roster::new(Store::open(&folder.database())?);
        let state = Mutex::new(State { store, stopping: false });
        let queue = Arc::new(Self { folder, limits, roster, counters: Counters::default(), runner, state });
        let state = queue.lock();
        unfinished.iter().try_for_each(|id| queue.recover(&state, id))?;
        queue.start_jobs(&state);
        drop(state);
        Ok(queue)
    }

    /// The job that this request has made already, if any. Otherwise, whether there is room for it.
    pub(super) fn admit(&self, request_id: &str) -> Result<Option<Job>, JobsError> {
        let earlier = self.roster.made_by(request_id)?;
        let most = self.limits.running_jobs.saturating_add(self.limits.queued_jobs);
        if earlier.is_none() && self.roster.unfinished().len() >= most {
            return Err(JobsError::Limit { what: "queued jobs", limit: self.limits.queued_jobs as u64 });
        }
        Ok(earlier)
    }

    pub(super) fn begin_upload(&self, inputs: &[FileInfo]) -> Result<Upload, JobsError> {
        let id = format!("{:012x}", random() >> 16);
        let folder = self.folder.job(&id);
        Upload::begin(id, folder, inputs, &self.limits, self.free_disk_bytes()?)
    }

    pub(super) fn free_disk_bytes(&self) -> io::Result<u64> {
        self.folder.free_bytes()
    }

    pub(super) fn submit(self: &Arc<Self>, mut spec: JobSpec, upload: Upload) -> Result<Job, JobsError> {
        upload.finish()?;
        spec.seed.get_or_insert_with(|| (random() >> 1).cast_signed());
        let memory_estimate = self.runner.estimate(&spec, upload.folder(), &self.folder);
        let state = self.lock();
        if let Some(earlier) = self.admit(&spec.request_id)? {
            return Ok(earlier);
        }
        let status = Job {
            id: upload.id().to_owned(),
            name: spec.name.clone(),
            state: JobState::Queued.into(),
            script: spec.script.as_ref().map(|script| script.path.clone()).unwrap_or_default(),
            workers: self.runner.worker_count(),
            memory_estimate,
            submit_time: Some(SystemTime::now().into()),
            ..Job::default()
        };
        let job = Arc::new(LiveJob::new(status.clone(), &spec));
        self.roster.add(Arc::clone(&job));
        state.store.insert(&status, &spec).inspect_err(|_| self.roster.remove(&job.id))?;
        upload.keep();
        self.counters.count_submitted();
        tracing::info!(job = job.id, script = status.script, memory_estimate, "queued");
        self.start_jobs(&state);
        Ok(job.status())
    }

    /// A job, finished or not, with its files.
    pub(super) fn find(&self, id: &str) -> Result<(Arc<LiveJob>, JobFolder), JobsError> {
        Ok((self.roster.find(id)?, self.folder.job(id)))
    }

    pub(super) fn finished(&self, id: &str) -> Result<(Job, JobFolder), JobsError> {
        let status = self.roster.status(id)?;
        if !status.state().is_finished() {
            return Err(JobsError::NotFinished(status.id));
        }
        Ok((status, self.folder.job(id)))
    }

    pub(super) fn cancel(self: &Arc<Self>, id: &str) -> Result<Job, JobsError> {
        let state = self.lock();
        let Some(job) = self.roster.find_unfinished(id) else { return state.store.status(id) };
        // The request is noted first, as the job copies its status when it stops. It stops even if the disk fails.
        let saved = state.save(&job, |status| status.cancel_requested = true);
        job.control.cancel();
        if saved?.state() == JobState::Queued {
            self.finish(&state, &job, self.conclude(&job, Ending::Cancelled, String::new()));
            self.start_jobs(&state);
        }
        Ok(job.status())
    }

    pub(super) fn delete(&self, id: &str) -> Result<(), JobsError> {
        let (_, folder) = self.finished(id)?;
        self.lock().store.delete(id)?;
        tracing::info!(job = id, "deleted");
        Ok(folder.remove()?)
    }

    pub(super) fn delete_expired(&self) -> Result<(), JobsError> {
        let cutoff = SystemTime::now().checked_sub(self.limits.retention).unwrap_or(UNIX_EPOCH);
        let expired = self.lock().store.expired(cutoff, self.limits.retained_bytes)?;
        expired.iter().try_for_each(|id| self.delete(id))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.roster.unfinished().is_empty()
    }

    pub(super) fn release_memory(&self) -> Result<(), JobsError> {
        self.lock().store.release_memory()?;
        self.roster.release_memory()
    }

    /// Starts the jobs that the fleet has gained room for, by new workers or by freed blocks.
    pub(super) fn reconsider(self: &Arc<Self>) {
        self.start_jobs(&self.lock());
    }

    /// Prepares for the process to exit. Running jobs are stored as queued, so that this does not count as a crash.
    pub(super) fn stop(&self) -> Result<(), JobsError> {
        let mut state = self.lock();
        state.stopping = true;
        let jobs = self.roster.unfinished();
        jobs.iter().try_for_each(|job| state.save(job, |status| status.set_state(JobState::Queued)).map(drop))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn recover(&self, state: &State, id: &str) -> Result<(), JobsError> {
        let job = Arc::new(LiveJob::new(state.store.status(id)?, &state.store.spec(id)?));
        let output_size = self.folder.job(id).output().metadata().map_or(0, |metadata| metadata.len());
        let status = state.save(&job, |status| {
            status.crashes += u32::from(status.state() == JobState::Running);
            status.set_state(JobState::Queued);
            status.start_time = None;
            status.output_size = output_size;
        })?;
        let ending = if status.cancel_requested {
            Ending::Cancelled
        } else if status.crashes >= MAX_CRASHES {
            let message = format!("the coordinator died {MAX_CRASHES} times while running this job");
            Ending::failure(JobErrorKind::Crashed, message)
        } else {
            tracing::info!(job = id, crashes = status.crashes, "queued again");
            self.roster.add(job);
            return Ok(());
        };
        self.finish(state, &job, self.conclude(&job, ending, String::new()));
        Ok(())
    }

    /// Starts queued jobs while there is room, and tells the others why they wait.
    fn start_jobs(self: &Arc<Self>, state: &State) {
        if state.stopping {
            return;
        }
        // A job that cannot be started leaves room for others.
        while let Err((job, error)) = self.start_admitted(state) {
            let ending = Ending::failure(JobErrorKind::Internal, error.to_string());
            self.finish(state, &job, self.conclude(&job, ending, String::new()));
        }
    }

    fn start_admitted(self: &Arc<Self>, state: &State) -> Result<(), (Arc<LiveJob>, JobsError)> {
        let (jobs, room) = (self.roster.unfinished(), self.runner.room(self.limits.running_jobs));
        let candidates: Vec<_> = jobs.iter().map(|job| job.candidate(room.workers.capacity > 0)).collect();
        for (ahead, (job, wait)) in jobs.into_iter().zip(decide(&room, &candidates)).enumerate() {
            match wait {
                Some(wait) => job.wait_because(format!("unfinished jobs ahead of it: {ahead}; {wait}")),
                None if candidates[ahead].is_running => {}
                None => self.start(state, &job).map_err(|error| (job, error))?,
            }
        }
        Ok(())
    }

    fn start(self: &Arc<Self>, state: &State, job: &Arc<LiveJob>) -> Result<(), JobsError> {
        let spec = state.store.spec(&job.id)?;
        let now = SystemTime::now();
        state.save(job, |status| {
            status.set_state(JobState::Running);
            status.start_time = Some(now.into());
            status.workers = status.workers.max(self.runner.worker_count());
            status.wait_reason.clear();
        })?;
        tracing::info!(job = job.id, "running");
        let (queue, job) = (Arc::clone(self), Arc::clone(job));
        // Dropping a program recurses as deeply as its expressions nest.
        let thread = thread::Builder::new().name(format!("job-{}", job.id)).stack_size(STACK_BYTES);
        thread.spawn(move || queue.run(&job, &spec))?;
        Ok(())
    }

    fn run(self: &Arc<Self>, job: &Arc<LiveJob>, spec: &JobSpec) {
        let (ending, statistics) = self.runner.run(job, spec, &self.folder, self.limits.output_bytes);
        let conclusion = self.conclude(job, ending, statistics);
        let state = self.lock();
        // A job may have failed only because the fleet is going away.
        if !state.stopping {
            self.finish(&state, job, conclusion);
            self.start_jobs(&state);
        }
    }

    /// Makes the job's files durable, and gives its final status and their size.
    fn conclude(&self, job: &LiveJob, ending: Ending, statistics: String) -> (Job, u64) {
        let folder = self.folder.job(&job.id);
        let internal = |message| Ending::failure(JobErrorKind::Internal, message);
        let plan = job.control.account().map(|account| account.take_plan()).unwrap_or_default();
        let synced = folder.write_plan(&plan).and_then(|()| folder.sync());
        let (ending, results, bytes) = match synced.and_then(|bytes| Ok((folder.list_results()?, bytes))) {
            Ok((results, bytes)) if results.len() <= MAX_FILES => (ending, results, bytes),
            Ok((_, bytes)) => (internal(format!("a job may send back at most {MAX_FILES} files")), Vec::new(), bytes),
            Err(error) => (internal(JobsError::from(error).to_string()), Vec::new(), 0),
        };
        (Job { results, statistics, ..job.last_status(ending) }, bytes)
    }

    fn finish(&self, state: &State, job: &LiveJob, (status, bytes): (Job, u64)) {
        // Watchers must learn of the end even so. The next coordinator will run the job again.
        if let Err(error) = state.store.update(&status, bytes) {
            tracing::error!(job = job.id, %error, "cannot record the end of a job");
        }
        let error = status.error.as_ref().map(|error| error.message.as_str());
        tracing::info!(job = job.id, error, "{}", status.state().word());
        self.counters.count_finished(&status);
        self.roster.remove(&job.id);
        job.update(|current| *current = status);
    }
}

/// 64 bits that the operating system has seeded.
fn random() -> u64 {
    RandomState::new().hash_one(())
}
