//! Every decision, with no I/O and no clock: state, event and time in; state and actions out.

pub mod prompt;
pub mod routing;
