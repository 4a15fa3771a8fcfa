//! What the store needs of a database.

use serde_json::Value;

use super::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Durability {
    Read,
    /// Survives the death of the process.
    Written,
    /// Survives a power cut too.
    Synced,
}

/// One connection. Parameters are written `?1`, and values are integers, strings or null.
pub(super) trait Driver {
    fn dialect(&self) -> &'static Dialect;

    fn begin(&self, durability: Durability) -> Result<()>;

    /// Empties the write-ahead log, where that is ours to do.
    fn scrub(&self) {}

    /// Runs a statement that has no parameters and gives no rows.
    fn control(&self, sql: &str) -> Result<()>;

    /// Gives the number of rows changed.
    fn execute(&self, sql: &str, parameters: &[Value]) -> Result<usize>;

    fn query(
        &self,
        sql: &str,
        parameters: &[Value],
        each: &mut dyn FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()>;
}

/// What differs between databases.
pub(super) struct Dialect {
    /// Whether transactions run side by side. Each then locks the conversations that it changes.
    pub is_shared: bool,
    /// What stands for each `{name}` in a migration.
    pub tokens: [(&'static str, &'static str); 3],
    /// Takes an entry's id and its words.
    pub index_words: &'static str,
    /// Takes words in double quotes and a limit, and gives the newest entries that have them all.
    pub find_words: &'static str,
    /// Rewrites the index without the words of deleted entries, where that is ours to do.
    pub purge_words: Option<&'static str>,
}

impl Dialect {
    pub fn translate(&self, migration: &str) -> String {
        self.tokens.iter().fold(migration.into(), |sql, (token, meaning)| sql.replace(token, meaning))
    }
}
