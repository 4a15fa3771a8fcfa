//! Keeps known credentials out of everything that is stored, logged or sent.

use std::{borrow::Cow, cmp::Reverse, sync::Arc};

use parking_lot::RwLock;
use url::Url;

/// Shorter values, such as the `none` that local servers take for a key, would blank out ordinary words.
const SHORTEST: usize = 8;

/// The credentials that this process knows. Clones share one list.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

impl Secrets {
    /// Hides `secret` from now on.
    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        let mut known = self.0.write();
        if secret.len() < SHORTEST || known.iter().any(|other| other == secret) {
            return;
        }
        known.push(secret.into());
        let in_url: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        if in_url != secret {
            known.push(in_url);
        }
        // Longest first, or a secret that begins another would leave the other's tail in view.
        known.sort_by_key(|secret| Reverse(secret.len()));
    }

    /// Hides the value of a variable or header if its name suggests a credential.
    pub fn add_named(&self, name: &str, value: &str) {
        if let Some(url) = Url::parse(value).ok().filter(Url::has_host) {
            self.add_in_url(&url);
        } else if names_a_secret(name) && !is_ordinary(value) {
            self.add(value.strip_prefix("Bearer ").unwrap_or(value));
        }
    }

    pub(crate) fn add_in_url(&self, url: &Url) {
        url.password().into_iter().for_each(|password| self.add(password));
        url.query_pairs().filter(|(name, _)| names_a_secret(name)).for_each(|(_, value)| self.add(&value));
    }

    /// `text` with each known secret replaced by `[redacted]`.
    pub fn redact<'a>(&self, text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
        let mut text = text.into();
        for secret in self.0.read().iter() {
            if text.contains(secret.as_str()) {
                text = text.replace(secret.as_str(), "[redacted]").into();
            }
        }
        text
    }

    pub(crate) fn is_in(&self, text: &str) -> bool {
        matches!(self.redact(text), Cow::Owned(_))
    }

    pub(crate) fn redact_in(&self, text: &mut String) {
        *text = self.redact(std::mem::take(text)).into_owned();
    }
}

pub(crate) fn names_a_secret(name: &str) -> bool {
    const ANYWHERE: [&str; 6] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "AUTHORIZATION", "COOKIE"];
    let name = name.to_ascii_uppercase();
    name.ends_with("KEY")
        || name.ends_with("_PAT")
        || name.split(['_', '-']).any(|word| ANYWHERE.iter().any(|end| word.ends_with(end)))
}

/// A path, or a plain word or number such as `POSTGRES_PASSWORD=postgres`, whose removal would garble other text.
fn is_ordinary(value: &str) -> bool {
    let plain = value.chars().all(|c| c.is_ascii_lowercase()) || value.chars().all(|c| c.is_ascii_digit());
    (plain && value.len() <= 10) || std::path::Path::new(value).exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_whole_secrets_in_text_and_urls() {
        let secrets = Secrets::default();
        secrets.add("12345678");
        secrets.add("12345678:abcdef\n");
        secrets.add("none");
        secrets.add_named("POSTGRES_PASSWORD", "postgres");
        assert_eq!(secrets.redact("psql -U postgres"), "psql -U postgres");
        secrets.add_named("Authorization", "Bearer from-a-header");
        secrets.add_named("MAX_TOKENS", "100000000");
        assert_eq!(
            secrets.redact("none 12345678:abcdef /bot12345678%3Aabcdef/ from-a-header 100000000"),
            "none [redacted] /bot[redacted]/ [redacted] 100000000"
        );
    }
}
