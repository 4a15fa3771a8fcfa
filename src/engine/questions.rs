//! Lets a running tool ask its requester something in the chat.
//!
//! A question lives in memory only: a restart ends the call that asked it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Engine, lanes::Lane};
use crate::{
    ConversationId, MessageId, UserId,
    channel::{File, Tone},
    store::Letter,
    text::RichText,
    tool::{Host, ToolError},
};

const PATIENCE: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct Questions(Mutex<HashMap<(ConversationId, UserId), oneshot::Sender<String>>>);

impl Questions {
    /// Gives whether a tool was waiting for this person here, and so has taken the message.
    pub fn answer(&self, conversation: ConversationId, person: UserId, text: &str) -> bool {
        self.0.lock().remove(&(conversation, person)).is_some_and(|asker| asker.send(text.into()).is_ok())
    }

    fn expect(&self, conversation: ConversationId, person: UserId) -> oneshot::Receiver<String> {
        let ((asker, answer), mut open) = (oneshot::channel(), self.0.lock());
        open.retain(|_, asker| !asker.is_closed());
        open.insert((conversation, person), asker);
        answer
    }
}

pub(super) struct InChat {
    pub engine: Arc<Engine>,
    pub lane: Arc<Lane>,
    pub requester: UserId,
    pub reply_to: Option<MessageId>,
}

#[async_trait]
impl Host for InChat {
    fn progress(&self, line: &str) {
        self.lane.progress.lock().status(&self.engine.secrets.redact(line));
    }

    async fn send_file(&self, file: File, caption: String) -> Result<(), ToolError> {
        let file = Some(crate::media::without_secrets(file, &self.engine.secrets)?);
        let (id, letter) = (self.lane.id, Letter::new(Tone::Answer, caption).replying_to(self.reply_to));
        Ok(self.engine.store.write(move |tx| tx.post(id, Letter { file, ..letter })).await?)
    }

    async fn ask(&self, mut question: RichText) -> Option<String> {
        let (Self { engine, lane, .. }, id) = (self, self.lane.id);
        let _one_at_a_time = lane.asking.lock().await;
        if self.reply_to.is_some() {
            question.line().push("Answer by replying to this message.");
        }
        let answer = engine.questions.expect(id, self.requester);
        let paused = std::mem::take(&mut *lane.progress.lock());
        let letter =
            Letter::new(Tone::Question, question.map_text(|text| engine.secrets.redact(text).into()))
                .over_draft()
                .replying_to(self.reply_to);
        engine.store.note(move |tx| tx.post(id, letter)).await.ok()?;
        let answer = tokio::time::timeout(PATIENCE, answer).await;
        *lane.progress.lock() = paused;
        answer.ok()?.ok()
    }
}
