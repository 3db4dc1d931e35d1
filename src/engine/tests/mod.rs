//! The engine in a world of its own: the rules one by one, and then all at once under random faults.

mod checker;
mod rules;
mod simulation;
mod world;
