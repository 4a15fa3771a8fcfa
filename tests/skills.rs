//! Which skills are offered, and why others are not.

use serde_json::json;

use crate::rig::{MEMBER, OWNER, Rig};

#[tokio::test]
async fn only_skills_that_fit_are_offered_and_the_rest_say_why() {
    let mut rig = Rig::telegram().await;
    rig.skill("fits", "platforms: [darwin, Linux]\ndeps: [sh]");
    rig.skill("elsewhere", "compatibility:\n  os: windows");
    rig.skill("lacking", "compatibility:\n  deps: [sh, no-such-program]");
    rig.start().await;
    let listing = rig.chat.ask(MEMBER, "/skills", "Not available here").await.text;
    assert!(
        listing.contains("About fits.")
            && listing.contains("it needs windows")
            && listing.contains("PATH: no-such-program"),
        "{listing}"
    );
    assert_eq!(rig.model.count(), 0);
    let orders = ["fits", "elsewhere", "lacking", "../fit"]
        .map(|name| format!("call activate_skill {}", json!({"name": name})));
    rig.chat.ask(MEMBER, &orders.join(" and "), "got:").await;
    let greeting = rig.model.request(1).await.body["messages"][0].to_string();
    assert!(
        greeting.contains("fits: About fits.")
            && !greeting.contains("Steps")
            && !greeting.contains("elsewhere")
            && !greeting.contains("lacking")
    );
    for (result, expected) in rig.model.last().results().iter().zip([
        "Steps for fits.",
        "it needs windows",
        "no-such-program",
        "no skill named",
    ]) {
        assert!(result.contains(expected), "{result}");
    }
}

#[tokio::test]
async fn awkward_files_load_and_an_unusable_one_is_listed_with_its_reason() {
    let rig = Rig::telegram().await;
    let text = "---\nname: NAME\ndescription: Use when: tests run\ndeps: [sh]\n---\nSteps.\n";
    rig.write("skills/a/SKILL.md", format!("\u{feff}{}", text.replace("NAME", "bom").replace('\n', "\r\n")));
    rig.write("skills/b/skill.md", text.replace("NAME", "lower"));
    rig.write(
        "skills/group/c/SKILL.md",
        format!("\u{feff}{}", text.replace("NAME", "utf16"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    let broken = rig.write("skills/broken/SKILL.md", "---\nname: never closed\n");
    let listed = rig.json(&["skills", "list"]).await;
    let named = |name: &str| listed.iter().find(|skill| skill["name"] == name).unwrap();
    for name in ["bom", "lower", "utf16"] {
        let skill = named(name);
        assert_eq!(
            json!([skill["description"], skill["bins"], skill["available"]]),
            json!(["Use when: tests run", ["sh"], true])
        );
    }
    assert_eq!(named("broken")["path"], json!(broken));
    assert_eq!(named("broken")["reason"], "broken/SKILL.md: the frontmatter has no closing --- line");
}

#[tokio::test]
async fn a_new_skill_appears_without_a_restart() {
    let mut rig = Rig::telegram().await;
    rig.start().await;
    rig.skill("just-added", "");
    let appears = async { while !rig.chat.ask(OWNER, "/skills", "").await.text.contains("just-added") {} };
    tokio::time::timeout(crate::fakes::PATIENCE, appears).await.unwrap();
    rig.ping(OWNER).await;
    assert!(rig.model.last().raw.contains("About just-added"));
}
