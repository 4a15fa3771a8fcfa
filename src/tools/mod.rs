//! The tools that come with Portunus.

mod bash;
mod jobs;
mod memory;

pub use bash::Bash;
pub use jobs::jobs;
pub use memory::memory;
mod send_file;

pub use bash::Bash;
pub use send_file::send_file;
