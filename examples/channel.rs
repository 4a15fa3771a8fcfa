//! A channel of your own: it plays a list of messages, and prints the answers of a scripted model.
//!
//! `cargo run --example channel -- hello /status`

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use portunus::{
    Access, Bot, Channel, MessageId, Time, UserId, async_trait,
    channel::{Address, Event, Inbox, Incoming, ListenError, Outgoing, Person, Profile, SendError, Tone},
    provider::{Reply, Request},
    testing::ScriptedProvider,
};

const ADA: UserId = UserId(1);

struct Playlist {
    /// Made once, so that the engine knows them for repeats if `listen` is called again.
    messages: Vec<Incoming>,
    last_id: AtomicI64,
}

#[async_trait]
impl Channel for Playlist {
    fn profile(&self) -> Profile {
        // The engine splits longer answers.
        Profile { max_size: 400, ..Profile::default() }
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), ListenError> {
        inbox.alive();
        for message in &self.messages {
            // Once this returns the message is stored, and a real platform may be told that it arrived.
            inbox.receive(Event::Message(message.clone())).await?;
            inbox.idle().await;
        }
        Ok(())
    }

    async fn send(&self, _: Address, message: &Outgoing) -> Result<MessageId, SendError> {
        show(message);
        Ok(MessageId(self.last_id.fetch_add(1, Ordering::Relaxed)))
    }

    async fn edit(&self, _: Address, _: MessageId, message: &Outgoing) -> Result<(), SendError> {
        show(message);
        Ok(())
    }
}

/// A printed line cannot be edited, so whatever an edit would replace is left out.
fn show(message: &Outgoing) {
    if !matches!(message.tone, Tone::Draft | Tone::Status) {
        println!("bot: {}", message.text.as_str());
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), portunus::Error> {
    let written = |(id, text)| {
        Incoming::new(MessageId(id), Time::now(), Address::direct(ADA), Person::new(ADA, "Ada"), text)
    };
    let messages = (1..).zip(std::env::args().skip(1)).map(written).collect();
    let model = ScriptedProvider(|_: &Request<'_>| Reply::text("I am a script, and I heard you."));
    let bot = Bot::builder()
        .channel("playlist", Playlist { messages, last_id: AtomicI64::new(1) }, Access::owners([ADA]))
        .provider("scripted", model)
        .model("scripted/demo")
        .build()?;
    bot.run(std::future::pending()).await
}
