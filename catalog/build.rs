//! Rebuilds when a file is added, which the embedding macro cannot see.

fn main() {
    println!("cargo::rerun-if-changed=.");
}
