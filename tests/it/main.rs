//! End-to-end tests through the two real binaries. Run them with `cargo test --workspace`, which builds both.

mod configs;
mod git;
mod import;
mod install;
mod mcp;
mod openid;
mod organisation;
mod real_agents;
mod scan;
mod upstream;
mod web_sources;
mod world;
