//! The thread that owns a connection and runs errands on it, in order.

use std::{sync::mpsc, time::Duration};

use tokio::sync::mpsc::UnboundedSender;

use super::{
    Fuse, Lease, Result, Signal, StoreError, Tx,
    driver::{Driver, Durability},
};

/// Keeps one commit from delaying the first of its errands for long.
const LARGEST_GROUP: usize = 256;
/// Longer than a channel takes to hand over one batch of events.
const REST_OF_BATCH: Duration = Duration::from_millis(100);

/// Hands an errand's value to its caller once the fate of the commit is known.
pub(super) type Report = Box<dyn FnOnce(Result<()>) + Send>;

/// Gets the transaction, or the reason why there is none.
type Work = Box<dyn FnOnce(Result<&Tx<'_>>) -> (Result<()>, Report) + Send>;

pub(super) struct Errand {
    pub durability: Durability,
    /// That of the lane which it comes from, if any. Once it is lost, nothing is committed.
    pub lease: Option<Lease>,
    pub work: Work,
}

pub(super) fn serve(
    database: &dyn Driver,
    queue: &mpsc::Receiver<Errand>,
    signals: &UnboundedSender<Signal>,
    fuse: Option<Fuse>,
) {
    // A group would hold the locks of all its conversations, and the server groups the syncs itself.
    let most = if database.dialect().is_shared { 1 } else { LARGEST_GROUP };
    for first in queue {
        let may_be_event = first.lease.is_none();
        let group = std::iter::once(first).chain(queue.try_iter()).take(most).collect();
        let (outcome, due, reports) = commit(database, group);
        if fuse.as_ref().is_some_and(|blows| blows()) {
            return;
        }
        if let (Err(error), true) = (&outcome, may_be_event) {
            // Or an event would be stored ahead of an earlier one, which has to be offered again.
            std::thread::sleep(REST_OF_BATCH);
            queue.try_iter().for_each(|errand| (errand.work)(Err(error.clone())).1(outcome.clone()));
        }
        if due.iter().any(|signal| matches!(signal, Signal::Erased)) {
            database.scrub();
        }
        due.into_iter().for_each(|signal| _ = signals.send(signal));
        reports.into_iter().for_each(|report| report(outcome.clone()));
    }
}

/// Runs a group in one transaction. An errand that fails is undone alone, unless the database failed it.
fn commit(database: &dyn Driver, group: Vec<Errand>) -> (Result<()>, Vec<Signal>, Vec<Report>) {
    let durability = group.iter().map(|errand| errand.durability).max().unwrap_or(Durability::Read);
    let (mut health, alone) = (database.begin(durability), group.len() == 1);
    let (mut due, mut reports, mut leases, mut end) = (Vec::new(), Vec::new(), Vec::new(), "COMMIT");
    let unless_alone = |sql| if alone { Ok(()) } else { database.control(sql) };
    for errand in group {
        let tx = Tx::new(database, errand.durability);
        health = health
            .and_then(|()| unless_alone("SAVEPOINT errand"))
            .and_then(|()| tx.fence(errand.lease.as_ref()));
        let (ran, report) = (errand.work)(health.clone().map(|()| &tx));
        match ran {
            Ok(()) => {
                health = health.and_then(|()| tx.publish(errand.lease.as_ref()));
                due.extend(tx.into_signals());
            }
            Err(error @ StoreError::Unavailable(_)) => health = Err(error),
            Err(_) if alone => end = "ROLLBACK",
            Err(_) => health = health.and_then(|()| database.control("ROLLBACK TO errand")),
        }
        health = health.and_then(|()| unless_alone("RELEASE errand"));
        reports.push(report);
        leases.extend(errand.lease);
    }
    // A commit that was not confirmed may still hold, so its lane must not try again, but start anew from the store.
    health =
        health.and_then(|()| database.control(end).inspect_err(|_| leases.iter().for_each(Lease::forfeit)));
    if let Err(error) = &health {
        tracing::error!("{error}");
        _ = database.control("ROLLBACK");
        due.clear();
    }
    (health, due, reports)
}
