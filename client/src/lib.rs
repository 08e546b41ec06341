//! The Sealpack client: a library of operations, with the command line as a thin caller.
//!
//! ```text
//! source -> Files -> gate: Checked -> Approved -> pinned in the manifest -> rendered for each agent
//! ```

mod accounts;
pub mod agents;
pub mod audit;
pub mod author;
pub mod cli;
pub mod context;
pub mod credentials;
pub mod curate;
mod disk;
pub mod document;
mod error;
pub mod export;
pub mod folder;
pub mod gate;
pub mod guard;
pub mod http;
pub mod hub;
pub mod keyring;
pub mod manifest;
pub mod namespace;
pub mod policy;
pub mod project;
pub mod publish;
pub mod registry;
pub mod render;
pub mod reviewing;
pub mod scaffold;
pub mod search;
pub mod source;
mod store;
pub mod tree;
pub mod trust;
pub mod view;

pub use context::Context;
pub use error::{Error, Result};
