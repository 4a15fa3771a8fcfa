//! What each part of the code must never know.

use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.to_owned())),
    }
}

/// Fails if code in `folder`, outside `except`, names one of the modules or crates.
fn never_names(folder: &str, except: &[&str], forbidden: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = sources(&root.join(folder));
    assert!(!files.is_empty());
    for file in files.iter().filter(|file| !except.iter().any(|allowed| file.starts_with(root.join(allowed))))
    {
        let text = std::fs::read_to_string(file).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        for path in code
            .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':'))
            .filter(|it| it.contains("::"))
        {
            let mut modules = path.split("::").take_while(|part| !part.starts_with(char::is_uppercase));
            assert!(!modules.any(|module| forbidden.contains(&module)), "{} names {path}", file.display());
        }
    }
}

const CHAT_SDKS: [&str; 3] = ["teloxide", "serenity", "rustyline"];
const MODEL_SDKS: [&str; 2] = ["async_openai", "ollama_rs"];

#[test]
fn one_module_names_the_adapters() {
    never_names(
        "src",
        &["src/wiring.rs", "src/wiring"],
        &[&["channels", "providers"][..], &CHAT_SDKS, &MODEL_SDKS].concat(),
    );
    never_names("src", &["src/mcp"], &["rmcp"]);
    never_names("src", &["src/store/sqlite.rs"], &["rusqlite"]);
    never_names("src/engine", &[], &["mcp", "config", "wiring", "cli", "reqwest", "postgres"]);
}

#[test]
fn channels_only_translate() {
    never_names(
        "channels",
        &[],
        &[&["engine", "store", "settings", "tool", "toolbox", "provider", "providers"][..], &MODEL_SDKS]
            .concat(),
    );
}

#[test]
fn providers_know_no_channel_tool_or_store() {
    never_names(
        "providers",
        &[],
        &[&["engine", "store", "channel", "channels", "tool", "toolbox", "mcp"][..], &CHAT_SDKS].concat(),
    );
}
