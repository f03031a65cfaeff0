//! Randomized rounding (Goemans and Williamson, 1995): a random hyperplane splits the vectors in two.

use karush_core::batch::entries;
use karush_core::dense::vectorized;
use karush_core::{Result, interrupt, require};
use ndarray::Array2;

use crate::random::{Random, Stream, normal};

/// The roundings that are drawn at once, and then annealed side by side.
pub const LANES: usize = 16;

/// The sign of one variable in each of [`LANES`] assignments.
pub type Signs = [i8; LANES];

/// A solution of the semidefinite relaxation, in which each variable is a unit vector instead of a sign.
#[derive(Clone, Debug)]
pub struct Relaxation {
    /// A row for each variable, after the direction of truth if there is one.
    pub vectors: Array2<f32>,
    /// Whether the first row is the direction of truth, as it is for a formula.
    pub anchored: bool,
    /// The relaxed objective at these vectors. It is no bound, since they may not be optimal.
    pub value: f64,
}

impl Relaxation {
    /// `count` assignments, one in each row, by plain rounding.
    pub fn round(&self, count: usize, seed: u64) -> Result<Array2<bool>> {
        require!(self.vectors.nrows() >= usize::from(self.anchored), "the direction of truth is missing");
        let shape = [count, self.vectors.nrows() - usize::from(self.anchored)];
        entries("the array of roundings", &shape)?;
        let (mut assignments, mut random) = (Array2::default(shape), Stream::Rounding.of(seed));
        for mut group in assignments.axis_chunks_iter_mut(ndarray::Axis(0), LANES) {
            interrupt::check()?;
            let signs = self.split(&mut random);
            group.indexed_iter_mut().for_each(|((lane, i), side)| *side = signs[i][lane] > 0);
        }
        Ok(assignments)
    }

    /// [`LANES`] roundings. A variable on the side of truth is positive.
    pub(crate) fn split(&self, random: &mut Random) -> Vec<Signs> {
        let mut normals = vec![[0.0; LANES]; self.vectors.ncols()];
        normals.as_flattened_mut().fill_with(|| normal(random) as f32);
        let mut signs = Vec::with_capacity(self.vectors.nrows());
        vectorized(
            #[inline(always)]
            || {
                for vector in self.vectors.outer_iter() {
                    let mut heights = [0.0; LANES];
                    for (entry, normals) in vector.iter().zip(&normals) {
                        heights = std::array::from_fn(|lane| heights[lane] + entry * normals[lane]);
                    }
                    signs.push(heights.map(|height| if height > 0.0 { 1 } else { -1 }));
                }
            },
        );
        if self.anchored {
            let truth: Signs = signs.remove(0);
            signs.iter_mut().for_each(|signs| *signs = std::array::from_fn(|lane| signs[lane] * truth[lane]));
        }
        signs
    }
}
