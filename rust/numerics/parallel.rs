//! Work shared among threads that live for one call. With no pool, a fork has nothing to break.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const BYTES_PER_THREAD: usize = 1 << 21;

#[derive(Debug)]
pub struct Interrupted;

/// How many threads a job may use, and how it learns that the caller wants it stopped.
#[derive(Clone, Copy)]
pub struct Crew<'a> {
    pub threads: usize,
    /// Called now and then, on the calling thread only.
    pub is_interrupted: &'a dyn Fn() -> bool,
}

/// One thread's view of the request to stop.
pub struct Halt<'a> {
    requested: &'a AtomicBool,
    poll: Option<(&'a dyn Fn() -> bool, Cell<Instant>)>,
}

impl Halt<'_> {
    pub fn check(&self) -> Result<(), Interrupted> {
        if let Some((is_interrupted, last)) = &self.poll
            && last.get().elapsed() > POLL_INTERVAL
            && !self.requested.load(Relaxed)
        {
            self.requested.fetch_or(is_interrupted(), Relaxed);
            last.set(Instant::now());
        }
        if self.requested.load(Relaxed) { Err(Interrupted) } else { Ok(()) }
    }
}

impl Crew<'_> {
    /// Runs `task` on `0..count`, each thread with a workspace of its own. Results come in order.
    pub fn map<Workspace: Default, T: Send>(
        &self,
        count: usize,
        task: impl Fn(&mut Workspace, usize, &Halt) -> Result<T, Interrupted> + Sync,
    ) -> Result<Vec<T>, Interrupted> {
        let (next, requested, finished) = (AtomicUsize::new(0), AtomicBool::new(false), AtomicUsize::new(0));
        let work = |halt: &Halt| {
            let (mut workspace, mut done) = (Workspace::default(), Vec::new());
            loop {
                let number = next.fetch_add(1, Relaxed);
                if number >= count {
                    return Ok(done);
                }
                halt.check()?;
                done.push((number, task(&mut workspace, number, halt)?));
            }
        };
        let halt =
            Halt { requested: &requested, poll: Some((self.is_interrupted, Cell::new(Instant::now()))) };
        let caller = thread::current();
        let help = || {
            let done = work(&Halt { requested: &requested, poll: None });
            finished.fetch_add(1, Relaxed);
            caller.unpark();
            done
        };
        let mut done = thread::scope(|scope| {
            // Where the system refuses a thread, the others do its share.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, help).ok();
            let helpers: Vec<_> = (1..self.threads.min(count)).map_while(spawn).collect();
            let mut done = work(&halt)?;
            while finished.load(Relaxed) < helpers.len() && !helpers.iter().all(|helper| helper.is_finished())
            {
                thread::park_timeout(POLL_INTERVAL);
                halt.check()?;
            }
            for helper in helpers {
                done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(done)
        })?;
        done.sort_unstable_by_key(|&(number, _)| number);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    /// Runs `task` on each part. They move `bytes` in all, and few of those are not worth a thread.
    pub fn share<T: Send>(
        mut self,
        parts: impl Iterator<Item = T> + Send,
        bytes: usize,
        task: impl Fn(T) + Sync,
    ) -> Result<(), Interrupted> {
        self.threads = self.threads.min(1 + bytes / BYTES_PER_THREAD);
        let parts = Mutex::new(parts);
        let next = || parts.lock().ok()?.next();
        let work = |(): &mut (), _, halt: &Halt| {
            std::iter::from_fn(next).try_for_each(|part| {
                task(part);
                halt.check()
            })
        };
        self.map(self.threads, work).map(drop)
    }

    /// Runs one task on the calling thread.
    pub fn alone<T>(&self, task: impl FnOnce(&Halt) -> Result<T, Interrupted>) -> Result<T, Interrupted> {
        let poll = Some((self.is_interrupted, Cell::new(Instant::now())));
        task(&Halt { requested: &AtomicBool::new(false), poll })
    }
}
