//! Sealpack's formats and checks, shared by the client and the registry.
//!
//! Everything here takes values and returns values: there is no network, no disk, no clock and no async. Bytes move
//! through types that only the step before can make:
//!
//! ```text
//! Files -> Unit -> Verified -> Scanned
//! ```

mod text;

pub mod address;
pub mod archive;
pub mod boundary;
pub mod diff;
pub mod digest;
pub mod files;
pub mod key;
pub mod log;
pub mod name;
pub mod parallel;
pub mod scan;
pub mod unit;
pub mod verify;
pub mod visible;
pub mod wire;

pub use digest::Digest;
pub use files::{EntryPath, File, Files, Limits};
pub use key::{PrivateKey, PublicKey, Signer};
pub use name::{FullName, Namespace, SignerId, UnitName};
pub use unit::{Draft, Kind, Unit};
pub use verify::{Scanned, Verified};
