//! What is installed. These commands start and contact nothing.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Format, table};
use crate::{
    config::Loaded,
    skills::{Skill, Skills},
};

pub(super) fn skills(loaded: &Loaded, format: Format) -> Result<()> {
    let skills = Skills::new(vec![loaded.home.skills()], loaded.vars.clone()).current();
    let row = |Skill { name, description, path, obstacle, requirements: needs, .. }: &Skill| {
        json!({
            "name": name, "description": description, "path": path.to_string_lossy(), "available": obstacle.is_none(), "reason": obstacle,
            "os": needs.os, "bins": needs.bins, "any_bins": needs.any_bins, "env": needs.env,
        })
    };
    format.print(loaded, &skills.iter().map(row).collect::<Value>(), || {
        let line = |skill: &Skill| match &skill.obstacle {
            None => {
                vec![skill.name.clone(), "available".into(), crate::text::one_line(&skill.description, 80)]
            }
            Some(reason) => vec![skill.name.clone(), "unavailable".into(), reason.clone()],
        };
        table(skills.iter().map(line), &format!("There are no skills in {}.", loaded.home.skills().display()))
    })
}

#[cfg(feature = "mcp")]
pub(super) fn servers(loaded: &Loaded, format: Format) -> Result<()> {
    let row = |entry: &crate::mcp::Entry| {
        let resolved = entry.resolve(&loaded.vars, loaded.home.path());
        resolved.iter().for_each(|config| config.transport.register_secrets(&loaded.secrets));
        json!({
            "name": entry.name, "transport": entry.transport(), "target": entry.target(), "file": entry.file.to_string_lossy(),
            "enabled": entry.is_enabled(), "trust_hints": resolved.as_ref().ok().map(|config| config.trust_hints), "problem": resolved.err(),
        })
    };
    let rows: Vec<Value> = crate::wiring::mcp_entries(loaded).iter().map(row).collect();
    format.print(loaded, &rows, || {
        let line = |row: &Value| {
            let mut cells: Vec<String> = ["name", "transport", "target", "problem"]
                .iter()
                .filter_map(|key| row[key].as_str())
                .map(Into::into)
                .collect();
            cells.extend((row["enabled"] == false).then(|| "disabled".into()));
            cells
        };
        table(
            rows.iter().map(line),
            &format!("There are no servers in {}.", loaded.home.path().join("mcp.json").display()),
        )
    })
}
