//! The starter files, which are the folders in examples/.

#[derive(Clone, Copy, Debug)]
pub struct Template {
    pub name: &'static str,
    /// Each file's path and text.
    pub files: &'static [(&'static str, &'static str)],
}

/// A folder with a config, a roster, a board, and any other files named.
macro_rules! template {
    ($name:literal $(, $other:literal)*) => {
        template!(@files $name, "kanbridge.toml", "AGENTS.md", "kanban.md" $(, $other)*)
    };
    (@files $name:literal $(, $file:literal)*) => {
        Template { name: $name, files: &[$(($file, include_str!(concat!("../../examples/", $name, "/", $file)))),*] }
    };
}

pub const DEMO: Template = template!("demo");

#[rustfmt::skip]
pub const ALL: &[Template] = &[
    template!("blog"),
    template!("blog-zh"),
    template!("peer-review", "TEAMAGENTS.md"),
    template!("pipeline", "TEAMAGENTS.md"),
    template!("watcher", "TEAMAGENTS.md"),
    template!("five-agents", "TEAMAGENTS.md"),
    template!("code", "hooks/verify.sh"),
    DEMO,
];
