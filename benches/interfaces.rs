//! One turn through each interface, with a short and two long streamed replies.

use portunus::{
    Access, Bot, UserId,
    channel::Person,
    provider::{Reply, Request},
    testing::{MemoryChannel, ScriptedProvider},
};

use crate::{
    console::{Console, ON_ANY_PORT},
    fakes::{model::Answer, wire::Say},
    meter::{admit_crowd, median},
    rig::{OWNER, Rig},
};

const SIZES: [usize; 3] = [100, 10_000, 100_000];
const RUNS: u32 = 15;

/// Markdown in pieces of about a token's length, and the word that ends it.
fn reply(bytes: usize) -> (Say, String) {
    let prose = "Some **bold** words, `code` and a [link](https://example.com).\n\n- one\n- two\n\n```sh\nls -l\n```\n\n";
    let (characters, end) =
        (Vec::from_iter(prose.repeat(bytes / prose.len()).chars()), format!("end{}", fastrand::u32(..)));
    let pieces = characters.chunks(4).map(String::from_iter).chain([end.clone()]).collect();
    (Say { pieces, ..Say::default() }, end)
}

async fn row(name: &str, rig: &Rig, mut turn: impl AsyncFnMut(&str)) {
    print!("| {name} ");
    for bytes in SIZES {
        let (replies, mut ends): (Vec<_>, Vec<_>) = (0..RUNS).map(|_| reply(bytes)).unzip();
        rig.model.next(replies.into_iter().rev().map(Answer::Say));
        print!("| {:.1} ", median(rig, RUNS, async |_| turn(&ends.pop().unwrap()).await).await);
    }
    println!("|");
}

pub async fn replies() {
    println!("| A turn, ms | 100 B | 10 kB | 100 kB |\n|---|---|---|---|");
    let roomy = "limits.history_tokens = 1000000\nmodels.'my-openai/test'.context_window = 2000000";
    for (name, mut rig) in [("Telegram", Rig::telegram().await), ("Discord", Rig::discord().await)] {
        admit_crowd(&rig, 0, roomy);
        rig.start().await;
        row(name, &rig, async |end| _ = rig.chat.ask(OWNER, "go", end).await).await;
    }
    let mut rig = Rig::telegram().await;
    rig.configure(roomy, ON_ANY_PORT);
    row("Terminal, with the program's start", &rig, async |end| {
        assert!(rig.run(&["chat", "-m", "go"]).await.stdout.contains(end));
    })
    .await;
    rig.start().await;
    let console = Console::of(&rig).await;
    row("Web", &rig, async |end| _ = tokio::join!(console.say("go"), console.expect(end))).await;
    library(&rig).await;
}

/// In memory, with a scripted model. Each turn is a new person's.
async fn library(rig: &Rig) {
    print!("| Library ");
    for bytes in SIZES {
        let (text, channel) = (reply(bytes).0.pieces.concat(), MemoryChannel::default());
        let model = ScriptedProvider(move |request: &Request<'_>| {
            let speaker = format!("{:?}", request.messages.last())
                .split_once("Ada")
                .unwrap()
                .1
                .chars()
                .take(3)
                .collect::<String>();
            Reply { text: format!("{text} Ada{speaker}"), ..Reply::default() }
        });
        let people = Access::owners((0..RUNS).map(|run| UserId(run.into())));
        let bot = Bot::builder()
            .channel("memory", channel.clone(), people)
            .provider("script", model)
            .model("script/one");
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let running = tokio::spawn(bot.build().unwrap().run(async { _ = stopped.await }));
        let turn = async |run: u32| {
            let name = format!("Ada{run:03}");
            channel.say(&Person::new(UserId(run.into()), &name), "go");
            channel.expect(&name).await;
        };
        print!("| {:.1} ", median(rig, RUNS, turn).await);
        drop(stop);
        running.await.unwrap().unwrap();
    }
    println!("|");
}
