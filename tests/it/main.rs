//! The real binary against fakes and real peers. One test binary, since linking is slow.

mod executors;
mod git;
mod hosted;
mod flow;
mod queue;
mod setup;
mod support;
mod work;
