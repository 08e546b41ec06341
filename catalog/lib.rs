//! The first-party units: every folder under `units/`, signed in place by `sign.sh`.

pub use include_dir::{Dir, DirEntry};

pub static UNITS: Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/units");
