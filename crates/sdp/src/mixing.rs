//! The Mixing method (Wang, Chang and Kolter, 2017): coordinate descent on
//!
//! ```text
//! minimize  1/2 sum_{i != j} C_ij v_i.v_j + sum_i b_i.v_i   over unit vectors v_i.
//! ```
//!
//! With the others held, the best `v_i` points against its *field* `g_i = sum_{j != i} C_ij v_j + b_i`.
//! A [`Coupling`] computes the fields, densely or sparsely. An [`Update`] says how a vector answers its
//! field: [`Mix`] here, and its linearization in the derivative of the SATNet layer.

use karush_core::{Result, require};
use pulp::{Arch, Simd, WithSimd};

use crate::Real;
use crate::vectors::Vectors;

/// The highest rank. A relaxation of `n` variables is exact from rank `sqrt(2 n)`, and usually far sooner.
pub const MAX_RANK: usize = 1024;

/// Refuses a rank that is out of range.
pub fn check_rank(rank: usize) -> Result<()> {
    require!((1..=MAX_RANK).contains(&rank), "rank must be from 1 to {MAX_RANK}, not {rank}");
    Ok(())
}

/// The matrix `C` and the offsets `b`.
pub trait Coupling<T: Real> {
    /// Updates each vector in turn, from the newest values of the others. Returns the total motion.
    fn sweep<S: Simd>(&mut self, simd: S, vectors: &mut Vectors<T>, update: &mut impl Update<T>) -> f64;
}

/// How one vector answers its field.
pub trait Update<T: Real> {
    /// Moves vector `i`. Returns the *motion*: the squared step times the curvature, which is about
    /// twice the decrease of the objective but suffers no cancellation.
    fn apply<S: Simd>(&mut self, simd: S, i: usize, field: &[T::Lanes<S>], vector: &mut [T::Lanes<S>]) -> T;
}

/// One sweep on the widest SIMD of this processor. Returns the total motion.
pub fn sweep<T: Real>(
    coupling: &mut impl Coupling<T>,
    vectors: &mut Vectors<T>,
    update: &mut impl Update<T>,
) -> f64 {
    struct Sweep<'a, T, C, U>(&'a mut C, &'a mut Vectors<T>, &'a mut U);
    impl<T: Real, C: Coupling<T>, U: Update<T>> WithSimd for Sweep<'_, T, C, U> {
        type Output = f64;

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> f64 {
            self.0.sweep(simd, self.1, self.2)
        }
    }
    Arch::new().dispatch(Sweep(coupling, vectors, update))
}

/// The step of the Mixing method, over-relaxed.
///
/// If `-g` lies at an angle `t` from `v`, then `v` turns towards it by the angle whose tangent is
/// `overshoot * tan t`. That descends for an overshoot from 1 to 2, and needs only one square root:
///
/// ```text
/// v <- w / |w|,   w = -g + lag (g.v) v,   |w|^2 = g.g - lag (2 - lag) (g.v)^2,   lag = 1 - 1 / overshoot.
/// ```
pub struct Mix<'a, T> {
    lag: T,
    /// Receives each `|g_i|^2`.
    strength: &'a mut [T],
}

impl<'a, T: Real> Mix<'a, T> {
    pub fn new(overshoot: f64, strength: &'a mut [T]) -> Self {
        Self { lag: T::of(1.0 - overshoot.recip()), strength }
    }
}

impl<T: Real> Update<T> for Mix<'_, T> {
    #[inline(always)]
    fn apply<S: Simd>(&mut self, simd: S, i: usize, field: &[T::Lanes<S>], vector: &mut [T::Lanes<S>]) -> T {
        let zero = T::splat(simd, T::of(0.0));
        let (mut square, mut along) = (zero, zero);
        for (&g, &v) in field.iter().zip(&*vector) {
            (square, along) = (T::fused(simd, g, g, square), T::fused(simd, g, v, along));
        }
        let (square, along) = (T::total(simd, square), T::total(simd, along));
        self.strength[i] = square;
        if square < T::min_positive_value() {
            return T::of(0.0);
        }
        let length = (square - self.lag * (T::of(2.0) - self.lag) * along * along).sqrt();
        let (keep, scale) = (T::splat(simd, -self.lag * along), T::splat(simd, -T::of(1.0) / length));
        let mut step = zero;
        for (&g, v) in field.iter().zip(vector) {
            let new = T::times(simd, T::fused(simd, keep, *v, g), scale);
            let change = T::minus(simd, new, *v);
            (*v, step) = (new, T::fused(simd, change, change, step));
        }
        length * T::total(simd, step)
    }
}
