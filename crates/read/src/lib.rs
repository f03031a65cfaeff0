//! Parsers of text that holds problems or their data. Nothing in the text is trusted.
//!
//! `docs/problem-files.md` says how each format is read.

mod conic;
mod entries;
mod mps;
mod table;
mod text;

pub use conic::Conic;
pub use entries::Entries;
pub use mps::Mps;
pub use table::Layout;
