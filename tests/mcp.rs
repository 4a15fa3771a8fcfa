//! MCP servers: their config, their tools, and their failures.

use serde_json::json;

use crate::rig::{OWNER, Rig};

#[tokio::test]
async fn servers_come_from_both_files_and_start_side_by_side() {
    let mut rig = Rig::telegram().await;
    let inline = rig.notes.entry("");
    let table = format!(
        "[mcp.servers.inline]\ncommand = {}\nargs = {}\nenv = {{ NOTES_PORT = {}, NOTES_MODE = '' }}",
        inline["command"], inline["args"], rig.notes.port
    );
    rig.configure("", &table);
    rig.servers(json!({"a-mute": rig.notes.entry("mute"), "gone": {"command": "no-such-program"}, "unset": {"command": "${NOWHERE}"}}));
    rig.start().await;
    for line in ["a-mute: connecting", "inline: connecting", "inline: connected"] {
        rig.logged(line).await;
    }
    rig.chat.ask(OWNER, r#"call mcp_inline_read {"name": "a"}"#, "got: read of a done").await;
    let status = rig.chat.ask(OWNER, "/status", "Server").await.text;
    assert!(
        status.contains("no-such-program was not found") && status.contains("NOWHERE is not set"),
        "{status}"
    );
}

#[tokio::test]
async fn odd_names_and_schemas_are_made_legal_and_rules_go_by_the_original() {
    let mut rig = Rig::telegram().await;
    rig.configure("tools.ask = ['mcp_notes_files/read']", "");
    rig.servers(json!({"notes": rig.notes.entry("odd")}));
    rig.start().await;
    rig.logged("notes: connected").await;
    rig.ping(OWNER).await;
    let asked = rig.model.last();
    let odd: Vec<_> =
        asked.tools().into_iter().filter(|name| name.contains("files") || name.contains("long")).collect();
    assert_eq!(odd.len(), 3);
    assert!(asked.raw.contains(r#"{"type":"object","properties":{"list":{"type":"array","items":{}}}}"#));
    rig.restart().await;
    rig.chat
        .say(OWNER, &odd.iter().map(|name| format!("call {name} {{}}")).collect::<Vec<_>>().join(" and "));
    rig.chat.press(OWNER, &rig.chat.card(OWNER, "mcp_notes_files/read").await, "Approve");
    let answer = rig.chat.expect(OWNER, "got:").await.text;
    assert!(
        ["files.read of", "files/read of", &"long".repeat(23)].iter().all(|ran| answer.contains(ran)),
        "{answer}"
    );
}
