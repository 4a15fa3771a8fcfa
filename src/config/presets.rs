//! Providers: the well-known ones, and what a `[providers.NAME]` table makes of a name.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::vars::Vars;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Openai,
    OpenaiResponses,
    Anthropic,
    Ollama,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProviderConfig {
    pub kind: Option<Kind>,
    pub base_url: Option<Url>,
    pub api_key: Option<String>,
    pub dialect: Option<String>,
    pub idle_secs: Option<u64>,
}

pub(crate) struct Preset {
    pub name: &'static str,
    kind: Kind,
    dialect: &'static str,
    base_url: &'static str,
    pub key_variable: &'static str,
    /// The variable by which the vendor's own tools are pointed elsewhere, with the same key.
    url_variable: Option<&'static str>,
    /// The model to use when its key is all that is set.
    pub first_choice: Option<&'static str>,
}

const fn compatible(
    name: &'static str,
    dialect: &'static str,
    base_url: &'static str,
    key_variable: &'static str,
) -> Preset {
    Preset {
        name,
        kind: Kind::Openai,
        dialect,
        base_url,
        key_variable,
        url_variable: None,
        first_choice: None,
    }
}

pub(crate) const PRESETS: [Preset; 12] = [
    Preset {
        kind: Kind::Anthropic,
        url_variable: Some("ANTHROPIC_BASE_URL"),
        first_choice: Some("claude-sonnet-5-5"),
        ..compatible("anthropic", "common", "https://api.anthropic.com", "ANTHROPIC_API_KEY")
    },
    Preset {
        kind: Kind::OpenaiResponses,
        url_variable: Some("OPENAI_BASE_URL"),
        first_choice: Some("gpt-5.6"),
        ..compatible("openai", "openai", "https://api.openai.com/v1", "OPENAI_API_KEY")
    },
    Preset {
        kind: Kind::Ollama,
        url_variable: Some("OLLAMA_HOST"),
        ..compatible("ollama", "common", "http://127.0.0.1:11434", "OLLAMA_API_KEY")
    },
    compatible("openrouter", "openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    compatible(
        "gemini",
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
    ),
    compatible("deepseek", "deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    compatible("groq", "openai", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    compatible("mistral", "mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    compatible("xai", "common", "https://api.x.ai/v1", "XAI_API_KEY"),
    compatible("lmstudio", "local", "http://127.0.0.1:1234/v1", "LM_API_TOKEN"),
    compatible("vllm", "local", "http://127.0.0.1:8000/v1", "VLLM_API_KEY"),
    compatible("llamacpp", "local", "http://127.0.0.1:8080/v1", "LLAMA_API_KEY"),
];

#[derive(Clone, PartialEq)]
pub(crate) struct ResolvedProvider {
    pub kind: Kind,
    pub dialect: String,
    pub base_url: Url,
    pub api_key: Option<String>,
    pub idle: Option<Duration>,
}

impl ProviderConfig {
    pub fn resolve(&self, name: &str, vars: &Vars) -> Result<ResolvedProvider> {
        let preset = PRESETS.iter().find(|preset| preset.name == name);
        let usual_url = preset.map(|preset| preset.url(vars)).transpose()?;
        let base_url = self
            .base_url
            .clone()
            .or(usual_url.clone())
            .with_context(|| format!("`providers.{name}` needs a base_url"))?;
        if !["http", "https"].contains(&base_url.scheme()) {
            bail!("`providers.{name}.base_url` must start with http:// or https://");
        }
        // The usual key goes only to the usual address.
        let at_usual_address =
            preset.filter(|_| usual_url.is_some_and(|usual| usual.origin() == base_url.origin()));
        let api_key = match (&self.api_key, at_usual_address) {
            (Some(key), _) => Some(vars.expand(key).with_context(|| format!("`providers.{name}.api_key`"))?),
            (None, Some(preset))
                if preset.base_url.starts_with("https")
                    && Url::parse(preset.base_url)?.origin() == base_url.origin() =>
            {
                Some(
                    vars.get(preset.key_variable)
                        .with_context(|| format!("{} is not set", preset.key_variable))?,
                )
            }
            (None, preset) => preset.and_then(|preset| vars.get(preset.key_variable)),
        };
        let kind = self.kind.or(preset.map(|preset| preset.kind)).unwrap_or(Kind::Openai);
        // A table of another name that points at a known service still speaks its dialect.
        let known = preset.or_else(|| {
            PRESETS.iter().find(|preset| {
                preset.base_url.starts_with("https") && base_url.as_str().starts_with(preset.base_url)
            })
        });
        let dialect =
            self.dialect.as_deref().or(known.map(|preset| preset.dialect)).unwrap_or("common").to_lowercase();
        Ok(ResolvedProvider {
            kind,
            dialect,
            base_url,
            api_key,
            idle: self.idle_secs.map(Duration::from_secs),
        })
    }
}

impl Preset {
    fn url(&self, vars: &Vars) -> Result<Url> {
        let Some((variable, value)) = self.url_variable.and_then(|name| Some((name, vars.get(name)?))) else {
            return Ok(self.base_url.parse()?);
        };
        let invalid = || format!("{variable} is not an address");
        if value.contains("://") {
            return value.trim().parse().with_context(invalid);
        }
        // OLLAMA_HOST is also the server's own setting: a bare host or port, often 0.0.0.0.
        let host = value.trim().replace("0.0.0.0", "127.0.0.1");
        let mut url =
            Url::parse(&format!("http://{}{host}", if host.starts_with(':') { "127.0.0.1" } else { "" }))
                .with_context(invalid)?;
        if url.port().is_none() && !host.ends_with(":80") {
            _ = url.set_port(Url::parse(self.base_url)?.port());
        }
        Ok(url)
    }
}
