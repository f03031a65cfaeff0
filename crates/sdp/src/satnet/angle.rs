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

    /// Writes the vector of an input.
    pub fn vector(&self, variable: usize, z: T, out: ArrayViewMut1<'_, T>) {
        let (sine, cosine) = half_turn(z);
        self.write(variable, -cosine, sine, out);
    }

    /// Writes `weight * dv / dz` for an input.
    pub fn tangent(&self, variable: usize, z: T, weight: T, out: ArrayViewMut1<'_, T>) {
        let ((sine, cosine), speed) = (half_turn(z), T::of(PI) * weight);
        self.write(variable, speed * sine, speed * cosine, out);
    }

    fn write(&self, variable: usize, along: T, across: T, mut out: ArrayViewMut1<'_, T>) {
        out[0] = along;
        out.iter_mut().skip(1).zip(self.0.row(variable)).for_each(|(out, &r)| *out = across * r);
    }
}

/// `(sin(pi z), cos(pi z))`, exact at 0 and 1.
fn half_turn<T: Real>(z: T) -> (T, T) {
    let (sine, cosine) = (PI * z.wide().min(1.0 - z.wide())).sin_cos();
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
