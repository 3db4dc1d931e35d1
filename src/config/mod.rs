//! kanbridge.toml, read into checked settings.

mod load;
mod settings;

pub use settings::*;
