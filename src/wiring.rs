//! Turns a config into a bot. This is the only module that names the adapters.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use jiff::tz::TimeZone;

pub(crate) use crate::channels::Terminal;
use crate::{
    Access, Bot, Builder, Channel, Provider,
    config::{ChannelConfig, Kind, Loaded, PRESETS, ProviderConfig, ResolvedProvider},
    provider::{ErrorKind, ModelRef, OnText, ProviderError, Reply, Request},
    settings::Settings,
    tools::Bash,
};

/// A bot with everything but its channels.
pub(crate) fn builder(loaded: &Loaded, settings: Settings) -> Builder {
    let shell = Bash::new(Duration::from_secs(loaded.config.limits.shell_secs));
    let mut builder = Bot::builder().data(loaded.home.path()).skills(loaded.home.skills()).tool(shell);
    (builder.settings, builder.secrets, builder.vars) =
        (settings, loaded.secrets.clone(), loaded.vars.clone());
    #[cfg(feature = "mcp")]
    {
        let (entries, problems) = mcp_entries(loaded);
        problems.iter().for_each(|problem| tracing::error!("{problem}"));
        let enabled = entries.iter().filter(|entry| entry.is_enabled());
        builder.servers.extend(
            enabled.map(|entry| (entry.name.clone(), entry.resolve(&loaded.vars, loaded.home.path()))),
        );
    }
    builder
}

/// The servers, and what is wrong with the files that could not be read.
#[cfg(feature = "mcp")]
pub(crate) fn mcp_entries(loaded: &Loaded) -> (Vec<crate::mcp::Entry>, Vec<String>) {
    let inline = crate::mcp::Entry::all_in(&serde_json::json!(loaded.config.mcp), &loaded.home.config_file());
    crate::mcp::read_all(Vec::new(), loaded.home.path(), inline.unwrap_or_default())
}

/// All that can change while the bot runs.
pub(crate) async fn settings(loaded: &Loaded) -> Result<Settings> {
    let mut settings = offline_settings(loaded)?;
    if settings.model.is_none() {
        settings.model = default_model(loaded).await;
    }
    Ok(settings)
}

/// The same without looking for a model, so that nothing is contacted.
pub(crate) fn offline_settings(loaded: &Loaded) -> Result<Settings> {
    let config = loaded.config.clone();
    let zone = config.timezone.map(|name| {
        TimeZone::get(&name).with_context(|| {
            format!("`timezone` in portunus.toml: write a name such as Europe/Paris, not {name}")
        })
    });
    let names = PRESETS.iter().map(|preset| preset.name).chain(config.providers.keys().map(String::as_str));
    let provider = |name: &str| {
        resolve_provider(loaded, name)
            .and_then(provider)
            .unwrap_or_else(|problem| Arc::new(Unusable(format!("{problem:#}"))))
    };
    Ok(Settings {
        providers: names.map(|name| (name.into(), provider(name))).collect(),
        access: channel_configs(loaded)
            .into_iter()
            .map(|(name, channel)| (name.into(), channel.access()))
            .collect(),
        agents: config.agents.into_iter().map(|(name, agent)| (name, Arc::new(agent))).collect(),
        zone: zone.transpose()?.unwrap_or_else(TimeZone::system),
        model: config.model,
        fallback: config.fallback,
        models: config.models,
        tools: config.tools,
        routes: config.routes,
        limits: config.limits,
        budget: config.budget,
    })
}

pub(crate) fn resolve_provider(loaded: &Loaded, name: &str) -> Result<ResolvedProvider> {
    loaded.config.providers.get(name).unwrap_or(&ProviderConfig::default()).resolve(name, &loaded.vars)
}

#[cfg(any(feature = "openai", feature = "ollama", feature = "anthropic"))]
fn endpoint(provider: &ResolvedProvider) -> crate::providers::Endpoint {
    let endpoint = crate::providers::Endpoint::new(provider.base_url.clone())
        .api_key(provider.api_key.as_deref().unwrap_or_default());
    provider.idle.into_iter().fold(endpoint, crate::providers::Endpoint::idle_deadline)
}

pub(crate) fn provider(provider: ResolvedProvider) -> Result<Arc<dyn Provider>> {
    match provider.kind {
        #[cfg(feature = "openai")]
        Kind::Openai => {
            let dialect = serde_json::from_value(provider.dialect.as_str().into()).context("`dialect`")?;
            Ok(Arc::new(crate::providers::ChatCompletions::new(endpoint(&provider), dialect)))
        }
        #[cfg(feature = "openai")]
        Kind::OpenaiResponses => Ok(Arc::new(crate::providers::Responses::new(endpoint(&provider)))),
        #[cfg(feature = "anthropic")]
        Kind::Anthropic => Ok(Arc::new(crate::providers::Anthropic::new(endpoint(&provider)))),
        #[cfg(feature = "ollama")]
        Kind::Ollama => Ok(Arc::new(crate::providers::Ollama::new(endpoint(&provider)))),
        #[allow(unreachable_patterns)]
        kind => bail!("this build has no {kind:?} provider"),
    }
}

/// The provider of this name, if it is an Ollama.
#[cfg(feature = "ollama")]
pub(crate) fn ollama(loaded: &Loaded, name: &str) -> Option<crate::providers::Ollama> {
    let provider = resolve_provider(loaded, name).ok().filter(|provider| provider.kind == Kind::Ollama)?;
    Some(crate::providers::Ollama::new(endpoint(&provider)))
}

/// Stands in for a provider that is not set up, and says why when it is asked.
struct Unusable(String);

#[async_trait]
impl Provider for Unusable {
    async fn complete(&self, _: &Request<'_>, _: OnText<'_>) -> Result<Reply, ProviderError> {
        Err(ProviderError::new(ErrorKind::Rejected, &self.0))
    }
}

/// The model of a provider whose key is set, or else one that a local Ollama has.
async fn default_model(loaded: &Loaded) -> Option<ModelRef> {
    let keyed = PRESETS.iter().filter(|preset| loaded.vars.get(preset.key_variable).is_some());
    let hosted = keyed.into_iter().find_map(|preset| {
        Some(ModelRef { provider: preset.name.into(), name: preset.first_choice?.into() })
    });
    #[cfg(feature = "ollama")]
    if hosted.is_none() {
        let ollama = ollama(loaded, "ollama")?;
        let name = tokio::time::timeout(Duration::from_secs(5), ollama.best_installed()).await.ok()??;
        return Some(ModelRef { provider: "ollama".into(), name });
    }
    hosted
}

/// The chat platforms that have a table, or whose usual variable is set.
pub(crate) fn channel_configs(loaded: &Loaded) -> BTreeMap<&'static str, ChannelConfig> {
    let tables = &loaded.config.channels;
    let known = [
        ("telegram", "TELEGRAM_BOT_TOKEN", &tables.telegram),
        ("discord", "DISCORD_BOT_TOKEN", &tables.discord),
    ];
    let configured = known.into_iter().filter_map(|(name, variable, table)| {
        let mut config =
            table.clone().or_else(|| loaded.vars.get(variable).map(|_| ChannelConfig::default()))?;
        config.token.get_or_insert_with(|| format!("${{{variable}}}"));
        (config.enabled != Some(false)).then_some((name, config))
    });
    configured.collect()
}

pub(crate) fn channel(
    loaded: &Loaded,
    name: &str,
    config: &ChannelConfig,
) -> Result<(Arc<dyn Channel>, Access)> {
    let token = loaded.vars.expand(config.token.as_deref().unwrap_or_default()).context("its token")?;
    if token.trim().is_empty() {
        bail!("its token is empty");
    }
    match name {
        #[cfg(feature = "telegram")]
        "telegram" => {
            let poll = Duration::from_secs(config.poll_secs.unwrap_or(30));
            Ok((
                Arc::new(crate::channels::Telegram::with_api(&token, config.api_url.clone(), poll)?),
                config.access(),
            ))
        }
        #[cfg(feature = "discord")]
        "discord" => {
            let discord = crate::channels::Discord::with_api(&token, config.api_url.clone())?;
            Ok((Arc::new(discord.roles_in_dms(!config.allow_roles.is_empty())), config.access()))
        }
        _ => bail!("this build leaves it out"),
    }
}
