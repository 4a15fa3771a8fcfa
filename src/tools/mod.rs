//! The tools that come with Portunus.

mod bash;
mod send_file;

pub use bash::Bash;
pub use send_file::send_file;
