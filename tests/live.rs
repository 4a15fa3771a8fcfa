//! Tests against real servers. `.ci/run` installs and starts them, and says where in these variables.

use serde_json::json;

use crate::{
    fakes::wire::Protocol,
    rig::{OWNER, Rig},
};

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this test through .ci/run"))
}

/// The words of a model this small cannot be foreseen, but its token counts show what it was sent.
#[tokio::test]
#[ignore = "needs a real Ollama"]
async fn one_conversation_goes_through_every_protocol_of_a_real_ollama() {
    let (mut rig, url, model) =
        (Rig::telegram().await, variable("LIVE_OLLAMA_URL"), variable("LIVE_OLLAMA_MODEL"));
    let name = |protocol: Protocol| format!("my-{}/{model}", protocol.kind());
    let short_answers =
        Protocol::ALL.map(|protocol| format!("models.'{}'.max_output_tokens = 40\n", name(protocol)));
    rig.configure(&short_answers.concat(), "");
    rig.edit_config(&rig.model.url, &url);
    rig.start().await;
    let mut prompt_tokens = 0;
    for protocol in Protocol::ALL {
        rig.chat.ask(OWNER, &format!("/model {}", name(protocol)), "This chat uses").await;
        let notice = rig
            .chat
            .ask(
                OWNER,
                "Name one animal that lives in the sea.",
                &format!("{} cannot use tools", name(protocol)),
            )
            .await;
        while !rig.chat.ask(OWNER, "/status", "This chat").await.text.contains("idle") {}
        let spent =
            rig.json(&["usage"]).await.into_iter().find(|row| row["model"] == name(protocol)).unwrap();
        assert!(
            spent["input"].as_u64().unwrap() > prompt_tokens && spent["output"].as_u64().unwrap() > 0,
            "{spent} after {notice:?}"
        );
        prompt_tokens = spent["input"].as_u64().unwrap();
    }
    println!("{}", rig.chat.transcript(OWNER));
    rig.chat.ask(OWNER, "/status", "messages in view: 8").await;
    assert!(!rig.chat.transcript(OWNER).contains(" failed: "));
    rig.chat.ask(OWNER, "/model my-ollama/not-installed", "This chat uses").await;
    rig.chat.ask(OWNER, "hello", "ollama pull not-installed").await;
}

#[tokio::test]
#[ignore = "needs the real filesystem server"]
async fn the_real_filesystem_server_reads_at_once_and_writes_after_approval() {
    let mut rig = Rig::telegram().await;
    let folder = rig.outside().join("documents");
    let file = folder.join("plan.txt");
    std::fs::create_dir(&folder).and_then(|()| std::fs::write(&file, "the old plan")).unwrap();
    rig.servers(
        json!({"files": {"command": variable("LIVE_NPM_BIN") + "/mcp-server-filesystem", "args": [folder]}}),
    );
    rig.start().await;
    rig.logged("files: connected").await;
    rig.chat
        .ask(OWNER, &format!("call mcp_files_read_text_file {}", json!({"path": file})), "got: the old plan")
        .await;
    assert!(rig.model.last().tools().contains(&"mcp_files_write_file"));
    rig.chat.say(
        OWNER,
        &format!("call mcp_files_write_file {}", json!({"path": file, "content": "the new plan"})),
    );
    let card = rig.chat.card(OWNER, "the new plan").await;
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "the old plan");
    rig.chat.press(OWNER, &card, "Approve");
    rig.chat.expect(OWNER, "got: Successfully wrote").await;
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "the new plan");
}
