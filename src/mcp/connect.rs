//! Opens one connection to a server.

use std::{collections::VecDeque, path::Path, process::Stdio, sync::Arc};

use futures_util::StreamExt;
use parking_lot::Mutex;
use rmcp::{
    ClientHandler, RoleClient,
    model::{ClientConfig, Implementation, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{process::ChildStderr, sync::Notify};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::{ServerConfig, Transport};
use crate::{
    Secrets,
    text::{causes, one_line},
};

const STDERR_LINES_KEPT: usize = 8;
const STDERR_LINES_LOGGED: usize = 200;

pub(super) type Connection = RunningService<RoleClient, Handler>;

/// Takes what a server sends unasked.
#[derive(Clone, Default)]
pub(super) struct Handler {
    pub lists_changed: Arc<Notify>,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("portunus", env!("CARGO_PKG_VERSION"));
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }
}

/// The last lines that a server wrote to stderr, which usually say why it failed.
#[derive(Clone, Default)]
pub(super) struct Stderr(Arc<Mutex<VecDeque<String>>>);

impl Stderr {
    pub fn last_lines(&self) -> String {
        self.0.lock().iter().map(|line| format!("\n{line}")).collect()
    }

    /// Reads for as long as the server writes, since a full pipe would block it.
    async fn drain(self, server: String, pipe: ChildStderr, secrets: Secrets) {
        let mut lines =
            FramedRead::new(pipe, AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), 16 << 10));
        let (mut count, mut recovering) = (0, false);
        loop {
            match lines.next().await {
                Some(Ok(line)) => {
                    let line = one_line(&secrets.redact(String::from_utf8_lossy(&line)), 300);
                    count += 1;
                    if count <= STDERR_LINES_LOGGED {
                        tracing::debug!("MCP server {server}: {line}");
                    }
                    let mut kept = self.0.lock();
                    kept.extend((!line.is_empty()).then_some(line));
                    let excess = kept.len().saturating_sub(STDERR_LINES_KEPT);
                    kept.drain(..excess);
                }
                // After an overlong line the stream pauses once, and then goes on.
                Some(Err(tokio_util::codec::AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                    recovering = true
                }
                None if std::mem::take(&mut recovering) => {}
                _ => return,
            }
        }
    }
}

pub(super) struct Opening<'a> {
    pub name: &'a str,
    pub config: &'a ServerConfig,
    pub folder: Option<&'a Path>,
    pub secrets: &'a Secrets,
    pub stderr: &'a Stderr,
}

impl Opening<'_> {
    pub async fn open(&self) -> Result<Connection, String> {
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let served = match &self.config.transport {
            Transport::Stdio { command, args, env, cwd } => {
                let program =
                    which::which(command).map_err(|_| format!("the program {command} was not found"))?;
                let mut process = tokio::process::Command::new(program);
                process.args(args).env_clear().envs(crate::vars::inherited()).envs(env).kill_on_drop(true);
                if let Some(folder) = cwd.as_deref().or(self.folder) {
                    let made = if cwd.is_none() {
                        crate::files::create_private_dir(folder)
                    } else {
                        folder.read_dir().map(drop)
                    };
                    made.map_err(|error| format!("its folder {}: {error}", folder.display()))?;
                    process.current_dir(folder);
                }
                let spawned = TokioChildProcess::builder(process).stderr(Stdio::piped()).spawn();
                let (process, pipe) =
                    spawned.map_err(|error| format!("{command} could not be started: {error}"))?;
                pipe.map(|pipe| {
                    tokio::spawn(self.stderr.clone().drain(self.name.into(), pipe, self.secrets.clone()))
                });
                Handler::default().serve_with_lifecycle(process, lifecycle).await
            }
            Transport::Http { url, .. } => {
                let client = crate::net::client(url).build().map_err(|error| causes(&error))?;
                let transport = StreamableHttpClientTransport::with_client(
                    client,
                    StreamableHttpClientTransportConfig::with_uri(url.as_str()),
                );
                Handler::default().serve_with_lifecycle(transport, lifecycle).await
            }
        };
        served.map_err(|error| causes(&error))
    }
}
