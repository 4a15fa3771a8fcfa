//! Gets one usable reply from a model: fits the prompt, retries, and falls back. Written once, over typed errors.

use std::{sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use tokio::time::timeout;

use super::{
    compaction,
    prompt::{Offer, Prefix},
    speech::{self, Written},
    transcript::{self, Transcript, View},
    turn::Scene,
};
use crate::{
    channel::Tone,
    history::Message,
    id::stable_hash,
    provider::{ErrorKind, ModelRef, OnText, Provider, ProviderError, RawCall, Reply, Request, Usage},
    settings::{ModelSettings, Settings},
    store::{Author, Letter, Result, Speech, Turn, Tx},
    text::{RichText, one_line, suggestion},
};

/// Low for English, so that code and other scripts fit too.
pub(super) const BYTES_PER_TOKEN: usize = 3;
const DEFAULT_WINDOW: u32 = 128_000;
const COMPACT_BELOW: u32 = 16_000;
const LEAST_ROOM: usize = 1500;
const OVERFLOW_RETRIES: usize = 4;
/// A longer wait than this is better spent on a fallback, or on telling the person.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const CALL_DEADLINE: Duration = Duration::from_secs(30 * 60);

pub(crate) const NO_MODEL: &str = "No model is connected, so only commands such as /skills and /tools work.\n\
    For a hosted one, set OPENAI_API_KEY or ANTHROPIC_API_KEY; for a local one, start Ollama and run `ollama pull qwen3`.\n\
    Then start Portunus again, or set model = \"provider/name\" in portunus.toml.";

/// What has been learned of a model while running.
#[derive(Clone, Copy, Default)]
pub(super) struct Habits {
    no_tools: bool,
    thinks_first: bool,
}

pub(super) struct Failure {
    pub text: RichText,
    /// Whether the same input may get an answer later.
    pub may_pass: bool,
}

/// What asking left to record, whether or not an answer came of it.
#[derive(Default)]
pub(super) struct Ledger {
    spent: Vec<(ModelRef, Usage)>,
    notices: Vec<String>,
    told_no_tools: Option<ModelRef>,
    learned_room: Option<(ModelRef, usize)>,
}

impl Ledger {
    pub fn notice(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !self.notices.contains(&text) {
            self.notices.push(text);
        }
    }

    pub fn record(self, tx: &Tx<'_>, settings: &Settings, turn: &Turn, channel: &str) -> Result<()> {
        for (model, usage) in &self.spent {
            tx.spend(settings.day(tx.now), channel, turn.requester.id, model, *usage)?;
        }
        for notice in self.notices {
            tx.post(turn.conversation, Letter::new(Tone::Notice, notice))?;
        }
        if self.told_no_tools.is_none() && self.learned_room.is_none() {
            return Ok(());
        }
        tx.change_state(turn.conversation, |state| {
            state.told_no_tools = self.told_no_tools.or(state.told_no_tools.take());
            state.learned_room = self.learned_room.or(state.learned_room.take());
        })
    }
}

type Answer = (Speech, Vec<RawCall>);

/// Asks the turn's models in order. One that fails is not asked again in this turn.
pub(super) async fn ask(
    scene: &mut Scene,
    mut transcript: Transcript,
    ledger: &mut Ledger,
) -> Result<Result<Answer, Failure>> {
    let mut failures: Vec<(ModelRef, ProviderError)> = Vec::new();
    while let Some(model) = scene.models.first().cloned() {
        match ask_model(scene, &model, &mut transcript, ledger).await? {
            Ok(answer) => {
                if let Some((failed, error)) = failures.first() {
                    ledger.notice(format!(
                        "{model} answers, because {failed} failed: {}",
                        one_line(&error.message, 120)
                    ));
                }
                return Ok(Ok(answer));
            }
            Err(error) => {
                tracing::warn!("{model} failed: {error}");
                failures.push((scene.models.remove(0), error));
            }
        }
    }
    let lines: Vec<_> = failures
        .iter()
        .map(|(model, error)| format!("{model} failed: {}", one_line(&error.message, 500)))
        .collect();
    let may_pass =
        failures.iter().any(|(_, error)| matches!(error.kind, ErrorKind::Transient(_) | ErrorKind::Stalled));
    Ok(Err(Failure {
        text: if lines.is_empty() { NO_MODEL.into() } else { lines.join("\n").into() },
        may_pass,
    }))
}

/// Asks one model, giving way where it turns out to take no tools or a shorter prompt.
async fn ask_model(
    scene: &Scene,
    model: &ModelRef,
    transcript: &mut Transcript,
    ledger: &mut Ledger,
) -> Result<Result<Answer, ProviderError>> {
    let mut overflows = 0;
    loop {
        let attempt = match Attempt::new(scene, model, ledger).await {
            Ok(attempt) => attempt,
            Err(error) => return Ok(Err(error)),
        };
        compaction::make_room(&attempt, transcript, ledger).await?;
        let sent = transcript.size(attempt.cap());
        match attempt.ask(transcript, ledger).await {
            Err(error) if error.kind == ErrorKind::NoTools && !attempt.habits.no_tools => {
                attempt.learn(|habits| habits.no_tools = true)
            }
            Err(error)
                if error.kind == ErrorKind::Overflow && overflows < OVERFLOW_RETRIES && sent > LEAST_ROOM =>
            {
                overflows += 1;
                ledger.learned_room = Some((model.clone(), sent.min(attempt.room) / 2));
            }
            outcome => return Ok(outcome),
        }
    }
}

/// One model, with what is known of it now.
pub(super) struct Attempt<'a> {
    pub scene: &'a Scene,
    /// The bytes that the history may take.
    pub room: usize,
    model: &'a ModelRef,
    provider: Arc<dyn Provider>,
    settings: ModelSettings,
    habits: Habits,
    window: u32,
    prefix: Arc<Prefix>,
}

impl<'a> Attempt<'a> {
    async fn new(scene: &'a Scene, model: &'a ModelRef, ledger: &Ledger) -> Result<Self, ProviderError> {
        let all = &scene.world.settings;
        let provider = all.providers.get(&model.provider).cloned().ok_or_else(|| {
            let hint = suggestion(&model.provider, all.providers.keys().map(String::as_str));
            ProviderError::new(ErrorKind::Rejected, format!("no provider is named {}.{hint}", model.provider))
        })?;
        let settings = all.models.get(model).copied().unwrap_or_default();
        let window = match settings.context_window {
            Some(window) => window,
            None => provider.window(&model.name).await.unwrap_or(DEFAULT_WINDOW),
        };
        let habits = scene.world.habits.lock().get(model).copied().unwrap_or_default();
        let offer = match window {
            _ if habits.no_tools => Offer::NoTools,
            ..COMPACT_BELOW => Offer::Compact,
            _ => Offer::Full,
        };
        let prefix = scene.world.prefix(scene.agent_name.as_deref(), &scene.agent, offer);
        let for_reply = settings.max_output_tokens.unwrap_or(16_000).min(window / 4);
        let room = ((window - for_reply) as usize * BYTES_PER_TOKEN).saturating_sub(prefix.bytes);
        let learned = [&ledger.learned_room, &scene.conversation.state.learned_room].into_iter().flatten();
        let room = learned
            .filter(|(known, _)| known == model)
            .fold(room, |room, (_, learned)| room.min(*learned))
            .max(LEAST_ROOM);
        Ok(Self { scene, room, model, provider, settings, habits, window, prefix })
    }

    /// The most that one message may take. With a summary and a third of the room in history, it still fits.
    pub fn cap(&self) -> usize {
        self.room / 2 - 100
    }

    pub fn request<'r>(&'r self, messages: &'r [Message]) -> Request<'r> {
        let (Prefix { system, tools, .. }, max_output) = (&*self.prefix, self.settings.max_output_tokens);
        Request { model: &self.model.name, system, messages, tools, window: self.window, max_output }
    }

    fn learn(&self, change: impl FnOnce(&mut Habits)) {
        change(self.scene.world.habits.lock().entry(self.model.clone()).or_default());
    }

    async fn ask(&self, transcript: &Transcript, ledger: &mut Ledger) -> Result<Answer, ProviderError> {
        let (model, progress) = (self.model, &self.scene.lane.progress);
        // Whatever changes the bytes before a message makes its reasoning data void.
        let prefix = stable_hash(&[&format!("{} {} {}", self.prefix.hash, transcript.after.0, self.cap())]);
        let author = Author { model: model.clone(), prefix };
        let messages = transcript.messages(&View {
            reader: &author,
            with_tools: !self.habits.no_tools,
            cap: self.cap(),
        });
        let on_text = |piece: &str| progress.lock().push_text(piece);
        let restart = || progress.lock().restart_text(self.habits.thinks_first);
        let reply = self.complete(&self.request(&messages), &on_text, restart, ledger).await?;
        if self.habits.no_tools && self.scene.conversation.state.told_no_tools.as_ref() != Some(model) {
            ledger.notice(format!(
                "{model} cannot use tools, so it only chats. /skill NAME still gives it a skill."
            ));
            ledger.told_no_tools = Some(model.clone());
        }
        if transcript.input.as_ref().is_some_and(|input| input.len() > self.cap()) {
            ledger.notice(format!(
                "That message is too long for {model}, so it read only the start and the end."
            ));
        }
        self.check_nothing_dropped(transcript.size(self.cap()), reply.usage, ledger);
        self.interpret(reply, author, ledger)
    }

    /// The one place where a provider is called.
    pub async fn complete(
        &self,
        request: &Request<'_>,
        on_text: OnText<'_>,
        restart: impl Fn(),
        ledger: &mut Ledger,
    ) -> Result<Reply, ProviderError> {
        let once = || async {
            restart();
            let reply = timeout(CALL_DEADLINE, self.provider.complete(request, on_text)).await;
            let reply = reply.unwrap_or_else(|_| {
                Err(ProviderError::new(ErrorKind::Stalled, "no reply within 30 minutes"))
            });
            // Servers quote the key that they refuse.
            reply.map_err(|error| {
                ProviderError::new(error.kind, self.scene.engine.secrets.redact(error.message))
            })
        };
        let retries = if self.scene.models.len() > 1 { 1 } else { 3 };
        let reply = once
            .retry(
                ExponentialBuilder::new()
                    .with_min_delay(Duration::from_millis(500))
                    .with_jitter()
                    .with_max_times(retries),
            )
            .adjust(|error: &ProviderError, pause| match error.kind {
                ErrorKind::Transient(asked) => {
                    pause.map(|pause| asked.unwrap_or(pause)).filter(|&wait| wait <= LONGEST_WAIT)
                }
                _ => None,
            })
            .notify(|error, pause| {
                tracing::warn!("{} failed, trying again in {pause:.1?}: {error}", self.model)
            })
            .await?;
        let usage = if reply.usage == Usage::default() {
            estimate(request, self.prefix.bytes, &reply)
        } else {
            reply.usage
        };
        ledger.spent.push((self.model.clone(), usage));
        Ok(reply)
    }

    /// Some servers drop the start of a long prompt without a word; only their token count gives it away.
    fn check_nothing_dropped(&self, history_bytes: usize, usage: Usage, ledger: &mut Ledger) {
        let (sent, read) = (history_bytes + self.prefix.bytes, usage.input as usize);
        if (1000..=32_768).contains(&read) && sent > 8 * read && self.settings.context_window.is_none() {
            let model = self.model;
            ledger.notice(format!(
                "{model} read only {read} tokens of a much longer prompt, so its server may have dropped the rest. \
                 I will send it less; to be exact, set its context_window in the config."
            ));
            ledger.learned_room =
                Some((model.clone(), (read * BYTES_PER_TOKEN).saturating_sub(self.prefix.bytes)));
        }
    }

    fn interpret(&self, reply: Reply, author: Author, ledger: &mut Ledger) -> Result<Answer, ProviderError> {
        let Reply { text, mut calls, mut opaque, truncated, .. } = reply;
        let unusable = |reason| Err(ProviderError::new(ErrorKind::Rejected, reason));
        if speech::without_thoughts(&text).unopened_thoughts {
            self.learn(|habits| habits.thinks_first = true);
        }
        let mut text = speech::finished(&self.scene.engine.secrets.redact(text));
        if calls.is_empty() {
            match speech::written_calls(&text, |name| self.scene.world.catalog.named(name).is_some()) {
                Written::Prose => {}
                Written::Calls(written) => (text, calls, opaque) = (String::new(), written, None),
                Written::Garbled => {
                    return unusable("it wrote a tool call as text that cannot be read, and nothing was run");
                }
            }
        }
        if truncated
            && calls
                .last()
                .is_some_and(|call| serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_err())
        {
            return unusable("it reached its output limit in the middle of a tool call, and nothing was run");
        }
        if text.is_empty() && calls.is_empty() {
            return unusable(if truncated {
                "it reached its output limit before it said anything"
            } else {
                "its reply was empty"
            });
        }
        if truncated {
            ledger.notice("The answer was cut off at the model's output limit.");
        }
        Ok((Speech { text, opaque, author }, calls))
    }
}

/// Budgets must hold for servers that report no usage.
fn estimate(request: &Request<'_>, prefix_bytes: usize, reply: &Reply) -> Usage {
    let input = prefix_bytes
        + request.messages.iter().map(|message| transcript::size(message, usize::MAX)).sum::<usize>();
    let output = reply.text.len() + reply.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
    Usage { input: (input / 4) as u64, cached: 0, output: output.div_ceil(4) as u64 }
}
