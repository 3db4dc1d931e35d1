//! A stand-in for the jira service.
