//! The page's own files, compiled in. They hold no data, so they need no token.

use axum::{
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
};

const STYLES: &str = concat!(
    include_str!("assets/shell.css"),
    include_str!("assets/chat.css"),
    include_str!("assets/reports.css")
);

pub(super) async fn serve(uri: Uri) -> Response {
    let script = |source| ("text/javascript; charset=utf-8", source);
    let (kind, content) = match uri.path() {
        "/" => ("text/html; charset=utf-8", include_str!("assets/index.html")),
        "/console.css" => ("text/css; charset=utf-8", STYLES),
        "/icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        "/api.js" => script(include_str!("assets/api.js")),
        "/app.js" => script(include_str!("assets/app.js")),
        "/chat.js" => script(include_str!("assets/chat.js")),
        "/dom.js" => script(include_str!("assets/dom.js")),
        "/message.js" => script(include_str!("assets/message.js")),
        "/reports.js" => script(include_str!("assets/reports.js")),
        "/usage.js" => script(include_str!("assets/usage.js")),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    ([(header::CONTENT_TYPE, kind)], content).into_response()
}
