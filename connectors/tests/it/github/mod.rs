//! GitHub: the shared suites, and the traps of its API.

mod forge;
