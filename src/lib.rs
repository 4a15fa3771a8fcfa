//! A chat-agent runtime: it connects chat platforms to language models, offers the model skills and MCP
//! tools, and asks an owner in the chat before anything risky runs.
//!
//! Build a [`Bot`] from a [`Channel`], a [`Provider`] and any [`Tool`]s.

pub mod channel;
#[path = "../channels/mod.rs"]
pub mod channels;
#[cfg(feature = "cli")]
pub mod cli;
pub mod history;
pub mod host;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "cli")]
pub mod plugin;
pub mod provider;
#[cfg(any(feature = "openai", feature = "ollama", feature = "anthropic"))]
#[path = "../providers/mod.rs"]
pub mod providers;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod tool;
pub mod tools;

#[cfg(any(feature = "tls", feature = "web", feature = "cli"))]
mod address;
mod bot;
#[cfg(feature = "cli")]
mod bundles;
#[cfg(feature = "cli")]
mod config;
mod engine;
mod files;
mod function;
mod id;
#[cfg(feature = "cli")]
mod install;
#[cfg(feature = "cli")]
mod loose_json;
mod media;
#[cfg(feature = "tls")]
#[cfg_attr(not(feature = "http"), allow(unused))]
mod net;
mod process;
mod schedule;
mod schema;
mod search;
mod secrets;
mod settings;
mod skills;
mod store;
mod toolbox;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod vars;
#[cfg(feature = "cli")]
mod wiring;

/// Makes doctests of the manual's Rust samples.
#[cfg(all(doctest, feature = "telegram", feature = "ollama", feature = "terminal", feature = "testing"))]
#[doc = include_str!("../docs/embedding.md")]
struct Manual;

pub use async_trait::async_trait;
pub use schemars;
pub use serde_json;
pub use url;

use self::secrets::Secrets;
pub use self::{
    bot::{Bot, Builder, Error},
    channel::Channel,
    id::{ChatId, ConversationId, MessageId, RoleId, ThreadId, Time, UserId},
    provider::Provider,
    settings::{Access, Budget, Limits},
    store::StoreError,
    tool::Tool,
};
