//! The Sealpack client: a library of operations, with the command line as a thin caller.
//!
//! ```text
//! source -> Files -> gate: Checked -> Approved -> pinned in the manifest -> rendered for each agent
//! ```

pub mod agents;
pub mod cli;
pub mod context;
mod error;
pub mod gate;
pub mod guard;
pub mod http;
pub mod hub;
pub mod policy;
pub mod project;
pub mod publisher;
pub mod registry;
pub mod render;
pub mod source;
pub mod stored;

pub use context::Context;
pub use error::{Error, Result};
