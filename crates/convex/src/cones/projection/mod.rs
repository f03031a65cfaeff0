//! The projection onto a product of cones, and its Jacobian.
//!
//! Every `v` is `dual - slack` for one `slack` in `K` and one `dual` in `K*` that are orthogonal (Moreau).
//! The Jacobian of `dual` has eigenvalues in `[0, 1]`, the *weights*: 1 along a direction that the cone holds
//! the slack in, 0 along one that it leaves free, and in between where its boundary curves. Its eigenvectors
//! are each block's *frame*. At a kink it is that of one side.

mod exponential;
mod power;
mod psd;
mod root;
mod second_order;
#[cfg(test)]
mod tests;
mod triple;

use super::{Cones, Kind};
use crate::kkt::refill;

/// The two parts of one point, and the Jacobian there.
#[derive(Debug, Default)]
pub struct Projection {
    /// The projection of `-v` onto `K`.
    pub slack: Vec<f64>,
    /// The projection of `v` onto `K*`.
    pub dual: Vec<f64>,
    /// The weight of each row, once rotated.
    pub weights: Vec<f64>,
    frames: Vec<f64>,
    /// Where the frame of each block starts, and where the last ends.
    starts: Vec<usize>,
    scratch: psd::Scratch,
}

/// Where one block's results go.
struct Split<'a> {
    slack: &'a mut [f64],
    dual: &'a mut [f64],
    weights: &'a mut [f64],
    frame: &'a mut [f64],
}

impl Projection {
    /// Splits `v`, whose entries must be finite. A `guess` of the slack changes only the time.
    pub fn project(&mut self, cones: &Cones, v: &[f64], guess: &[f64]) {
        for part in [&mut self.slack, &mut self.dual, &mut self.weights] {
            part.resize(v.len(), 0.0);
        }
        refill(&mut self.starts, 1, 0);
        cones.blocks().for_each(|block| {
            self.add(block.kind, block.rows.start, &v[block.rows.clone()], &guess[block.rows])
        });
    }

    /// Splits the next block, which starts at row `first`.
    fn add(&mut self, kind: Kind, first: usize, v: &[f64], guess: &[f64]) {
        let start = self.starts[self.starts.len() - 1];
        let end = start
            + match kind {
                Kind::Zero | Kind::Nonnegative => 0,
                Kind::SecondOrder => v.len(),
                Kind::Psd(order) => order * order,
                Kind::Exponential | Kind::Power(_) => 9,
            };
        self.starts.push(end);
        self.frames.resize(end.max(self.frames.len()), 0.0);
        let [slack, dual, weights] =
            [&mut self.slack, &mut self.dual, &mut self.weights].map(|all| &mut all[first..first + v.len()]);
        let mut out = Split { slack, dual, weights, frame: &mut self.frames[start..end] };
        match kind {
            Kind::Zero => out.by_entries(v, |_| true),
            Kind::Nonnegative => out.by_entries(v, |entry| entry > 0.0),
            Kind::SecondOrder => second_order::project(v, out),
            Kind::Psd(order) => psd::project(order, v, out, &mut self.scratch),
            Kind::Exponential => {
                triple::project(v, out, |point| exponential::locate(point, guess[0] / guess[1]))
            }
            Kind::Power(exponent) => {
                triple::project(v, out, |point| power::locate(exponent, point, (guess[2] / v[2]).abs()))
            }
        }
    }

    /// Writes a vector over the rows of block number `index` in that block's frame.
    ///
    /// The rows of a second-order cone after the first share one weight, and so need no basis. They only lose
    /// their part along the rest of [`Projection::first_row`], where that weight does not apply.
    #[inline]
    pub fn rotate(&mut self, index: usize, kind: Kind, vector: &mut [f64]) {
        let frame = &self.frames[self.starts[index]..self.starts[index + 1]];
        match kind {
            Kind::Zero | Kind::Nonnegative => {}
            Kind::SecondOrder => second_order::rotate(frame, vector),
            Kind::Psd(order) => psd::rotate(order, frame, vector, &mut self.scratch),
            Kind::Exponential | Kind::Power(_) => triple::rotate(frame, vector),
        }
    }

    /// The transpose of [`Projection::rotate`].
    #[inline]
    pub fn rotate_back(&mut self, index: usize, kind: Kind, vector: &mut [f64]) {
        let frame = &self.frames[self.starts[index]..self.starts[index + 1]];
        match kind {
            Kind::Zero | Kind::Nonnegative => {}
            Kind::SecondOrder => second_order::rotate_back(frame, vector),
            Kind::Psd(order) => psd::rotate_back(order, frame, vector, &mut self.scratch),
            Kind::Exponential | Kind::Power(_) => triple::rotate_back(frame, vector),
        }
    }

    /// Multiplies a vector over the rows by the Jacobian of the dual.
    pub fn apply_jacobian(&mut self, cones: &Cones, vector: &mut [f64]) {
        for (index, block) in cones.blocks().enumerate() {
            let part = &mut vector[block.rows.clone()];
            self.rotate(index, block.kind, part);
            part.iter_mut().zip(&self.weights[block.rows]).for_each(|(entry, weight)| *entry *= weight);
            self.rotate_back(index, block.kind, part);
        }
    }

    /// The unit vector that the first row of a second-order cone is rotated to. Its other entries are a
    /// direction of weight zero, of length `1 / sqrt 2`, if both parts are on the boundary. Otherwise they
    /// are zero.
    #[inline]
    pub fn first_row(&self, index: usize) -> &[f64] {
        &self.frames[self.starts[index]..self.starts[index + 1]]
    }

    /// Takes the weights and the frames of `other`.
    pub fn copy_jacobian(&mut self, other: &Self) {
        self.weights.clone_from(&other.weights);
        self.frames.clone_from(&other.frames);
        self.starts.clone_from(&other.starts);
    }
}

impl Split<'_> {
    /// Gives each entry to the dual if it is `held`, and otherwise to the slack.
    #[inline]
    fn by_entries(&mut self, v: &[f64], held: impl Fn(f64) -> bool) {
        for (i, &entry) in v.iter().enumerate() {
            (self.slack[i], self.dual[i], self.weights[i]) =
                if held(entry) { (0.0, entry, 1.0) } else { (0.0 - entry, 0.0, 0.0) };
        }
    }
}
