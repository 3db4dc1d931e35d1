//! A stand-in for the trello service.
