//! Plugin bundles: servers, skills and commands that are installed together. No code of theirs runs in this process.

mod locate;
mod manifest;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::locate::{Origin, prepare};
use crate::{
    install::staging::folder_name,
    settings::{Glob, PromptCommand, RequiredAsk, Settings},
    text::one_line,
};

/// A manifest with every path resolved, as it is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Bundle {
    pub name: String,
    pub version: String,
    pub description: String,
    pub origin: Origin,
    pub commit: Option<String>,
    pub root: PathBuf,
    pub source_manifest: PathBuf,
    /// In the form of `mcp.json`.
    pub mcp_servers: Map<String, Value>,
    pub skills: Vec<PathBuf>,
    pub commands: Vec<PromptCommand>,
    pub settings: Map<String, Value>,
    /// Its servers' tools that always ask, by their own names.
    pub require_human_for: Vec<String>,
    /// The parts that Portunus does not run, or could not use.
    pub skipped: Vec<String>,
}

impl Bundle {
    pub fn record(plugins: &Path, name: &str) -> Result<PathBuf> {
        Ok(plugins.join(folder_name(name)?).join("installed.json"))
    }

    /// None if nothing of that name is installed.
    pub fn read(plugins: &Path, name: &str) -> Result<Option<Self>> {
        let Some(file) = Self::record(plugins, name).ok().filter(|file| file.exists()) else {
            return Ok(None);
        };
        let read = || Ok::<_, anyhow::Error>(serde_json::from_str(&crate::files::read_text(&file)?)?);
        read().with_context(|| file.display().to_string())
    }

    pub fn names(plugins: &Path) -> Vec<String> {
        let folders = std::fs::read_dir(plugins)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<String> =
            folders.filter(|name| Self::record(plugins, name).is_ok_and(|file| file.exists())).collect();
        names.sort();
        names
    }

    pub fn add_to(&self, settings: &mut Settings) {
        settings.commands.extend(self.commands.clone());
        if !self.settings.is_empty() {
            settings.briefing +=
                &format!("\nSettings of the plugin {}: {}", self.name, Value::from(self.settings.clone()));
        }
        for tool in &self.require_human_for {
            let globs: Vec<Glob> =
                self.mcp_servers.keys().map(|server| format!("mcp_{server}_{tool}").into()).collect();
            settings.tools.ask.extend(globs.clone());
            settings.required_asks.push(RequiredAsk { bundle: self.name.clone(), tool: tool.clone(), globs });
        }
    }

    /// A line for everything that it brings, for the person who decides on it.
    pub fn contents(&self) -> Vec<String> {
        let server = |(name, server): (&String, &Value)| {
            let words = ["command", "args", "url"].iter().flat_map(|&key| {
                server[key].as_array().cloned().unwrap_or_else(|| vec![server[key].clone()])
            });
            let words: Vec<String> = words
                .filter_map(|word| {
                    word.as_str()
                        .map(|word| if word.contains(' ') { format!("{word:?}") } else { word.into() })
                })
                .collect();
            let rest = server.as_object().into_iter().flatten().filter(|(key, _)| {
                !["command", "args", "url", "type", "transport", "name"].contains(&key.as_str())
            });
            rest.fold(format!("server {name}: {}", words.join(" ")), |line, (key, value)| {
                format!("{line}\n    {key}: {value}")
            })
        };
        let library = crate::skills::Library { folders: self.skills.clone(), ..Default::default() };
        let mut lines: Vec<String> = self.mcp_servers.iter().map(server).collect();
        lines.extend(
            library
                .load()
                .iter()
                .map(|skill| format!("skill {}: {}", skill.name, one_line(&skill.description, 100))),
        );
        lines.extend(
            self.commands
                .iter()
                .map(|command| format!("command /{}: {}", command.name, one_line(&command.prompt, 100))),
        );
        lines.extend(self.settings.iter().map(|(key, value)| format!("setting {key}: {value}")));
        lines.extend(self.require_human_for.iter().map(|tool| format!("always asks before {tool}")));
        lines.extend(self.skipped.iter().map(|part| format!("not used: {part}")));
        lines
    }
}
