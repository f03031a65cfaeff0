//! Between probabilities and unit vectors: `v = -cos(pi z) v_0 + sin(pi z) r`, with `r` a unit vector
//! across `v_0`. For an input, `r` is random, and depends on the seed and the variable alone.

use std::f64::consts::PI;

use ndarray::{ArrayView1, ArrayViewMut1};

use super::Options;
use crate::Real;
use crate::random::Stream;
use crate::vectors::Vectors;

/// The direction `r` of each input.
pub struct Tilts<T>(Vectors<T>);

impl<T: Real> Tilts<T> {
    pub fn new(variables: usize, options: &Options) -> Self {
        Self(Vectors::random(variables, options.rank - 1, &mut Stream::Tilt.of(options.seed)))
    }

    /// The vector of an input.
    pub fn vector(&self, variable: usize, z: T) -> impl Iterator<Item = T> {
        let (sine, cosine) = half_turn(z);
        self.compose(variable, -cosine, sine)
    }

    /// `dv / dz` for an input.
    pub fn tangent(&self, variable: usize, z: T) -> impl Iterator<Item = T> {
        let (sine, cosine) = half_turn(z);
        self.compose(variable, T::of(PI) * sine, T::of(PI) * cosine)
    }

    fn compose(&self, variable: usize, along: T, across: T) -> impl Iterator<Item = T> {
        std::iter::once(along).chain(self.0.row(variable)[..self.0.rank()].iter().map(move |&r| across * r))
    }
}

/// Whether `z` is 0 or 1, so that its vector is along `v_0`.
pub fn is_sure<T: Real>(z: T) -> bool {
    z.wide() == 0.0 || z.wide() == 1.0
}

/// `(sin(pi z), cos(pi z))`, exact at 0 and 1.
fn half_turn<T: Real>(z: T) -> (T, T) {
    let (sine, cosine) = if is_sure(z) { (0.0, 1.0) } else { (PI * z.wide().min(1.0 - z.wide())).sin_cos() };
    (T::of(sine), T::of(if z.wide() > 0.5 { -cosine } else { cosine }))
}

/// The length of the part of `vector` that lies across `v_0`.
fn across<T: Real>(vector: ArrayView1<'_, T>) -> f64 {
    vector.iter().skip(1).fold(0.0, |sum, entry| sum + entry.wide().powi(2)).sqrt()
}

/// The probability that a vector stands for. Unlike an arc cosine, this keeps its digits near 0 and 1.
pub fn probability<T: Real>(vector: ArrayView1<'_, T>) -> T {
    T::of(across(vector).atan2(-vector[0].wide()) / PI)
}

/// Writes `weight * dz / dv` on the sphere. At the two poles, where `z` has a kink, that is zero.
pub fn slope<T: Real>(vector: ArrayView1<'_, T>, weight: T, mut out: ArrayViewMut1<'_, T>) {
    let (sine, speed) = (across(vector), weight.wide() / PI);
    let scale = if sine > 0.0 { -speed * vector[0].wide() / sine } else { 0.0 };
    out.zip_mut_with(&vector, |out, v| *out = T::of(scale * v.wide()));
    out[0] = T::of(speed * sine);
}
