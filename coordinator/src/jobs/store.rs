//! The table of jobs, in SQLite.
//!
//! Specs and statuses are stored as the protobuf messages of the public API, which only ever gain fields.
//! Invariant: a method that changes a row has committed it to disk when it returns.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use matloom_proto::v1::{Job, JobSpec};
use prost::Message;
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::JobsError;

/// The version of the whole state folder: this database, and the files of `folder.rs`.
pub(super) const FORMAT_VERSION: u32 = 1;

const SCHEMA: &str = "
    CREATE TABLE jobs (
        number INTEGER PRIMARY KEY AUTOINCREMENT, -- the order of submission
        id TEXT NOT NULL UNIQUE,
        request_id TEXT UNIQUE,
        ended INTEGER,                            -- Unix seconds; NULL until it is finished
        bytes INTEGER NOT NULL DEFAULT 0,         -- of a finished job's files
        status BLOB NOT NULL,                     -- matloom.v1.Job
        spec BLOB NOT NULL                        -- matloom.v1.JobSpec
    ) STRICT;
    CREATE INDEX jobs_by_age ON jobs (ended, number, bytes, id);";

pub(super) struct Store(Connection);

impl Store {
    pub(super) fn open(path: &Path) -> Result<Self, JobsError> {
        let connection = Connection::open(path)?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => {
                connection.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"))?
            }
            FORMAT_VERSION => {}
            other => return Err(JobsError::StateVersion(other)),
        }
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
        Ok(Self(connection))
    }

    pub(super) fn insert(&self, status: &Job, spec: &JobSpec) -> Result<(), JobsError> {
        self.0.execute(
            "INSERT INTO jobs (id, request_id, status, spec) VALUES (?, nullif(?, ''), ?, ?)",
            params![status.id, spec.request_id, status.encode_to_vec(), spec.encode_to_vec()],
        )?;
        Ok(())
    }

    /// `bytes` is the size of the job's files, and matters once it is finished.
    pub(super) fn update(&self, status: &Job, bytes: u64) -> Result<(), JobsError> {
        self.0.execute(
            "UPDATE jobs SET status = ?, ended = ?, bytes = ? + length(spec) WHERE id = ?",
            params![status.encode_to_vec(), status.end_time.map(|time| time.seconds), bytes, status.id],
        )?;
        Ok(())
    }

    pub(super) fn delete(&self, id: &str) -> Result<(), JobsError> {
        self.0.execute("DELETE FROM jobs WHERE id = ?", [id])?;
        Ok(())
    }

    /// Frees the pages that SQLite has cached.
    pub(super) fn release_memory(&self) -> Result<(), JobsError> {
        Ok(self.0.execute_batch("PRAGMA shrink_memory")?)
    }

    pub(super) fn status(&self, id: &str) -> Result<Job, JobsError> {
        self.message("SELECT status FROM jobs WHERE id = ?", id)
    }

    pub(super) fn spec(&self, id: &str) -> Result<JobSpec, JobsError> {
        self.message("SELECT spec FROM jobs WHERE id = ?", id)
    }

    pub(super) fn id_of_request(&self, request_id: &str) -> Result<Option<String>, JobsError> {
        Ok(self.0.query_row("SELECT id FROM jobs WHERE request_id = ?", [request_id], |row| row.get(0)).optional()?)
    }

    /// Up to `count` jobs with numbers below `before`, newest first, each with its number.
    pub(super) fn page(&self, before: i64, count: usize) -> Result<Vec<(i64, Job)>, JobsError> {
        let mut query =
            self.0.prepare("SELECT number, status FROM jobs WHERE number < ? ORDER BY number DESC LIMIT ?")?;
        let rows = query.query_and_then(params![before, count], |row| {
            Ok((row.get(0)?, Job::decode(row.get::<_, Vec<u8>>(1)?.as_slice())?))
        })?;
        rows.collect()
    }

    pub(super) fn ids(&self) -> Result<Vec<String>, JobsError> {
        self.select_ids("SELECT id FROM jobs", [])
    }

    /// Oldest first.
    pub(super) fn unfinished(&self) -> Result<Vec<String>, JobsError> {
        self.select_ids("SELECT id FROM jobs WHERE ended IS NULL ORDER BY number", [])
    }

    /// Finished jobs that ended before `cutoff`, or that later ones have pushed out of `bytes`.
    pub(super) fn expired(&self, cutoff: SystemTime, bytes: u64) -> Result<Vec<String>, JobsError> {
        let cutoff = cutoff.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        self.select_ids(
            "SELECT id FROM (
                 SELECT id, ended, sum(bytes) OVER (ORDER BY ended DESC, number DESC) - bytes AS later_bytes
                 FROM jobs WHERE ended IS NOT NULL
             ) WHERE ended < ? OR later_bytes > ?",
            [cutoff, bytes.min(i64::MAX.cast_unsigned())],
        )
    }

    fn select_ids(&self, query: &str, parameters: impl Params) -> Result<Vec<String>, JobsError> {
        Ok(self.0.prepare(query)?.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    fn message<M: Message + Default>(&self, query: &str, id: &str) -> Result<M, JobsError> {
        let bytes: Option<Vec<u8>> = self.0.query_row(query, [id], |row| row.get(0)).optional()?;
        Ok(M::decode(bytes.ok_or_else(|| JobsError::NotFound(id.to_owned()))?.as_slice())?)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn jobs_expire_by_age_and_by_bytes() {
        let store = Store::open(Path::new(":memory:")).unwrap();
        let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        for (id, ended) in [("old", Some(10)), ("running", None), ("middle", Some(20)), ("new", Some(30))] {
            let status = Job { id: id.to_owned(), end_time: ended.map(|time| at(time).into()), ..Job::default() };
            store.insert(&status, &JobSpec::default()).unwrap();
            store.update(&status, 100).unwrap();
        }
        assert_eq!(store.expired(at(15), 1000).unwrap(), ["old"]);
        assert_eq!(store.expired(at(0), 150).unwrap(), ["old"]);
        assert_eq!(store.expired(at(0), 0).unwrap(), ["middle", "old"]);
    }

    #[test]
    fn another_format_version_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        Connection::open(file.path()).unwrap().pragma_update(None, "user_version", FORMAT_VERSION + 1).unwrap();
        assert!(matches!(Store::open(file.path()), Err(JobsError::StateVersion(_))));
    }
}
