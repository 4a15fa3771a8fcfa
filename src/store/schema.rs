//! The store's formats. A released migration is never edited; a change is a new one.

use super::{Result, StoreError};

const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];
pub(super) const FORMAT: usize = MIGRATIONS.len();

/// The SQL that differs between databases.
pub(super) struct Dialect {
    /// What stands for each `{name}` in a migration.
    pub tokens: [(&'static str, &'static str); 3],
    /// Takes an entry's id and its words.
    pub index_words: &'static str,
    /// Takes words in double quotes and a limit, and gives the newest entries that have them all.
    pub find_words: &'static str,
}

impl Dialect {
    pub fn translate(&self, migration: &str) -> String {
        self.tokens.iter().fold(migration.into(), |sql, (token, meaning)| sql.replace(token, meaning))
    }
}

/// What is left to apply to a store of this format.
pub(super) fn pending(format: usize) -> Result<&'static [&'static str]> {
    MIGRATIONS.get(format..).ok_or(StoreError::TooNew { found: format, known: FORMAT })
}
