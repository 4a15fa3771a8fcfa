//! The tools that come with Portunus.

mod bash;

pub use bash::Bash;
