//! The log, on stderr, with secrets removed.

use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{Secrets, config::Loaded};

/// Below a warning these log whole requests as bytes, in which a token would not be recognised.
const NEVER_VERBOSE: [&str; 4] =
    ["serenity", "tungstenite", "tokio_tungstenite", "reqwest::connect::verbose"];

/// `RUST_LOG` sets the level. A bare level applies to Portunus alone; a library is verbose only if named.
pub(super) fn init(loaded: &Loaded, serves: bool) {
    let wanted = loaded.vars.get("RUST_LOG").unwrap_or_default().parse::<Targets>();
    let asked =
        wanted.as_ref().ok().filter(|_| loaded.vars.get("RUST_LOG").is_some()).cloned().unwrap_or_default();
    let level = asked.default_level().unwrap_or(if serves { LevelFilter::INFO } else { LevelFilter::WARN });
    let named =
        asked.into_iter().filter(|(target, _)| !NEVER_VERBOSE.iter().any(|quiet| target.starts_with(quiet)));
    // The SDKs' own complaints repeat, less clearly, what the adapters report.
    let filter = Targets::new().with_default(if level > LevelFilter::INFO {
        LevelFilter::WARN
    } else {
        LevelFilter::OFF
    });
    let secrets = loaded.secrets.clone();
    let lines =
        tracing_subscriber::fmt::layer().with_target(false).with_writer(move || Redacting(secrets.clone()));
    let lines = if serves { lines.boxed() } else { lines.without_time().boxed() };
    _ = tracing_subscriber::registry()
        .with(lines)
        .with(filter.with_target("portunus", level).with_targets(named))
        .try_init();
    if let Err(error) = wanted {
        tracing::warn!("RUST_LOG is ignored: {error}");
    }
}

/// Gets each event in one write, so no secret is split between two.
struct Redacting(Secrets);

impl Write for Redacting {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // A log that cannot be written, as on a full disk, must not stop the bot.
        _ = io::stderr().write_all(self.0.redact(String::from_utf8_lossy(event)).as_bytes());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
