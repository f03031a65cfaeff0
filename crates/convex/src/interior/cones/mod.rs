//! The cones that slacks lie in. The loop knows them only through [`Cone`].
//!
//! Each cone holds a run of slacks `s` and of their multipliers `z`, which lie in its dual cone. On the
//! central path `s` and `z` are complementary up to a parameter `mu`. A step linearizes that as
//!
//! ```text
//! ds + H dz = -offset
//! ```
//!
//! where the compliance `H` maps `z` to `s`.

mod nonnegative;
mod zero;

use std::fmt::Debug;

use super::start::Scales;
pub use nonnegative::Nonnegative;
pub use zero::Zero;

/// A cone's slacks and multipliers, or a change in them.
#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    pub s: &'a [f64],
    pub z: &'a [f64],
}

/// What the loop asks of a cone.
pub trait Cone: Debug + Send {
    /// The degree of its barrier on `len` slacks: `s'z / mu` on the central path.
    fn degree(&self, len: usize) -> usize;

    /// Moves any point well inside.
    fn enter(&self, s: &mut [f64], z: &mut [f64], scales: Scales);

    /// Writes the diagonal of `H` at `point`.
    fn compliance(&mut self, point: Pair<'_>, out: &mut [f64]);

    /// Writes the offset that aims at the central path's point for `mu`, with the second-order term of
    /// `trial`, an earlier step from the same point.
    fn offset(&self, point: Pair<'_>, trial: Pair<'_>, mu: f64, out: &mut [f64]);

    /// How far `s` and `z` can each move along `step` and stay inside.
    fn room(&self, point: Pair<'_>, step: Pair<'_>) -> [f64; 2];
}
