//! End-to-end tests through the two real binaries.
