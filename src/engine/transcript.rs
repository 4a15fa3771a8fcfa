//! The part of the history that a model is shown, fitted to that model.

use std::fmt::Write;

use serde_json::json;

use crate::{
    history::{AssistantMessage, Exchange, Message},
    id::stable_hash,
    store::{Author, Conversation, Entry, EntryId, Result, Turn, Tx},
    text::shorten,
};

/// What a message or a call costs on the wire beside its text.
const OVERHEAD_BYTES: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Transcript {
    /// Stands for everything up to the entry `after`.
    pub summary: Option<String>,
    pub after: EntryId,
    pub entries: Vec<(EntryId, Entry)>,
    /// The new message, until the model has first replied to it.
    pub input: Option<String>,
}

/// How one model is shown a transcript.
pub(super) struct View<'a> {
    pub reader: &'a Author,
    pub with_tools: bool,
    /// The most bytes that one message may take.
    pub cap: usize,
}

impl Transcript {
    pub fn load(tx: &Tx<'_>, conversation: &Conversation, turn: &Turn) -> Result<Self> {
        let (summary, after) = (conversation.state.summary.clone(), conversation.state.window_after);
        Ok(Self { summary, after, entries: tx.history(conversation.id, after)?, input: turn.input.clone() })
    }

    pub fn stored_size(&self, cap: usize) -> usize {
        self.entries.iter().map(|(_, entry)| size(&entry.message, cap)).sum()
    }

    pub fn size(&self, cap: usize) -> usize {
        let texts = self.summary.iter().chain(&self.input).map(|text| text.len().min(cap) + OVERHEAD_BYTES);
        self.stored_size(cap) + texts.sum::<usize>()
    }

    pub fn messages(&self, view: &View<'_>) -> Vec<Message> {
        let mut messages = Vec::with_capacity(self.entries.len() + 2);
        if let Some(summary) = &self.summary {
            push_user(
                &mut messages,
                &format!("[Summary of the conversation so far]\n{}", shorten(summary, view.cap)),
            );
        }
        for (id, Entry { message, author }) in &self.entries {
            match message {
                Message::User(user) => push_user(&mut messages, &shorten(&user.text, view.cap)),
                Message::Assistant(reply) => push_reply(&mut messages, view, *id, reply, author.as_ref()),
            }
        }
        self.input.iter().for_each(|input| push_user(&mut messages, &shorten(input, view.cap)));
        messages
    }
}

/// Joins user messages that follow each other, since many chat templates refuse two in a row.
fn push_user(messages: &mut Vec<Message>, text: &str) {
    match messages.last_mut() {
        Some(Message::User(last)) => _ = write!(last.text, "\n{text}"),
        _ => messages.push(Message::user(text)),
    }
}

fn push_reply(
    messages: &mut Vec<Message>,
    view: &View<'_>,
    id: EntryId,
    reply: &AssistantMessage,
    author: Option<&Author>,
) {
    let mut reply = reply.clone();
    let share = view.cap / reply.exchanges.len().max(1);
    for (position, Exchange { call, output }) in reply.exchanges.iter_mut().enumerate() {
        output.text = shorten(&output.text, share).into_owned();
        if author.is_none_or(|author| author.model != view.reader.model) {
            // Nine letters and digits are the one form of id that every provider takes.
            call.id = format!("{:09x}", stable_hash(&[&id.0.to_string(), &position.to_string()]) >> 28);
        }
        // A name that the model made up may be one that providers refuse.
        call.name = crate::toolbox::legal_name(&call.name);
    }
    if author != Some(view.reader) {
        reply.opaque = None;
    }
    let retold = if view.with_tools { Vec::new() } else { std::mem::take(&mut reply.exchanges) };
    if !reply.text.is_empty() || !reply.exchanges.is_empty() {
        messages.push(Message::Assistant(reply));
    }
    retold.iter().for_each(|exchange| push_user(messages, &retell(exchange, share)));
}

pub(super) fn retell(Exchange { call, output }: &Exchange, cap: usize) -> String {
    let (arguments, result) = (json!(call.arguments).to_string(), json!(shorten(&output.text, cap)));
    format!("[Tool output of {} {}: {result}]", call.name, shorten(&arguments, cap))
}

/// About how many bytes a message takes in a prompt.
pub(super) fn size(message: &Message, cap: usize) -> usize {
    match message {
        Message::User(user) => user.text.len().min(cap) + OVERHEAD_BYTES,
        Message::Assistant(AssistantMessage { text, exchanges, .. }) => {
            let share = cap / exchanges.len().max(1);
            let exchange = |Exchange { call, output }: &Exchange| {
                let arguments = serde_json::to_string(&call.arguments).map_or(0, |json| json.len());
                call.name.len() + arguments + output.text.len().min(share) + 2 * OVERHEAD_BYTES
            };
            text.len() + exchanges.iter().map(exchange).sum::<usize>() + OVERHEAD_BYTES
        }
    }
}
