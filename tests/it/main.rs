//! End-to-end tests through the two real binaries. Run them with `cargo test --workspace`, which builds both.

mod ados;
mod authoring;
mod configs;
mod crashes;
mod dishonest;
mod drift;
mod extensions;
mod forged;
mod git;
mod hub;
mod import;
mod install;
mod lifecycle;
mod mcp;
mod openid;
mod organisation;
mod policy;
mod real_agents;
mod scan;
mod site;
mod taking_back;
mod terminal;
mod uploads;
mod upstream;
mod web_sources;
mod world;
