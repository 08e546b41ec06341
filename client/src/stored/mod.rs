//! Sealpack's own files, and how they are read and replaced.

pub mod audit;
pub(crate) mod disk;
pub mod document;
pub mod manifest;
pub(crate) mod store;
pub mod trust;
