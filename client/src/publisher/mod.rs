//! What authors, owners and reviewers do with their keys. Installing needs none of it.

pub mod author;
pub mod curate;
pub mod keyring;
pub mod namespace;
pub mod publish;
pub mod reviewing;
pub mod scaffold;
