//! What the registry does, as methods of `Registry`. Each checks its caller's role, and knows nothing of routes.
//!
//! `backup`, `check`, `garbage` and `mirror` have no caller: only the operator's command line reaches them.

pub mod access;
pub mod accounts;
pub mod backup;
pub mod catalog;
pub mod check;
pub mod garbage;
pub mod mirror;
pub mod namespaces;
pub mod outbound;
pub mod publish;
pub mod reads;
pub mod reviews;
pub mod signin;
pub mod workers;
