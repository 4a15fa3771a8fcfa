//! MCP content as text and pictures for the model.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{history::Image, tool::ToolOutput};

const MOST_IMAGES: usize = 4;

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn of_result(result: &Value) -> ToolOutput {
    let mut output = of_blocks(list(&result["content"]));
    // Servers are meant to repeat structured content as text, and sending both would double its cost.
    if !result["structuredContent"].is_null() && list(&result["content"]).all(|block| block["type"] != "text")
    {
        output.text = format!("{}\n{}", result["structuredContent"], output.text).trim_end().into();
    }
    ToolOutput { failed: result["isError"] == true, ..output }
}

/// Takes content blocks, and the contents of resources.
pub(super) fn of_blocks<'a>(blocks: impl Iterator<Item = &'a Value>) -> ToolOutput {
    let (mut lines, mut images) = (Vec::new(), Vec::new());
    for block in blocks.map(|block| block.get("resource").unwrap_or(block)) {
        let bytes = block["data"]
            .as_str()
            .or(block["blob"].as_str())
            .and_then(|data| BASE64_STANDARD.decode(data).ok());
        let label = ["name", "uri", "mimeType", "description"]
            .iter()
            .filter_map(|key| block[key].as_str())
            .collect::<Vec<_>>()
            .join(", ");
        lines.push(match (block["text"].as_str(), bytes) {
            (Some(text), _) => text.to_owned(),
            (None, None) => format!("[resource: {label}]"),
            (None, Some(bytes)) => {
                match (Image::new(&bytes).filter(|_| images.len() < MOST_IMAGES), String::from_utf8(bytes)) {
                    (Some(image), _) => {
                        images.push(image);
                        format!("[picture: {label}]")
                    }
                    (None, Ok(text)) if !text.contains('\0') => text,
                    (None, _) => format!("[binary data that cannot be shown: {label}]"),
                }
            }
        });
    }
    ToolOutput { images, ..ToolOutput::text(lines.join("\n")) }
}
