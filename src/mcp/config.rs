//! A server's settings.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use url::Url;

use crate::Secrets;

/// How to reach one MCP server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerConfig {
    /// A process or an address.
    pub transport: Transport,
    /// How long a call may go without an answer or progress.
    pub request_timeout: Duration,
    /// How often to check that it still answers.
    pub health_interval: Option<Duration>,
    /// How many failed starts in a row are tried again; without a number, all are.
    pub max_retries: Option<u32>,
    /// The revision to propose.
    pub protocol_version: Option<String>,
    /// Whether a tool that calls itself read-only is believed.
    pub trust_hints: bool,
}

/// How messages get to a server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Transport {
    /// Through a child process, which gets `env` and a small base of our own environment.
    Stdio {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Its variables.
        env: BTreeMap<String, String>,
        /// Where it runs, if not in a private folder.
        cwd: Option<PathBuf>,
    },
    /// Over Streamable HTTP, or the older HTTP+SSE if the server knows only that.
    Http {
        /// The address.
        url: Url,
        /// Sent with every request.
        headers: BTreeMap<String, String>,
        /// Goes straight to the older transport.
        sse: bool,
    },
}

impl ServerConfig {
    /// A server with the default deadlines.
    pub fn new(transport: Transport) -> Self {
        let (request_timeout, health_interval) = (Duration::from_secs(120), Some(Duration::from_secs(60)));
        Self {
            transport,
            request_timeout,
            health_interval,
            max_retries: None,
            protocol_version: None,
            trust_hints: true,
        }
    }

    /// A server that runs as a child process.
    pub fn command(command: &str, args: &[&str]) -> Self {
        let args = args.iter().map(ToString::to_string).collect();
        Self::new(Transport::Stdio { command: command.into(), args, env: BTreeMap::new(), cwd: None })
    }
}

impl Transport {
    pub(crate) fn register_secrets(&self, secrets: &Secrets) {
        let (Self::Stdio { env: named, .. } | Self::Http { headers: named, .. }) = self;
        named.iter().for_each(|(name, value)| secrets.add_named(name, value));
        match self {
            Self::Stdio { args, .. } => {
                let apart = args
                    .iter()
                    .zip(args.iter().skip(1))
                    .filter(|(flag, _)| flag.starts_with('-'))
                    .map(|(flag, value)| (flag.as_str(), value.as_str()));
                apart
                    .chain(args.iter().filter_map(|arg| arg.split_once('=')))
                    .for_each(|(name, value)| secrets.add_named(name, value));
                args.iter().filter_map(|arg| Url::parse(arg).ok()).for_each(|url| secrets.add_in_url(&url));
            }
            Self::Http { url, .. } => secrets.add_in_url(url),
        }
    }
}
