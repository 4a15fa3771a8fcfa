//! Takes updates that Telegram posts to us. A request is answered once its update is stored.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use url::Url;

/// Far above the largest update, whose text has at most 4,096 characters.
const LARGEST_UPDATE: usize = 1 << 20;

/// Where Telegram sends updates, in place of being polled for them.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// The public HTTPS address, from which your proxy forwards to `listen`.
    pub url: Url,
    /// Where to take plain HTTP.
    pub listen: SocketAddr,
    /// 16 to 256 of `A-Z`, `a-z`, `0-9`, `_` and `-`. Whoever knows it can write in anyone's name.
    pub secret: String,
}

impl Webhook {
    pub(super) fn has_usable_secret(&self) -> bool {
        (16..=256).contains(&self.secret.len())
            && self.secret.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    }

    /// `take` gives whether the update was stored.
    pub(super) fn router<F: Future<Output = bool> + Send>(
        &self,
        take: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Router {
        let shared = Arc::new((self.secret.clone(), take));
        Router::new().fallback(async move |request: Request| -> Response {
            let (secret, take) = &*shared;
            let given = request.headers().get("x-telegram-bot-api-secret-token");
            if !given.is_some_and(|given| given.as_bytes().ct_eq(secret.as_bytes()).into()) {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            let body: Bytes =
                axum::body::to_bytes(request.into_body(), LARGEST_UPDATE).await.unwrap_or_default();
            match serde_json::from_slice(&body) {
                Ok(update) => match take(update).await {
                    true => Json(json!({})).into_response(),
                    false => StatusCode::SERVICE_UNAVAILABLE.into_response(),
                },
                Err(_) => StatusCode::BAD_REQUEST.into_response(),
            }
        })
    }
}
