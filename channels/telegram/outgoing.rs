//! Our messages in Telegram's form. Styles go as entities beside the text, so there is nothing to escape.

use serde_json::{Value, json};

use crate::{
    channel::{Address, Outgoing},
    text::{Piece, RichText, Style},
};

pub(super) const MAX_SIZE: usize = 4096;
/// Telegram ignores the styles past this many.
const MOST_ENTITIES: usize = 100;

/// Whichever of the text, the number of styles and the links' addresses comes closest to its limit.
pub(super) fn measure(text: &RichText) -> usize {
    let (mut styles, mut addresses) = (0, 0);
    for piece in text.pieces() {
        styles += usize::from(matches!(piece, Piece::Open(_)));
        if let Piece::Open(Style::Link(url)) = piece {
            addresses += url.len();
        }
    }
    text.utf16_len().max(styles * MAX_SIZE / MOST_ENTITIES).max(addresses)
}

pub(super) fn body(at: Address, message: &Outgoing) -> Value {
    // A preview would fetch an address that the model chose.
    let mut body = json!({"chat_id": at.chat, "text": message.text.as_str(), "link_preview_options": {"is_disabled": true}});
    let entities = entities(&message.text);
    if !entities.is_empty() {
        body["entities"] = entities.into();
    }
    if !message.buttons.is_empty() {
        let row: Value = message
            .buttons
            .iter()
            .map(|button| json!({"text": button.label, "callback_data": button.data}))
            .collect();
        body["reply_markup"] = json!({"inline_keyboard": [row]});
    }
    body
}

fn entities(text: &RichText) -> Vec<Value> {
    let (mut entities, mut starts, mut offset) = (Vec::new(), Vec::new(), 0);
    for piece in text.pieces() {
        match piece {
            Piece::Open(_) => starts.push(offset),
            Piece::Text(text) => offset += text.encode_utf16().count(),
            Piece::Close(style) => {
                let mut entity = match style {
                    Style::Bold => json!({"type": "bold"}),
                    Style::Italic => json!({"type": "italic"}),
                    Style::Strike => json!({"type": "strikethrough"}),
                    Style::Code => json!({"type": "code"}),
                    Style::Block(language) => json!({"type": "pre", "language": language}),
                    Style::Link(url) => json!({"type": "text_link", "url": url}),
                    Style::Quote => json!({"type": "blockquote"}),
                };
                let start = starts.pop().unwrap_or(0);
                (entity["offset"], entity["length"]) = (start.into(), (offset - start).into());
                entities.push(entity);
            }
        }
    }
    entities
}
