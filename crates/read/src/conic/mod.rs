//! Cone programs in CBF and SDPA files.

mod cbf;
mod cbf_cones;
mod lines;
mod membership;
mod sdpa;

use karush_convex::Cones;
use karush_core::Result;

use crate::Entries;
use lines::Lines;

/// The most variables or rows of a file. A matrix counts for the entries of its triangle.
const MOST: usize = 30_000_000;
/// A few bytes may not claim gigabytes.
const MOST_IF_SMALL: usize = 1_000_000;
const MOST_PER_BYTE: usize = 1000;

/// The problem in a CBF or SDPA file: optimize `q'x + offset` subject to `b - Ax` lying in the cones.
///
/// ```
/// let conic = karush_read::Conic::parse_sdpa("1\n1\n-1\n2\n0 1 1 1 3\n1 1 1 1 1")?; // 2x with x >= 3
/// assert_eq!((conic.cost, conic.constant, conic.cones.nonnegative), (vec![2.0], vec![-3.0], 1));
/// # karush_core::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conic {
    /// Whether the objective is maximized.
    pub maximize: bool,
    /// `q`. The file's variables come first, and then any that it takes to restate its cones.
    pub cost: Vec<f64>,
    /// The objective's constant.
    pub offset: f64,
    /// `A`, column by column.
    pub matrix: Entries,
    /// `b`.
    pub constant: Vec<f64>,
    /// The cones of the rows.
    pub cones: Cones,
}

impl Conic {
    /// Reads the Conic Benchmark Format (Friberg, 2016), versions 1 to 4. An error names the line at fault.
    pub fn parse_cbf(text: &str) -> Result<Self> {
        Lines::run(text, cbf::split, |lines| cbf::read(lines, most_for(text)))
    }

    /// Reads SDPA's sparse format. An error names the line at fault.
    pub fn parse_sdpa(text: &str) -> Result<Self> {
        Lines::run(text, sdpa::split, |lines| sdpa::read(lines, most_for(text)))
    }
}

fn most_for(text: &str) -> usize {
    text.len().saturating_mul(MOST_PER_BYTE).clamp(MOST_IF_SMALL, MOST)
}

fn triangle(order: usize) -> usize {
    order * (order + 1) / 2
}

/// Where an entry of a symmetric matrix lies in its cone's rows, and its weight there.
fn packed(row: usize, column: usize) -> (usize, f64) {
    (triangle(row.max(column)) + row.min(column), if row == column { 1.0 } else { std::f64::consts::SQRT_2 })
}
