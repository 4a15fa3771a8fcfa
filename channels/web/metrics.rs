//! The health and usage reports in Prometheus's text format.

use std::{collections::BTreeMap, fmt::Write};

use serde_json::Value;

/// The key in the health report, the metric, and its help.
const TOTALS: [(&str, &str, &str); 6] = [
    ("uptime_secs", "uptime_seconds", "Time since the bot started."),
    ("turns_in_progress", "turns_in_progress", "Turns that run or wait for an owner."),
    ("messages_queued", "messages_queued", "Messages that wait for their turn."),
    ("replies_unsent", "replies_unsent", "Replies that are not sent yet."),
    ("approvals_waiting", "approvals_waiting", "Requests that wait for an owner."),
    ("undelivered", "replies_undelivered", "Replies that were given up on."),
];

/// A value for each set of labels.
type Samples = BTreeMap<String, f64>;

pub(super) fn render(health: &Value, usage: &Value) -> String {
    let mut text = String::new();
    let mut gauge = |name: &str, help: &str, samples: Samples| {
        _ = writeln!(text, "# HELP portunus_{name} {help}\n# TYPE portunus_{name} gauge");
        samples.iter().for_each(|(labels, value)| _ = writeln!(text, "portunus_{name}{labels} {value}"));
    };
    for (key, name, help) in TOTALS {
        gauge(name, help, [(String::new(), number(&health[key]))].into());
    }
    let each = |list: &str, label: &str, value: fn(&Value) -> f64| {
        rows(&health[list]).map(|row| (labels(&[(label, word(&row["name"]))]), value(row))).collect()
    };
    let up = |row: &Value| f64::from(row["state"] == "connected");
    gauge("channel_up", "Whether a channel is connected.", each("channels", "channel", up));
    gauge("mcp_server_up", "Whether an MCP server is connected.", each("servers", "server", up));
    gauge(
        "mcp_server_tools",
        "Tools of an MCP server.",
        each("servers", "server", |row| number(&row["tools"])),
    );

    let (mut tokens, mut cost) = (Samples::new(), Samples::new());
    for row in rows(&usage["rows"]).filter(|row| row["day"] == usage["to"]) {
        let (channel, model) = (("channel", word(&row["channel"])), ("model", word(&row["model"])));
        for kind in ["input", "cached", "output"] {
            *tokens.entry(labels(&[channel, model, ("kind", kind)])).or_default() += number(&row[kind]);
        }
        if let Some(spent) = row["cost"].as_f64() {
            *cost.entry(labels(&[channel, model])).or_default() += spent;
        }
    }
    gauge("tokens_today", "Tokens since midnight. Cached tokens are a part of the input.", tokens);
    gauge("cost_today", "Cost since midnight, for models with a price.", cost);
    text
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escaped = |value: &str| value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    let pairs: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
    format!("{{{}}}", pairs.join(","))
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_default()
}
