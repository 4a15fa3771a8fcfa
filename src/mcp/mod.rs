//! The MCP client: servers from config files, each under a supervisor that publishes its tools.

mod config;
mod connect;
mod content;
#[cfg(feature = "cli")]
mod entries;
mod server;
mod tools;

use std::{path::PathBuf, sync::Arc};

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

pub use self::config::{ServerConfig, Transport};
#[cfg(feature = "cli")]
pub(crate) use self::entries::{Entry, read_all};
use self::server::Server;
use crate::{
    Secrets,
    toolbox::{ServerState, Toolbox},
};

/// All servers of one bot.
pub(crate) struct Servers(Vec<Arc<Server>>);

impl Servers {
    /// A server whose config is an error shows that as its state. `folder` holds a private folder for each.
    pub fn new(
        configs: Vec<(String, Result<ServerConfig, String>)>,
        toolbox: &Toolbox,
        secrets: &Secrets,
        folder: Option<PathBuf>,
    ) -> Self {
        let mut servers = Vec::new();
        for (name, config) in configs {
            match config {
                Ok(config) => {
                    config.transport.register_secrets(secrets);
                    toolbox.set_state(&name, ServerState::Connecting);
                    servers.push(Arc::new(Server::new(
                        name,
                        config,
                        toolbox.clone(),
                        secrets.clone(),
                        folder.as_deref(),
                    )));
                }
                Err(problem) => {
                    tracing::warn!("MCP server {name}: {problem}");
                    toolbox.set_state(&name, ServerState::Failed(problem));
                }
            }
        }
        Self(servers)
    }

    /// Runs them side by side, and has ended their processes when it returns.
    pub async fn run(&self, stop: &CancellationToken) {
        join_all(self.0.iter().map(|server| Box::pin(server.supervise(stop)))).await;
    }
}
