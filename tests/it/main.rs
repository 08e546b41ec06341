//! End-to-end tests through the two real binaries. Run them with `cargo test --workspace`, which builds both.

mod install;
mod world;
