//! trello
