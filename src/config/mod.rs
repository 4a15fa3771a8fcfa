//! `portunus.toml`: its keys, and how it is read.

mod home;
mod presets;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use url::Url;

pub(crate) use self::{
    home::Home,
    presets::{Kind, PRESETS, ProviderConfig, ResolvedProvider},
};
use crate::{
    Access, ChatId, RoleId, Secrets, UserId,
    files::read_text,
    provider::ModelRef,
    settings::{Agent, Budget, Limits, ModelSettings, Route, ToolRules},
    text::suggestion,
    vars::Vars,
};

/// These are expanded where they are used, so that an unset variable stops only what needs it.
const EXPANDED_LATER: [&str; 4] = ["token", "api_key", "mcp", "instructions"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub model: Option<ModelRef>,
    pub fallback: Vec<ModelRef>,
    pub timezone: Option<String>,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: BTreeMap<ModelRef, ModelSettings>,
    pub channels: Channels,
    pub mcp: Mcp,
    pub agents: BTreeMap<String, Agent>,
    pub routes: Vec<Route>,
    pub tools: ToolRules,
    pub limits: Limits,
    pub budget: Budget,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Channels {
    pub telegram: Option<ChannelConfig>,
    pub discord: Option<ChannelConfig>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ChannelConfig {
    pub enabled: Option<bool>,
    pub token: Option<String>,
    pub api_url: Option<Url>,
    pub poll_secs: Option<u64>,
    pub owners: Vec<UserId>,
    pub allow_users: Vec<UserId>,
    pub allow_roles: Vec<RoleId>,
    pub allow_chats: Vec<ChatId>,
    pub require_mention: Option<bool>,
    pub chats: BTreeMap<ChatId, ChatConfig>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ChatConfig {
    pub require_mention: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Mcp {
    pub servers: serde_json::Map<String, Value>,
    #[serde(alias = "defaultProtocolVersion")]
    pub default_protocol_version: Option<String>,
}

impl ChannelConfig {
    pub fn access(&self) -> Access {
        Access {
            owners: self.owners.clone(),
            allow_users: self.allow_users.clone(),
            allow_roles: self.allow_roles.clone(),
            allow_chats: self.allow_chats.clone(),
            require_mention: self.require_mention,
            require_mention_in: self
                .chats
                .iter()
                .map(|(&chat, config)| (chat, config.require_mention))
                .collect(),
        }
    }
}

/// A home with its files read.
pub(crate) struct Loaded {
    pub home: Home,
    pub vars: Vars,
    pub secrets: Secrets,
    pub config: Config,
    /// Taken before the files were read, so that no later change is missed.
    pub stamp: home::Stamp,
}

impl Loaded {
    /// A missing file is an empty one. Nothing is made or contacted.
    pub fn read(home: Home, secrets: Secrets) -> Result<Self> {
        let (stamp, vars, file) = (home.stamp(), home.vars(&secrets)?, home.config_file());
        let config = Config::read(&file, &vars, &secrets).with_context(|| file.display().to_string())?;
        Ok(Self { home, vars, secrets, config, stamp })
    }
}

impl Config {
    fn read(file: &Path, vars: &Vars, secrets: &Secrets) -> Result<Self> {
        if file.exists() { Self::parse(&read_text(file)?, vars, secrets) } else { Ok(Self::default()) }
    }

    pub fn parse(toml: &str, vars: &Vars, secrets: &Secrets) -> Result<Self> {
        let source = config::File::from_str(toml, config::FileFormat::Toml);
        let mut tree: Value = config::Config::builder()
            .add_source(source)
            .build()
            .map_err(without_excerpt)?
            .try_deserialize()?;
        expand(&mut tree, "", vars, secrets)?;
        let config: Self = typed(tree)?;
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        if let Some(name) =
            self.providers.keys().find(|name| name.contains('/') || **name != name.to_lowercase())
        {
            bail!("`providers.{name}`: a provider's name is in lower case and has no slash");
        }
        let providers =
            || self.providers.keys().map(String::as_str).chain(PRESETS.iter().map(|preset| preset.name));
        let of_agents = self.agents.values().filter_map(|agent| agent.model.as_ref());
        for model in self.model.iter().chain(&self.fallback).chain(self.models.keys()).chain(of_agents) {
            if !providers().any(|name| name == model.provider) {
                bail!(
                    "the model `{model}` needs a [providers.{}] table.{}",
                    model.provider,
                    suggestion(&model.provider, providers())
                );
            }
        }
        if let Some(Route { agent, .. }) =
            self.routes.iter().find(|route| !self.agents.contains_key(&route.agent))
        {
            bail!(
                "a route names the agent `{agent}`, which has no table.{}",
                suggestion(agent, self.agents.keys().map(String::as_str))
            );
        }
        Ok(())
    }
}

/// The parser's message quotes the line, which may hold a secret that is not known as one yet.
fn without_excerpt(error: config::ConfigError) -> anyhow::Error {
    let message = error.to_string();
    let is_excerpt = |line: &&str| {
        line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).trim_start().starts_with('|')
    };
    anyhow!(
        "{}",
        message
            .lines()
            .filter(|line| !is_excerpt(line) && !line.trim().is_empty())
            .collect::<Vec<_>>()
            .join(": ")
    )
}

fn expand(value: &mut Value, key: &str, vars: &Vars, secrets: &Secrets) -> Result<()> {
    match value {
        Value::String(text) if EXPANDED_LATER.contains(&key) => {
            let known = vars.expand(text).ok().filter(|_| key == "token" || key == "api_key");
            known.iter().for_each(|secret| secrets.add(secret));
        }
        _ if EXPANDED_LATER.contains(&key) => {}
        Value::String(text) => {
            *text = vars.expand(text).with_context(|| format!("`{key}`"))?;
            secrets.add_named(key, text);
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| expand(item, key, vars, secrets))?,
        Value::Object(table) => {
            table.iter_mut().try_for_each(|(key, item)| expand(item, key, vars, secrets))?
        }
        _ => {}
    }
    Ok(())
}

/// Deserialises with errors that name the key, and the key that was probably meant.
pub(crate) fn typed<T: DeserializeOwned>(tree: Value) -> Result<T> {
    serde_path_to_error::deserialize(tree).map_err(|error| {
        let (path, message) = (error.path().to_string(), error.inner().to_string());
        let mut quoted = message.split('`').skip(1).step_by(2);
        match quoted.next().filter(|_| message.starts_with("unknown field")) {
            Some(typo) => match suggestion(typo, quoted.clone()) {
                none if none.is_empty() => anyhow!(
                    "unknown key `{path}`. The keys there are: {}.",
                    quoted.collect::<Vec<_>>().join(", ")
                ),
                hint => anyhow!("unknown key `{path}`.{hint}"),
            },
            None => anyhow!("`{path}`: {message}"),
        }
    })
}
