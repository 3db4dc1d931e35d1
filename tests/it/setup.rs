//! The set-up commands.
