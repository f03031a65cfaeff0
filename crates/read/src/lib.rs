//! Parsers of text that holds problems or their data. Nothing in the text is trusted.

mod mps;
mod table;

pub use mps::{Entries, Mps};
pub use table::Layout;

/// How many lines pass between two looks for an interrupt.
const LINES_PER_CHECK: usize = 1 << 12;
