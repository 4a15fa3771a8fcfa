//! The calls in progress on one server, so that its progress and its questions reach the right chat.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use crate::tool::ToolContext;

/// However much progress a call reports, it ends after this long, or its own timeout if that is longer.
const LONGEST_CALL: Duration = Duration::from_secs(60 * 60);

tokio::task_local! {
    static CALLER: Arc<Call>;
}

pub(super) struct Call {
    pub context: ToolContext,
    progressed: Notify,
    questions_open: AtomicUsize,
    ended: tokio_util::sync::CancellationToken,
}

#[derive(Default)]
pub(super) struct Calls {
    by_token: Mutex<HashMap<i64, Arc<Call>>>,
    last_token: AtomicI64,
}

impl Calls {
    /// Runs a request, which is given its progress token. None if it goes without a sign of life for `patience`;
    /// the time that a person takes to answer does not count. Dropping the request cancels it at the server.
    pub async fn run<F: Future>(
        &self,
        context: &ToolContext,
        patience: Duration,
        request: impl FnOnce(i64) -> F,
    ) -> Option<F::Output> {
        let token = self.last_token.fetch_add(1, Ordering::Relaxed) + (1 << 40);
        let call = Arc::new(Call {
            context: context.clone(),
            progressed: Notify::new(),
            questions_open: 0.into(),
            ended: Default::default(),
        });
        self.by_token.lock().insert(token, call.clone());
        let _registered = Registration(self, token);
        let silence = async {
            while timeout(patience, call.progressed.notified()).await.is_ok()
                || call.questions_open.load(Ordering::Relaxed) > 0
            {}
        };
        tokio::select! {
            answer = timeout(LONGEST_CALL.max(patience), CALLER.scope(call.clone(), request(token))) => answer.ok(),
            () = silence => None,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.by_token.lock().is_empty()
    }

    pub fn progress(&self, token: i64, line: &str) {
        if let Some(call) = self.by_token.lock().get(&token) {
            call.progressed.notify_one();
            call.context.progress(line);
        }
    }

    /// The call that a question belongs to. The older revisions do not say, so it is known only if all calls in
    /// progress are one person's in one chat; a guess could put one chat's question into another.
    pub fn asker(&self) -> Option<Arc<Call>> {
        CALLER.try_with(Arc::clone).ok().or_else(|| {
            let calls = self.by_token.lock();
            let party = |call: &Call| (call.context.conversation, call.context.requester);
            calls
                .values()
                .next()
                .filter(|first| calls.values().all(|other| party(other) == party(first)))
                .cloned()
        })
    }
}

impl Call {
    /// None if the call ends first.
    pub async fn waiting_for_person<T>(&self, conversation: impl Future<Output = T>) -> Option<T> {
        self.questions_open.fetch_add(1, Ordering::Relaxed);
        let outcome = self.ended.run_until_cancelled(conversation).await;
        self.questions_open.fetch_sub(1, Ordering::Relaxed);
        self.progressed.notify_one();
        outcome
    }
}

struct Registration<'a>(&'a Calls, i64);

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.0.by_token.lock().remove(&self.1).into_iter().for_each(|call| call.ended.cancel());
    }
}
