//! Stands in for the sandbox on systems that have none.

use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    process::Group,
    tool::{ToolContext, ToolError},
};

pub(super) fn is_available() -> bool {
    false
}

pub(super) fn spawn(_: Command, _: &ToolContext) -> Result<(Group, TempDir), ToolError> {
    Err(ToolError("This system has no sandbox.".into()))
}
