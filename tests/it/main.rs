//! End-to-end tests through the two real binaries. Run them with `cargo test --workspace`, which builds both.

mod git;
mod import;
mod install;
mod openid;
mod organisation;
mod upstream;
mod web_sources;
mod world;
