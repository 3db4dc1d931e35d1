//! The engine in a world of its own: the rules one by one, and then all at once under random faults.

mod faults;
mod rules;
mod world;
