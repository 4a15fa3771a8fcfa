//! What the operator decides. The engine reads a snapshot, so all of it can change while it runs.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{
    ChatId, RoleId, Time, UserId,
    provider::{ModelRef, Provider, Usage},
    skills::Library,
};

/// Everything that can change without a restart.
#[derive(Clone)]
pub(crate) struct Settings {
    pub model: Option<ModelRef>,
    pub fallback: Vec<ModelRef>,
    pub transcription: Option<ModelRef>,
    pub providers: BTreeMap<String, Arc<dyn Provider>>,
    pub models: BTreeMap<ModelRef, ModelSettings>,
    /// By channel.
    pub access: BTreeMap<String, Access>,
    pub tools: ToolRules,
    pub folders: Folders,
    #[cfg_attr(not(feature = "fetch"), allow(dead_code))]
    pub web: WebRules,
    pub agents: BTreeMap<String, Arc<Agent>>,
    pub routes: Vec<Route>,
    pub limits: Limits,
    pub budget: Budget,
    pub zone: TimeZone,
    pub skills: Arc<Library>,
    pub policy: Option<Arc<crate::host::Policy>>,
    pub commands: Vec<PromptCommand>,
    /// Says who the model is, for agents without instructions of their own.
    pub persona: Option<String>,
    /// Added to every agent's instructions.
    pub briefing: String,
    /// Rules that bundles ask for, each of which should match a tool.
    pub required_asks: Vec<RequiredAsk>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: None,
            fallback: Vec::new(),
            transcription: None,
            providers: BTreeMap::new(),
            models: BTreeMap::new(),
            access: BTreeMap::new(),
            tools: ToolRules::default(),
            folders: Folders::default(),
            web: WebRules::default(),
            agents: BTreeMap::new(),
            routes: Vec::new(),
            limits: Limits::default(),
            budget: Budget::default(),
            zone: TimeZone::system(),
            skills: Arc::default(),
            policy: None,
            commands: Vec::new(),
            persona: None,
            briefing: String::new(),
            required_asks: Vec::new(),
        }
    }
}

impl Settings {
    /// The day that budgets count `time` towards.
    pub fn day(&self, time: Time) -> jiff::civil::Date {
        time.in_zone(&self.zone).date()
    }

    /// None where no price is configured.
    pub fn cost(&self, model: &ModelRef, usage: Usage) -> Option<f64> {
        let price = self.models.get(model)?.price?;
        let fresh = usage.input.saturating_sub(usage.cached) as f64 * price.input;
        let cached = usage.cached as f64 * price.cached.unwrap_or(price.input);
        Some((fresh + cached + usage.output as f64 * price.output) / 1e6)
    }
}

/// A slash command that sends a prompt. `$ARGUMENTS` in it stands for the text after the command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PromptCommand {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub prompt: String,
    /// The bundle that brings it.
    #[serde(skip)]
    pub plugin: String,
}

#[derive(Clone, Debug)]
pub(crate) struct RequiredAsk {
    pub bundle: String,
    pub tool: String,
    /// One for each of the bundle's servers.
    pub globs: Vec<Glob>,
}

/// Who may use one channel. Empty lists admit nobody.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Access {
    /// They chat anywhere, approve calls and admit others.
    pub owners: Vec<UserId>,
    /// They chat anywhere.
    pub allow_users: Vec<UserId>,
    /// They chat in their own direct messages only.
    pub allow_dms: Vec<UserId>,
    /// Whoever holds one of these chats anywhere.
    pub allow_roles: Vec<RoleId>,
    /// Anyone chats in these groups and their threads.
    pub allow_chats: Vec<ChatId>,
    /// Whether a message in a group must be addressed to the bot; it must if this is unset.
    pub require_mention: Option<bool>,
    /// The same for single groups.
    pub require_mention_in: BTreeMap<ChatId, bool>,
}

impl Access {
    /// Admits these owners and nobody else.
    pub fn owners(owners: impl IntoIterator<Item = UserId>) -> Self {
        Self { owners: owners.into_iter().collect(), ..Self::default() }
    }
}

/// A name with `*` and `?` in it. Letter case is ignored, so that a rule does not miss by a capital.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct Glob(WildMatch);

impl Glob {
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

impl From<String> for Glob {
    fn from(pattern: String) -> Self {
        Self(WildMatch::new_case_insensitive(pattern.trim()))
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.0.to_string()
    }
}

/// Globs over tool names that override the gate's defaults. The strictest match wins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolRules {
    pub allow: Vec<Glob>,
    pub ask: Vec<Glob>,
    pub deny: Vec<Glob>,
}

/// What the built-in tools reach beside the workspace and the skills.
#[derive(Clone, Debug, Default)]
pub(crate) struct Folders {
    pub added: Vec<PathBuf>,
    /// Files with a credential, which stay closed wherever they lie.
    pub private: Vec<PathBuf>,
    /// The sandboxed shell may read and run what is in these.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub plugins: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WebRules {
    /// `host` or `host:port`; these may be fetched even if their address is private.
    pub allow_hosts: Vec<String>,
}

/// A persona with its own model and a narrower reach. The default one has no limits of its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Agent {
    pub model: Option<ModelRef>,
    pub instructions: Option<String>,
    pub skills: Option<Vec<Glob>>,
    pub mcp: AgentServers,
    pub tools: ToolRules,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AgentServers {
    pub servers: Option<Vec<String>>,
}

impl Agent {
    pub fn reaches(&self, server: &str) -> bool {
        self.mcp.servers.as_ref().is_none_or(|servers| servers.iter().any(|name| name == server))
    }

    pub fn has_skill(&self, skill: &str) -> bool {
        self.skills.as_ref().is_none_or(|skills| skills.iter().any(|glob| glob.matches(skill)))
    }
}

/// Gives an agent the turns that match everything that is set.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Route {
    pub agent: String,
    pub channel: Option<String>,
    pub chat: Option<ChatId>,
    pub user: Option<UserId>,
}

/// What a provider does not tell about a model.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ModelSettings {
    pub context_window: Option<u32>,
    pub max_output_tokens: Option<u32>,
    pub price: Option<Price>,
}

/// Per million tokens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Price {
    pub input: f64,
    pub cached: Option<f64>,
    pub output: f64,
}

/// Tokens a day, in and out together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// For each person who is not an owner.
    pub per_person: u64,
    /// For each owner.
    pub per_owner: Option<u64>,
    /// For everyone together.
    pub overall: Option<u64>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { per_person: 500_000, per_owner: None, overall: None }
    }
}

/// What keeps one person or one turn from taking all.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// A longer message is refused.
    pub message_bytes: usize,
    /// For each person.
    pub messages_per_minute: u32,
    /// Messages that wait, in each conversation.
    pub queued_per_person: u32,
    /// Further turns wait in the store.
    pub concurrent_turns: std::num::NonZeroU16,
    /// In one turn.
    pub tool_rounds: u32,
    /// The middle of a longer result is left out.
    pub tool_result_bytes: usize,
    /// Past this, the older part of a conversation is summarised.
    pub history_messages: usize,
    /// The same in tokens.
    pub history_tokens: u32,
    /// Until a request expires as a denial.
    pub approval_secs: u64,
    /// An embedder gives this to `Bash::new`.
    pub(crate) shell_secs: u64,
    /// For running turns to finish at shutdown.
    pub drain_secs: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 256 << 10,
            messages_per_minute: 60,
            queued_per_person: 50,
            concurrent_turns: const { std::num::NonZeroU16::new(256).expect("not zero") },
            tool_rounds: 25,
            tool_result_bytes: 32 << 10,
            history_messages: 150,
            history_tokens: 60_000,
            approval_secs: 24 * 60 * 60,
            shell_secs: 120,
            drain_secs: 8,
        }
    }
}
