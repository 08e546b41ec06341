//! What the Hub and the registry's site share: the look, and the one view of a unit.
//!
//! Publishers' text is hostile. It enters a page only as escaped text with its hidden characters shown, and every
//! answer carries a content security policy that allows nothing inline and nothing from elsewhere.

mod link;
mod markdown;
mod page;
mod parts;
mod source;
mod unit;

pub use link::Link;
pub use page::{Page, asset, fragment};
pub use parts::*;
pub use source::diffs;
pub use unit::{Changes, Reading, Slots, UnitView};

/// Where the Hub listens unless told otherwise, and so where the site's links look for it.
pub const HUB_ADDRESS: &str = "127.0.0.1:7879";
