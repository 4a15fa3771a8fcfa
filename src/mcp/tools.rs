//! A server's tool as one of ours.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use rmcp::model::CallToolRequestParams;
use tokio::time::timeout;

use super::{content, server::Server};
use crate::tool::{Arguments, Risk, Tool, ToolContext, ToolError, ToolOutput, ToolSpec};

pub(super) struct ServerTool {
    server: Weak<Server>,
    spec: ToolSpec,
}

impl ServerTool {
    pub fn new(server: &Arc<Server>, tool: rmcp::model::Tool) -> Self {
        let read_only = tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true);
        let risk = if read_only && server.config.trust_hints { Risk::Reads } else { Risk::Acts };
        let description =
            tool.description.as_deref().or(tool.title.as_deref()).unwrap_or_default().trim().to_owned();
        let spec = ToolSpec {
            name: tool.name.into(),
            description,
            parameters: Arc::unwrap_or_clone(tool.input_schema).into(),
            risk,
        };
        Self { server: Arc::downgrade(server), spec }
    }
}

#[async_trait]
impl Tool for ServerTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let gone = || ToolError("Not run: its server is not connected.".into());
        let server = self.server.upgrade().ok_or_else(gone)?;
        let connection = server.connection().ok_or_else(gone)?;
        let call = connection
            .call_tool(CallToolRequestParams::new(self.spec.name.clone()).with_arguments(arguments));
        match timeout(server.config.request_timeout, call).await {
            Ok(Ok(result)) => Ok(content::of_result(&serde_json::to_value(result)?)),
            Ok(Err(rmcp::ServiceError::McpError(error))) => Err(ToolError(error.message.into())),
            Ok(Err(error)) => Err(ToolError(format!("Outcome unknown: {error}."))),
            Err(_) => Err(ToolError(format!(
                "Outcome unknown: no answer within {:?}.",
                server.config.request_timeout
            ))),
        }
    }
}
