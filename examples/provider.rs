//! A provider of your own. In place of a model it has a rule: it shouts back.
//!
//! `cargo run --example provider -- hello there`

use portunus::{
    Access, Bot, Provider, async_trait,
    channels::Terminal,
    history::Message,
    provider::{ErrorKind, OnText, ProviderError, Reply, Request},
};

struct Shout;

#[async_trait]
impl Provider for Shout {
    async fn complete(&self, request: &Request<'_>, on_text: OnText<'_>) -> Result<Reply, ProviderError> {
        let Some(Message::User(newest)) = request.messages.last() else {
            // The kind tells the engine whether to try again, shorten the prompt or give up.
            return Err(ProviderError::new(ErrorKind::Rejected, "there is nothing to shout back"));
        };
        // The engine has put the time and the speaker before the words.
        let text = newest.text.to_uppercase();
        text.split_inclusive(' ').for_each(on_text);
        Ok(Reply::text(text))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), portunus::Error> {
    let message = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    let bot = Bot::builder()
        .channel("terminal", Terminal::once(message), Access::owners([Terminal::USER]))
        .provider("shout", Shout)
        .model("shout/loud")
        .build()?;
    bot.run(std::future::pending()).await
}
