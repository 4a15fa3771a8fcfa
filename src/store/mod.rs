//! The one source of truth: everything that must outlive the process.
//!
//! Work reaches the store as a closure over a [`Tx`]. One thread runs the closures in order, and commits
//! those that are waiting together. The files beside this one give `Tx` its queries, in portable SQL.

mod approvals;
mod audit;
mod conversations;
mod history;
mod inbox;
mod links;
mod outbox;
mod people;
mod schema;
mod sqlite;
mod turns;
mod tx;
mod usage;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::{Arc, mpsc},
    time::Duration,
};

use tokio::sync::{mpsc::UnboundedSender, oneshot};

pub(crate) use self::links::Link;
use self::sqlite::Sqlite;
pub(crate) use self::{
    approvals::*, audit::*, conversations::*, history::*, inbox::*, outbox::*, people::*, turns::*, tx::Tx,
    usage::*,
};
use crate::{ConversationId, host::Activity};

/// Keeps one commit from delaying the first of its jobs for long.
const LARGEST_GROUP: usize = 256;
pub(crate) const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why the store could not do something.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The disk is full, busy or failing; the same work may succeed later.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The same work would fail again.
    #[error("the store failed: {0}")]
    Broken(String),
    /// The data was written by a later release, and was left untouched.
    #[error("the store has format {found}, and this release reads up to {known}; upgrade Portunus")]
    TooNew {
        /// The format of the data.
        found: usize,
        /// The newest format that this release knows.
        known: usize,
    },
}

/// What a commit has made due. Sent only once the commit holds.
#[derive(Debug)]
pub(crate) enum Signal {
    Work(ConversationId),
    Mail(ConversationId),
    Stopped(ConversationId, TurnId),
    Happened(Activity),
    /// Something must now happen at a set time.
    Deadline,
    /// Asks to be told when all earlier signals have run their course.
    WhenIdle(oneshot::Sender<()>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Durability {
    Read,
    /// Survives the death of the process.
    Written,
    /// Survives a power cut too.
    Synced,
}

/// Hands a job's value to its caller once the fate of the commit is known.
type Report = Box<dyn FnOnce(Result<()>) + Send>;

/// Gets the transaction, or the reason why there is none.
type Run = Box<dyn FnOnce(Result<&Tx<'_>>) -> (Result<()>, Report) + Send>;

type Repeatable<T> = dyn Fn(&Tx<'_>) -> Result<T> + Send + Sync;

struct Job {
    durability: Durability,
    run: Run,
}

/// For tests: asked after each commit whether the store should go silent, as if the process had died there.
pub(crate) type Fuse = Box<dyn FnMut() -> bool + Send>;

#[derive(Clone)]
pub(crate) struct Store {
    jobs: mpsc::Sender<Job>,
}

impl Store {
    /// Opens and upgrades the database at `path`, or makes one in memory.
    pub fn open(
        path: Option<&Path>,
        signals: UnboundedSender<Signal>,
        mut fuse: Option<Fuse>,
    ) -> Result<Self> {
        let database = Sqlite::open(path)?;
        let (jobs, queue) = mpsc::channel::<Job>();
        let serve = move || {
            for first in &queue {
                let group = std::iter::once(first).chain(queue.try_iter()).take(LARGEST_GROUP).collect();
                let (due, reports) = commit(&database, group);
                if fuse.as_mut().is_some_and(|blows| blows()) {
                    return;
                }
                due.into_iter().for_each(|signal| _ = signals.send(signal));
                reports.into_iter().for_each(|(report, outcome)| report(outcome));
            }
        };
        let thread = std::thread::Builder::new().name("store".into()).spawn(serve);
        thread.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        Ok(Self { jobs })
    }

    /// Writes a consistent copy of the database at `from`, which may be in use.
    #[cfg(feature = "cli")]
    pub fn back_up(from: &Path, to: &Path) -> Result<()> {
        Sqlite::open(Some(from))?.copy_to(to)
    }

    /// Runs `work` atomically, and syncs it to the disk. It is queued by this call, not by awaiting it.
    pub fn write<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    {
        self.submit(Durability::Synced, work)
    }

    /// Like `write` without the sync, for bookkeeping that can be done again if a power cut takes it.
    pub async fn note<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(Durability::Written, work).await
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(Durability::Read, work).await
    }

    /// Like `write`, but waits out a full disk: for facts that cannot be had a second time.
    pub async fn insist<T: Send + 'static>(
        &self,
        work: impl Fn(&Tx<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.keep_trying(Durability::Synced, Arc::new(work)).await
    }

    pub async fn note_insisting<T: Send + 'static>(
        &self,
        work: impl Fn(&Tx<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.keep_trying(Durability::Written, Arc::new(work)).await
    }

    async fn keep_trying<T: Send + 'static>(
        &self,
        durability: Durability,
        work: Arc<Repeatable<T>>,
    ) -> Result<T> {
        loop {
            let work = work.clone();
            match self.submit(durability, move |tx| work(tx)).await {
                Err(StoreError::Unavailable(_)) => tokio::time::sleep(RETRY_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    fn submit<T, F>(&self, durability: Durability, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    {
        let (reply, outcome) = oneshot::channel();
        let run = move |tx: Result<&Tx<'_>>| {
            let panicked = |_| Err(StoreError::Broken("a transaction panicked".into()));
            let value =
                tx.and_then(|tx| catch_unwind(AssertUnwindSafe(|| work(tx))).unwrap_or_else(panicked));
            let ran = value.as_ref().map(|_| ()).map_err(Clone::clone);
            (ran, Box::new(move |committed: Result<()>| _ = reply.send(committed.and(value))) as Report)
        };
        _ = self.jobs.send(Job { durability, run: Box::new(run) });
        async { outcome.await.unwrap_or_else(|_| Err(StoreError::Unavailable("it has closed".into()))) }
    }
}

/// Runs a group of jobs in one transaction. A job that fails is undone alone, unless the disk failed it.
fn commit(database: &Sqlite, group: Vec<Job>) -> (Vec<Signal>, Vec<(Report, Result<()>)>) {
    let durability = group.iter().map(|job| job.durability).max().unwrap_or(Durability::Read);
    let mut health = database.begin(durability);
    let (mut due, mut reports) = (Vec::new(), Vec::new());
    for job in group {
        health = health.and_then(|()| database.control("SAVEPOINT job"));
        let tx = Tx::new(database);
        let (ran, report) = (job.run)(health.clone().map(|()| &tx));
        reports.push(report);
        match ran {
            Ok(()) => due.extend(tx.into_signals()),
            Err(error @ StoreError::Unavailable(_)) => health = Err(error),
            Err(_) => health = health.and_then(|()| database.control("ROLLBACK TO job")),
        }
        health = health.and_then(|()| database.control("RELEASE job"));
    }
    health = health.and_then(|()| database.control("COMMIT"));
    if let Err(error) = &health {
        tracing::error!("{error}");
        _ = database.control("ROLLBACK");
        due.clear();
    }
    (due, reports.into_iter().map(|report| (report, health.clone())).collect())
}
