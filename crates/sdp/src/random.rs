//! Every random number comes from the caller's seed and from what it is for, never from a thread or a clock.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt, SeedableRng};

use crate::Real;

pub type Random = Xoshiro256PlusPlus;

/// What a stream of random numbers is for.
#[derive(Clone, Copy)]
pub enum Stream {
    /// The vectors from which the Mixing method starts.
    Start,
    /// The directions in which fractional inputs leave the axis of truth.
    Tilt,
    /// The hyperplanes of plain rounding.
    Rounding,
    /// One chain of a local search.
    Chain(usize),
}

impl Stream {
    pub fn of(self, seed: u64) -> Random {
        let number = match self {
            Self::Start => 0,
            Self::Tilt => 1,
            Self::Rounding => 2,
            Self::Chain(chain) => 3 + chain as u64,
        };
        Random::seed_from_u64(Random::seed_from_u64(seed).next_u64().wrapping_add(number))
    }
}

/// A standard normal number, by the Box-Muller transform.
pub fn normal(random: &mut Random) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos()
}

/// Fills `vector` with the direction of a random point of a cube.
pub fn direction<T: Real>(vector: &mut [T], random: &mut Random) {
    let mut square = 0.0;
    while square == 0.0 && !vector.is_empty() {
        vector.fill_with(|| T::of(random.random::<f64>() - 0.5));
        square = vector.iter().map(|entry| entry.wide().powi(2)).sum();
    }
    let scale = T::of(square.sqrt().recip());
    vector.iter_mut().for_each(|entry| *entry *= scale);
}

/// Exponentially distributed numbers, from a table. Metropolis's rule accepts a loss below one of these
/// times the temperature.
pub struct Tolerances(Vec<f32>);

impl Tolerances {
    const LEN: usize = 4096;

    pub fn new(random: &mut Random) -> Self {
        static QUANTILES: LazyLock<[f32; Tolerances::LEN]> =
            LazyLock::new(|| std::array::from_fn(|k| -((k as f32 + 0.5) / Tolerances::LEN as f32).ln()));
        let mut table = QUANTILES.to_vec();
        table.shuffle(random);
        table.extend_from_within(..);
        Self(table)
    }

    #[inline(always)]
    pub fn draw<const N: usize>(&self, random: &mut Random) -> &[f32; N] {
        self.0[random.next_u64() as usize % Self::LEN..].first_chunk().expect("the table is stored twice")
    }
}
