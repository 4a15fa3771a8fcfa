//! Importing from other programs.
