//! The store's formats. A released migration is never edited; a change is a new one.

use super::{Result, StoreError};

const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];
pub(super) const FORMAT: usize = MIGRATIONS.len();

/// What is left to apply to a store of this format.
pub(super) fn pending(format: usize) -> Result<&'static [&'static str]> {
    MIGRATIONS.get(format..).ok_or(StoreError::TooNew { found: format, known: FORMAT })
}
