//! Equalities: `s = 0`, and `z` is free.

use super::{Cone, Pair, Scales};

#[derive(Debug)]
pub struct Zero;

impl Cone for Zero {
    fn degree(&self, _: usize) -> usize {
        0
    }

    fn enter(&self, s: &mut [f64], _: &mut [f64], _: Scales) {
        s.fill(0.0);
    }

    fn compliance(&mut self, _: Pair<'_>, out: &mut [f64]) {
        out.fill(0.0);
    }

    fn offset(&self, _: Pair<'_>, _: Pair<'_>, _: f64, out: &mut [f64]) {
        out.fill(0.0);
    }

    fn room(&self, _: Pair<'_>, _: Pair<'_>) -> [f64; 2] {
        [f64::INFINITY; 2]
    }
}
