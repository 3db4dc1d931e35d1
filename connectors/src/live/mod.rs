//! Proves a connector on a real board, with one scratch card. `kanbridge check --live` runs all of this, and the
//! conformance suite runs the same steps on every kind of board.
//!
//! | To | See |
//! |---|---|
//! | Add the card, run the steps in order, and archive it | `session` |
//! | Make one write or read, and compare | `steps`, `probe` |
//! | Change what is written | `samples` |
//! | Tell how it went, without quoting the board | `report` |

mod probe;
mod report;
pub mod samples;
mod session;
mod steps;

pub use probe::{Failure, Probe, Stop};
pub use report::{Outcome, Report, Step};
pub use session::{Patience, is_scratch_title, run, scratch_title};
