//! Keeps a second thread ready between the short pipelines of a loop.
//!
//! An idle thread of rayon's looks for work only between system calls, and soon sleeps. Either delay is about as long
//! as its share of a short pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A helper may have been called from other work, which it must not put off for long.
const SHIFT: Duration = Duration::from_micros(500);
/// After this long with nothing to do, a helper lets other processes have its core.
const PATIENCE: Duration = Duration::from_micros(30);

thread_local! {
    static HAS_HELPER: Arc<AtomicBool> = Arc::default();
}

/// Has an idle thread, if there is one, watch for this thread's work for a while.
pub(super) fn call() {
    let (caller, has_helper) = (rayon::current_thread_index(), HAS_HELPER.with(Arc::clone));
    if rayon::current_num_threads() == 1 || has_helper.swap(true, Relaxed) {
        return;
    }
    rayon::spawn(move || {
        if rayon::current_thread_index() != caller {
            help();
        }
        has_helper.store(false, Relaxed);
    });
}

fn help() {
    let started = Instant::now();
    let mut busy_until = started;
    while started.elapsed() < SHIFT {
        match rayon::yield_now() {
            Some(rayon::Yield::Executed) => busy_until = Instant::now(),
            _ if busy_until.elapsed() < PATIENCE => std::hint::spin_loop(),
            _ => std::thread::yield_now(),
        }
    }
}
