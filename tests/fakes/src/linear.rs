//! A stand-in for the linear service.
