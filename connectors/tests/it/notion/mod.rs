//! The Notion connector against its fake.

mod reads;
mod sdk;
mod setup;
mod writes;

use kanbridge_fakes::notion::{Fake, Layout};

board_conformance!(Fake::start());
hosted_conformance!(Fake::start());

/// People as assignees, and a comment as the working mark.
mod new_board {
    use super::*;

    board_conformance!(Fake::of(Layout::New));
    hosted_conformance!(Fake::of(Layout::New));
}

/// Selects, and results in a field.
mod chinese_database {
    use super::*;

    board_conformance!(Fake::of(Layout::Chinese));
    hosted_conformance!(Fake::of(Layout::Chinese));
}
