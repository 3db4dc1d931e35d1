//! Executors through the real binary.
