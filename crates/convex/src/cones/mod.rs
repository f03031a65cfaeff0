//! The cones that the slacks of a cone program lie in: `Ax + s = b` with `s` in `K`.

pub(crate) mod eigen;
pub(crate) mod membership;
pub(crate) mod packing;
mod projection;

use std::ops::Range;

use karush_core::{Result, require};

pub(crate) use projection::Projection;

/// The largest order of a semidefinite cone. Its workspace then all but meets the limit on memory.
pub const MAX_PSD_ORDER: usize = 5900;
/// The most rows of all the cones together.
pub const MAX_CONE_ROWS: usize = 1 << 30;

/// A product of cones. Its rows come in the order of the fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cones {
    /// The number of rows with `s = 0`.
    pub zero: usize,
    /// The number of rows with `s >= 0`.
    pub nonnegative: usize,
    /// The length of each cone of `(t, x)` with `|x| <= t`.
    pub second_order: Vec<usize>,
    /// The order of each cone of positive semidefinite matrices. Its rows are the upper triangle by columns,
    /// with the entries off the diagonal times `sqrt 2`.
    pub psd: Vec<usize>,
    /// The number of cones of `(x, y, z)` with `y exp(x / y) <= z` and `y >= 0`.
    pub exponential: usize,
    /// The exponent `a` of each cone of `(x, y, z)` with `x^a y^(1 - a) >= |z|` and `x, y >= 0`.
    pub power: Vec<f64>,
}

/// What one block of rows is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// All the equalities.
    Zero,
    /// All the inequalities.
    Nonnegative,
    /// One second-order cone.
    SecondOrder,
    /// One semidefinite cone, of this order.
    Psd(usize),
    /// One exponential cone.
    Exponential,
    /// One power cone, with this exponent.
    Power(f64),
}

/// A cone and its rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// The cone.
    pub kind: Kind,
    /// Its rows.
    pub rows: Range<usize>,
}

/// The entries in one triangle of a matrix of this order. Entry `(i, j)`, `i <= j`, is `triangle(j) + i`.
#[inline]
pub const fn triangle(order: usize) -> usize {
    order * (order + 1) / 2
}

impl Cones {
    /// Refuses a cone that is empty or past a limit, and an exponent outside `(0, 1)`.
    /// The other methods assume that this passed.
    pub fn check(&self) -> Result<()> {
        require!(!self.second_order.contains(&0), "a second-order cone must have a length of at least 1");
        for &order in &self.psd {
            require!(
                (1..=MAX_PSD_ORDER).contains(&order),
                "the order of a psd cone must be from 1 to {MAX_PSD_ORDER}, not {order}"
            );
        }
        for &exponent in &self.power {
            require!(
                exponent > 0.0 && exponent < 1.0,
                "the exponent of a power cone must lie strictly between 0 and 1, not {exponent}"
            );
        }
        require!(self.rows() <= MAX_CONE_ROWS, "the cones have more than the limit of {MAX_CONE_ROWS} rows");
        Ok(())
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        let triples = self.exponential.saturating_add(self.power.len()).saturating_mul(3);
        let lengths = self.second_order.iter().copied().chain(self.psd.iter().map(|&order| triangle(order)));
        lengths.chain([self.zero, self.nonnegative]).fold(triples, usize::saturating_add)
    }

    /// Whether there are only equalities and inequalities.
    pub fn is_polyhedral(&self) -> bool {
        self.second_order.is_empty() && self.psd.is_empty() && self.exponential == 0 && self.power.is_empty()
    }

    /// The blocks that have rows, in order.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + Clone + '_ {
        [(Kind::Zero, self.zero), (Kind::Nonnegative, self.nonnegative)]
            .into_iter()
            .filter(|(_, len)| *len > 0)
            .chain(self.second_order.iter().map(|&len| (Kind::SecondOrder, len)))
            .chain(self.psd.iter().map(|&order| (Kind::Psd(order), triangle(order))))
            .chain(std::iter::repeat_n((Kind::Exponential, 3), self.exponential))
            .chain(self.power.iter().map(|&exponent| (Kind::Power(exponent), 3)))
            .scan(0, |end, (kind, len)| {
                *end += len;
                Some(Block { kind, rows: *end - len..*end })
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_cover_the_rows_in_order() {
        let cones = Cones {
            zero: 2,
            nonnegative: 0,
            second_order: vec![4],
            psd: vec![3],
            exponential: 1,
            power: vec![0.3],
        };
        let blocks: Vec<_> = cones.blocks().map(|block| (block.kind, block.rows)).collect();
        let expected = [
            (Kind::Zero, 0..2),
            (Kind::SecondOrder, 2..6),
            (Kind::Psd(3), 6..12),
            (Kind::Exponential, 12..15),
            (Kind::Power(0.3), 15..18),
        ];
        assert_eq!((blocks, cones.rows()), (expected.to_vec(), 18));
        assert!(cones.check().is_ok());
    }

    #[test]
    fn impossible_cones_are_refused() {
        let none = Cones::default;
        for (cones, cause) in [
            (Cones { second_order: vec![0], ..none() }, "length"),
            (Cones { psd: vec![usize::MAX], ..none() }, "order"),
            (Cones { power: vec![f64::NAN], ..none() }, "exponent"),
            (Cones { power: vec![1.0], ..none() }, "exponent"),
            (Cones { zero: 1, exponential: usize::MAX, ..none() }, "rows"),
        ] {
            assert!(cones.check().unwrap_err().to_string().contains(cause), "{cones:?}");
        }
    }
}
