//! The first-party public keys: every `<signer id>.pem` in this folder.

use include_dir::{Dir, include_dir};

static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR");

/// Each key's signer id and PEM bytes.
pub fn public_keys() -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FOLDER.files().filter_map(|file| Some((file.path().to_str()?.strip_suffix(".pem")?, file.contents())))
}
