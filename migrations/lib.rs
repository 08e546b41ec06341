//! The registry's schema.
