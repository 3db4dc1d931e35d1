//! GitHub: the shared suites, and the traps of its API.

mod forge;

mod forge_suite {
    forge_suite!(start: kanbridge_fakes::github::Repository::start(), open: kanbridge_connectors::github::forge);
}
