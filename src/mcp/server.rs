//! Keeps one server connected, and its tools in the toolbox.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    ServerConfig,
    connect::{Connection, Opening, Stderr},
    tools::ServerTool,
};
use crate::{
    Secrets,
    text::causes,
    tool::Tool,
    toolbox::{ServerState, Toolbox, legal_name},
};

/// Long enough for `npx` or `uv` to download the server first.
const START_DEADLINE: Duration = Duration::from_secs(120);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub(super) struct Server {
    pub name: String,
    pub config: ServerConfig,
    toolbox: Toolbox,
    secrets: Secrets,
    folder: Option<PathBuf>,
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Server {
    pub fn new(
        name: String,
        config: ServerConfig,
        toolbox: Toolbox,
        secrets: Secrets,
        folders: Option<&Path>,
    ) -> Self {
        let folder = folders.map(|folders| folders.join(legal_name(&name)));
        Self { name, config, toolbox, secrets, folder, connection: Mutex::default() }
    }

    pub fn connection(&self) -> Option<Arc<Connection>> {
        self.connection.lock().clone()
    }

    pub async fn supervise(self: &Arc<Self>, stop: &CancellationToken) {
        let retries = self.config.max_retries.map_or(usize::MAX, |retries| retries as usize);
        let schedule = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_max_delay(LONGEST_PAUSE)
            .with_max_times(retries);
        let mut pauses = schedule.build();
        loop {
            tracing::info!("MCP server {}: connecting", self.name);
            let (stderr, began) = (Stderr::default(), Instant::now());
            let ended = stop.run_until_cancelled(self.serve(&stderr)).await;
            let connection = self.connection.lock().take();
            if let Some(reason) = &ended {
                let reason = self.secrets.redact(format!("{reason}{}", stderr.last_lines())).into_owned();
                tracing::warn!("MCP server {}: {reason}", self.name);
                self.toolbox.set_state(&self.name, ServerState::Failed(reason));
            }
            if let Some(connection) = connection {
                close(connection).await;
                if began.elapsed() > Duration::from_secs(60) {
                    pauses = schedule.build();
                }
            }
            let Some(pause) = ended.and(pauses.next()) else { return };
            if stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return;
            }
        }
    }

    /// Ends with the reason why the connection did. The tools stay listed meanwhile, so prompts do not change.
    async fn serve(self: &Arc<Self>, stderr: &Stderr) -> String {
        let opening = Opening {
            name: &self.name,
            config: &self.config,
            folder: self.folder.as_deref(),
            secrets: &self.secrets,
            stderr,
        };
        let connection = match timeout(START_DEADLINE, opening.open()).await {
            Ok(Ok(connection)) => Arc::new(connection),
            Ok(Err(reason)) => return reason,
            Err(_) => return format!("it did not start within {START_DEADLINE:?}"),
        };
        *self.connection.lock() = Some(connection.clone());
        loop {
            let listed = match timeout(self.config.request_timeout, connection.list_all_tools()).await {
                Ok(Ok(listed)) => listed,
                Ok(Err(error)) => return format!("it did not list its tools: {}", causes(&error)),
                Err(_) => return "it did not list its tools in time".into(),
            };
            tracing::info!("MCP server {}: connected, with {} tools", self.name, listed.len());
            let tools = listed.into_iter().map(|tool| Arc::new(ServerTool::new(self, tool)) as Arc<dyn Tool>);
            self.toolbox.set_tools(Some(&self.name), tools.collect());
            self.toolbox.set_state(&self.name, ServerState::Connected);
            loop {
                if timeout(Duration::from_secs(1), connection.service().lists_changed.notified())
                    .await
                    .is_ok()
                {
                    break;
                } else if connection.is_transport_closed() {
                    return "it exited".into();
                }
            }
        }
    }
}

async fn close(connection: Arc<Connection>) {
    match Arc::try_unwrap(connection) {
        Ok(connection) => _ = connection.cancel().await,
        Err(in_use) => in_use.cancellation_token().cancel(),
    }
}
