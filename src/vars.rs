//! The variables that configs refer to.

use std::collections::BTreeMap;

/// The process's variables, over those of a `.env` file. An empty one counts as unset.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Vars {
    pub from_file: BTreeMap<String, String>,
    /// The bot's own tokens and keys.
    pub own: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the variable {0} is not set")]
pub(crate) struct Unset(pub String);

impl Vars {
    pub fn get(&self, name: &str) -> Option<String> {
        let values = std::env::var(name).ok().into_iter().chain(self.from_file.get(name).cloned());
        values.into_iter().find(|value| !value.is_empty())
    }

    /// By value, so that no other name for one of the bot's own credentials gets it out.
    pub fn for_skill(&self, name: &str) -> Option<String> {
        self.get(name).filter(|value| !self.own.iter().any(|own| value.contains(own)))
    }

    #[cfg(feature = "cli")]
    pub fn expand(&self, text: &str) -> Result<String, Unset> {
        expand(text, |name| self.get(name))
    }
}

/// `${NAME}`, `${env:NAME}` or `${NAME:-default}`.
pub(crate) struct Reference<'a> {
    pub name: &'a str,
    pub default: Option<&'a str>,
}

enum Piece<'a> {
    Text(&'a str),
    Variable(Reference<'a>),
}

/// `$${` stands for a literal `${`.
fn pieces(mut rest: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            rest = after;
            continue;
        }
        let Some((reference, after)) = after.split_once('}') else { break };
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        let name = name.strip_prefix("env:").unwrap_or(name).trim();
        pieces.extend([Piece::Text(before), Piece::Variable(Reference { name, default })]);
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    pieces
}

pub(crate) fn references(text: &str) -> impl Iterator<Item = Reference<'_>> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Text(_) => None,
        Piece::Variable(reference) => Some(reference),
    })
}

/// Replaces each reference, once.
pub(crate) fn expand(text: &str, value_of: impl Fn(&str) -> Option<String>) -> Result<String, Unset> {
    let filled = pieces(text).into_iter().map(|piece| match piece {
        Piece::Text(text) => Ok(text.into()),
        Piece::Variable(Reference { name, default }) => {
            value_of(name).or(default.map(Into::into)).ok_or_else(|| Unset(name.into()))
        }
    });
    filled.collect()
}

/// The names and values of a `.env` file, or for a bad line its number alone, since it is likely to hold a secret.
#[cfg(feature = "cli")]
pub(crate) fn assignments(text: &str) -> Vec<Result<(String, String), usize>> {
    // dotenvy would cut a key or password short at a bare `$`, so a noncharacter takes its place meanwhile.
    const STAND_IN: &str = "\u{fdd0}";
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mut pieces = text.split('$');
    let text = pieces.next().unwrap_or_default().to_owned();
    let text = pieces.fold(text, |text, after| {
        let is_escaped = text.chars().rev().take_while(|&c| c == '\\').count() % 2 == 1;
        let name = after.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        text + if is_escaped || name.is_some_and(|(name, _)| is_name(name)) { "$" } else { STAND_IN } + after
    });
    let read = |pair: dotenvy::Result<(String, String)>| match pair {
        Ok((name, value)) => Ok((name, value.replace(STAND_IN, "$"))),
        Err(dotenvy::Error::LineParse(quoted, _)) => {
            let first = quoted.lines().next().unwrap_or_default();
            Err(text.lines().position(|line| line.contains(first)).unwrap_or(0) + 1)
        }
        Err(_) => Err(1),
    };
    dotenvy::from_read_iter(text.as_bytes()).map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_once_and_names_what_is_unset() {
        let expand = |text| expand(text, |name| (name == "A").then(|| "${B}".into()));
        assert_eq!(
            expand("Bearer ${A} ${env:A} ${B:-x} ${B:-} $A $${A} ${open"),
            Ok("Bearer ${B} ${B} x  $A ${A} ${open".into())
        );
        assert_eq!(expand("${A}${input:key}"), Err(Unset("input:key".into())));
    }

    #[cfg(feature = "cli")]
    #[test]
    fn a_bare_dollar_in_an_env_file_is_text() {
        let read =
            assignments("A=sk-a$b1\nB=\"x$y \\$z\"\nC='${A}$'\nD=${A}$\nE=two words\nF=\"\\\\$a${B:-c}\"");
        let values = Vec::from_iter(read.iter().map(|it| it.as_ref().map(|(_, value)| value.as_str())));
        assert_eq!(
            values,
            [Ok("sk-a$b1"), Ok("x$y $z"), Ok("${A}$"), Ok("sk-a$b1$"), Err(&5), Ok("\\$a${B:-c}")]
        );
    }
}
