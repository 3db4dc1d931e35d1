//! Linear: the conformance suite, and the traps of its API.

use kanbridge_fakes::linear::Fake;

board_conformance!(Fake::start());
hosted_conformance!(Fake::start());
