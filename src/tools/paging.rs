//! Gives a long text in parts that the engine need not shorten.

use crate::tool::{ToolContext, ToolError};

/// For the line that says where to go on.
const NOTE_BYTES: usize = 200;

pub(super) fn page_bytes(context: &ToolContext) -> usize {
    context.settings.limits.tool_result_bytes.saturating_sub(NOTE_BYTES).max(NOTE_BYTES)
}

/// The page for `window`, which starts `offset` bytes into a text of `total` bytes.
pub(super) fn page(window: &[u8], offset: u64, total: u64) -> Result<String, ToolError> {
    if offset > total {
        return Err(ToolError(format!("The offset is past the end, which is at {total}.")));
    }
    if offset + window.len() as u64 >= total {
        return Ok(String::from_utf8_lossy(window).into());
    }
    // Between lines or words if it can be, since half of a secret would not be redacted.
    let last = |wanted: fn(&u8) -> bool| window.iter().rposition(wanted).filter(|at| *at > window.len() / 2);
    let between = last(|byte| *byte == b'\n').or_else(|| last(u8::is_ascii_whitespace)).map(|at| at + 1);
    let length = between.or_else(|| last(|byte| byte & 0xc0 != 0x80)).unwrap_or(window.len());
    let text = String::from_utf8_lossy(window.get(..length).unwrap_or(window));
    Ok(format!("{text}\n[{total} bytes in all; go on with offset {}]", offset + length as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_ends_after_a_line_or_else_between_characters() {
        assert_eq!(
            page(b"one two\nth", 5, 99).unwrap(),
            "one two\n\n[99 bytes in all; go on with offset 13]"
        );
        assert!(page(&"漢字漢字".as_bytes()[..11], 0, 12).unwrap().starts_with("漢字漢\n[12 bytes"));
        assert!(page(b"", u64::MAX, 3).is_err());
    }
}
