//! Tries the token without touching the updates, which belong to whichever bot is running.

use serde::Serialize;
use serde_json::{Value, json};
use teloxide::{ApiError, RequestError, requests::Payload};

use super::{PRIVACY_MODE, Telegram, api::Method, send_error};

#[derive(Serialize)]
struct Identity(Value);

impl Payload for Identity {
    type Output = Value;
    const NAME: &'static str = "GetMe";
}

impl Method for Identity {}

#[derive(Serialize)]
struct Webhook(Value);

impl Payload for Webhook {
    type Output = Value;
    const NAME: &'static str = "GetWebhookInfo";
}

impl Method for Webhook {}

/// What Telegram says of a bot.
pub(crate) struct Account {
    pub username: String,
    pub privacy_warning: Option<&'static str>,
    pub has_webhook: bool,
}

impl Telegram {
    /// None if the token is refused.
    pub(crate) async fn account(&self) -> Result<Option<Account>, String> {
        let me = match Identity(json!({})).send(&self.bot).await {
            Ok(me) => me,
            Err(RequestError::Api(ApiError::InvalidToken)) => return Ok(None),
            Err(error) => return Err(send_error(error, false).to_string()),
        };
        // A proxy may not pass this method on, which says nothing about the token.
        let webhook = Webhook(json!({})).send(&self.bot).await.unwrap_or_default();
        Ok(Some(Account {
            username: me["username"].as_str().unwrap_or_default().into(),
            privacy_warning: (me["can_read_all_group_messages"] != true).then_some(PRIVACY_MODE),
            has_webhook: webhook["url"].as_str().is_some_and(|url| !url.is_empty()),
        }))
    }
}
