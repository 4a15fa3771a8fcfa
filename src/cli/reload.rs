//! Applies the config whenever it is saved. One that cannot be used changes nothing.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{Bot, config::Loaded, engine::Engine, settings::Settings, wiring};

/// Two `stat` calls this often cost less than a watcher, which every write to the database beside them would wake.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// An editor may empty the file before it writes it.
const SETTLE: Duration = Duration::from_millis(100);

pub(super) struct Reloader {
    engine: Arc<Engine>,
    settings: watch::Sender<Arc<Settings>>,
    at_start: Loaded,
}

impl Reloader {
    pub fn new(bot: &Bot, at_start: Loaded) -> Self {
        Self { engine: bot.engine.clone(), settings: bot.reconfigure.clone(), at_start }
    }

    pub async fn run(self) -> Infallible {
        let home = &self.at_start.home;
        let (mut seen, mut had_file) =
            (self.at_start.stamp, self.at_start.stamp[0].is_some_and(|(bytes, _)| bytes > 0));
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let now = home.stamp();
            if now == seen {
                continue;
            }
            tokio::time::sleep(SETTLE).await;
            if home.stamp() != now {
                continue;
            }
            seen = now;
            let has_file = now[0].is_some_and(|(bytes, _)| bytes > 0);
            let news = match self.apply(has_file || !had_file).await {
                Ok(pending) => {
                    had_file = has_file;
                    tracing::info!("the config was reloaded");
                    (!pending.is_empty()).then(|| {
                        format!(
                            "The config was reloaded. These changes need a restart: {}.",
                            pending.join(", ")
                        )
                    })
                }
                Err(error) => {
                    Some(format!("The config was not reloaded, so the last good settings stay. {error:#}"))
                }
            };
            if let Some(news) = news {
                tracing::warn!("{news}");
                self.engine.tell_owners(news).await;
            }
        }
    }

    /// Gives the changed keys that only a restart applies.
    async fn apply(&self, file_is_there: bool) -> Result<Vec<String>> {
        // Defaults in place of a lost file would drop its deny rules.
        ensure!(file_is_there, "portunus.toml is gone or empty.");
        let loaded = Loaded::read(self.at_start.home.clone(), self.at_start.secrets.clone())?;
        let mut settings = wiring::settings(&loaded).await?;
        self.settings.send_modify(|current| {
            let terminals = current.access.iter().filter(|(channel, _)| channel.starts_with("terminal"));
            settings.access.extend(terminals.map(|(channel, access)| (channel.clone(), access.clone())));
            *current = Arc::new(settings);
        });
        let changed = fixed_at_start(&self.at_start)
            .into_iter()
            .zip(fixed_at_start(&loaded))
            .filter(|(before, now)| before != now);
        Ok(changed.map(|((key, _), _)| key).collect())
    }
}

fn fixed_at_start(loaded: &Loaded) -> Vec<(String, Value)> {
    let (config, channels) = (&loaded.config, wiring::channel_configs(loaded));
    let connections = ["telegram", "discord"].map(|name| {
        let connection = channels.get(name).map(|it| {
            let token = it.token.as_deref().map(|token| loaded.vars.expand(token).ok());
            json!([token, it.api_url, it.poll_secs, it.allow_roles.is_empty()])
        });
        (format!("the connection of channels.{name}"), json!(connection))
    });
    let keys = [
        ("mcp", json!(config.mcp)),
        ("limits.concurrent_turns", json!(config.limits.concurrent_turns)),
        ("limits.shell_secs", json!(config.limits.shell_secs)),
    ];
    keys.into_iter().map(|(key, value)| (key.into(), value)).chain(connections).collect()
}
