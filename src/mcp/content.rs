//! MCP content as text for the model.

use serde_json::Value;

use crate::tool::ToolOutput;

pub(super) fn of_result(result: &Value) -> ToolOutput {
    let mut text =
        result["content"].as_array().into_iter().flatten().map(of_block).collect::<Vec<_>>().join("\n");
    if text.is_empty() && !result["structuredContent"].is_null() {
        text = result["structuredContent"].to_string();
    }
    ToolOutput { text, failed: result["isError"] == true }
}

fn of_block(block: &Value) -> String {
    let block = block.get("resource").unwrap_or(block);
    let member = |key: &str| block[key].as_str().unwrap_or_default();
    match block["text"].as_str() {
        Some(text) => text.into(),
        None => format!("[{} {} {}]", member("type"), member("mimeType"), member("uri")),
    }
}
