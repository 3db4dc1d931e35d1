//! The engine against boards and agents in memory.
