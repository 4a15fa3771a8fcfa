//! A conversation as a model sees it.
//!
//! A call and its result are one value, so no history can hold one without the other.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The arguments of a tool call.
pub type Arguments = Map<String, Value>;

/// One step of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// What a person wrote, or what the runtime tells the model.
    User(UserMessage),
    /// What the model said and did.
    Assistant(AssistantMessage),
}

impl Message {
    /// A user message of plain text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(UserMessage { text: text.into() })
    }
}

/// Input for the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UserMessage {
    /// The words, with their time and speaker.
    pub text: String,
}

/// One reply of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    /// What it said; empty if it only called tools.
    pub text: String,
    /// The tools that it called, with their results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exchanges: Vec<Exchange>,
    /// The provider's own [`Reply::opaque`](crate::provider::Reply::opaque). No other model ever gets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
}

/// A tool call and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    /// What the model asked for.
    pub call: ToolCall,
    /// What it got.
    pub output: ToolOutput,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs the call with its result on the wire.
    pub id: String,
    /// The name that the model used.
    pub name: String,
    /// The arguments that it gave.
    pub arguments: Arguments,
}

/// What a tool gives back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolOutput {
    /// For the model to read.
    pub text: String,
    /// Whether the text reports a failure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

impl ToolOutput {
    /// The result of a call that worked.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), failed: false }
    }

    /// Why a call did not work.
    pub fn failure(text: impl Into<String>) -> Self {
        Self { text: text.into(), failed: true }
    }
}
