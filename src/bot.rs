//! Puts a bot together from its parts, and runs it.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use tokio::sync::{mpsc, watch};

use crate::{
    Access, Secrets, StoreError,
    channel::Channel,
    engine::{Engine, Link, Parts},
    host::{Activity, Call, Ruling},
    provider::{BadModelRef, Provider},
    settings::Settings,
    store::{Fuse, Location, OpenStore, Signal, Store},
    tool::Tool,
    toolbox::Toolbox,
};

pub(crate) const DATABASE: &str = "portunus.db";

/// Why a bot could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store could not be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A model's name lacks its provider.
    #[error(transparent)]
    Model(#[from] BadModelRef),
    /// No channel is left; the text has a remedy for each.
    #[error("{0}")]
    Channels(String),
}

/// The parts of a [`Bot`].
#[derive(Default)]
pub struct Builder {
    pub(crate) settings: Settings,
    pub(crate) secrets: Secrets,
    model: Option<String>,
    channels: BTreeMap<String, Link>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    data: Option<PathBuf>,
    pub(crate) store: Option<Location>,
    #[cfg(feature = "mcp")]
    pub(crate) servers: Vec<(String, Result<crate::mcp::ServerConfig, String>)>,
    pub(crate) fuse: Option<Fuse>,
}

impl Builder {
    /// Adds a channel. Its conversations are stored under `name`, so keep that the same.
    pub fn channel(self, name: &str, channel: impl Channel, access: Access) -> Self {
        self.shared_channel(name, Arc::new(channel), access)
    }

    pub(crate) fn shared_channel(mut self, name: &str, channel: Arc<dyn Channel>, access: Access) -> Self {
        self.channels.insert(name.into(), Link::new(channel));
        self.settings.access.insert(name.into(), access);
        self
    }

    /// Adds a provider, whose models are then written `name/model`.
    pub fn provider(mut self, name: &str, provider: impl Provider) -> Self {
        self.settings.providers.insert(name.to_lowercase(), Arc::new(provider));
        self
    }

    /// Chooses the model, as `provider/model`.
    pub fn model(self, model: &str) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Replaces the sentence that tells the model who it is.
    pub fn instructions(mut self, text: &str) -> Self {
        Arc::make_mut(self.settings.agents.entry("default".into()).or_default()).instructions =
            Some(text.into());
        self
    }

    /// Rules on each tool call in place of the gate's defaults; `None` leaves a call to them.
    /// It runs inside the store's transaction, so it must be quick.
    pub fn policy(mut self, policy: impl Fn(&Call<'_>) -> Option<Ruling> + Send + Sync + 'static) -> Self {
        self.settings.policy = Some(Arc::new(policy));
        self
    }

    /// Adds a folder of skills. Where names repeat, the earlier folder wins.
    pub fn skills(mut self, folder: impl Into<PathBuf>) -> Self {
        Arc::make_mut(&mut self.settings.skills).folders.push(folder.into());
        self
    }

    /// Adds an MCP server.
    #[cfg(feature = "mcp")]
    pub fn mcp_server(mut self, name: &str, config: crate::mcp::ServerConfig) -> Self {
        self.servers.push((name.into(), Ok(config)));
        self
    }

    /// Keeps the store and the workspaces in this folder. Without it, all is in memory and no file is made.
    pub fn data(self, folder: impl Into<PathBuf>) -> Self {
        Self { data: Some(folder.into()), ..self }
    }

    /// Keeps the store in PostgreSQL. Bots that share a database are replicas of one another.
    #[cfg(feature = "postgres")]
    pub fn postgres(self, url: &str) -> Self {
        Self { store: Some(Location::Postgres(url.into())), ..self }
    }

    /// Keeps a credential out of history, prompts and chats.
    pub fn secret(self, secret: &str) -> Self {
        self.secrets.add(secret);
        self
    }

    /// Opens the store. Nothing is started or contacted before [`Bot::run`].
    pub fn build(mut self) -> Result<Bot, Error> {
        self.settings.model = self.model.map(|model| model.parse()).transpose()?.or(self.settings.model);
        let within_data = |name: &str| self.data.as_ref().map(|folder| folder.join(name));
        if let Some(folder) = &self.data {
            crate::files::create_private_dir(folder)
                .map_err(|error| StoreError::Unavailable(format!("{}: {error}", folder.display())))?;
        }
        let (signals, signals_due) = mpsc::unbounded_channel();
        let location = self.store.or(within_data(DATABASE).map(Location::File)).unwrap_or(Location::Memory);
        let store = Store::open(location, signals.clone(), self.fuse)?;
        let toolbox = Toolbox::default();
        #[cfg(feature = "mcp")]
        let servers = crate::mcp::Servers::new(self.servers, &toolbox, &self.secrets, self.data.as_deref());
        let (reconfigure, settings) = watch::channel(Arc::new(self.settings));
        let (channels, secrets, workspaces) = (self.channels, self.secrets, within_data("workspaces"));
        let engine = Engine::new(Parts {
            store: store.clone(),
            signals,
            settings,
            channels,
            toolbox,
            tools: self.tools,
            secrets,
            workspaces,
        });
        Ok(Bot {
            engine,
            signals_due,
            reconfigure,
            #[cfg(feature = "mcp")]
            servers,
            store,
        })
    }
}

/// A chat agent, ready to run.
pub struct Bot {
    pub(crate) engine: Arc<Engine>,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub(crate) reconfigure: watch::Sender<Arc<Settings>>,
    signals_due: mpsc::UnboundedReceiver<Signal>,
    #[cfg(feature = "mcp")]
    servers: crate::mcp::Servers,
    store: OpenStore,
}

impl Bot {
    /// Begins with no channel, model or tool.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// What happens from now on. A receiver that falls 64 behind misses the oldest.
    pub fn activity(&self) -> tokio::sync::broadcast::Receiver<Activity> {
        self.engine.activity.subscribe()
    }

    /// For each channel without an owner, its name and a new code. `/pair CODE` in a DM makes the sender its owner.
    pub async fn pairing_codes(&self) -> Result<Vec<(String, String)>, Error> {
        Ok(self.engine.open_pairing().await?)
    }

    /// Serves until `shutdown` completes or every channel has ended, then lets running turns finish and closes
    /// the store.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let _closed_last = self.store;
        let serving = self.engine.run(self.signals_due, shutdown);
        #[cfg(feature = "mcp")]
        let serving = self.servers.during(serving);
        Box::pin(serving).await
    }

    /// Runs the servers, and no channel, for as long as `work` takes.
    #[cfg(feature = "cli")]
    pub(crate) async fn with_tools<T>(&self, work: impl AsyncFnOnce(&Arc<Engine>) -> T) -> T {
        let working = work(&self.engine);
        #[cfg(feature = "mcp")]
        let working = self.servers.during(working);
        working.await
    }
}
