//! A stand-in for the notion service.
