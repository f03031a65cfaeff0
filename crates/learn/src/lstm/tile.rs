//! SIMD arithmetic across coordinates. Every coordinate runs the same network, so each takes a lane.

use std::ops::{Add, Mul, Sub};

use bytemuck::Zeroable;
use pulp::Simd;

/// The coordinates in a tile: two of the widest vectors.
pub const TILE: usize = 32;

/// One quantity, for each of [`TILE`] coordinates.
#[derive(Clone, Copy, Zeroable)]
#[repr(align(64))]
pub struct Tile(pub [f32; TILE]);

impl Tile {
    pub const ZERO: Self = Self([0.0; TILE]);
    pub const ONE: Self = Self([1.0; TILE]);

    /// Up to [`TILE`] values, padded with zeros.
    pub fn padded(values: &[f32]) -> Self {
        let mut tile = Self::ZERO;
        tile.0[..values.len()].copy_from_slice(values);
        tile
    }
}

/// The part of a tile that fits two registers: the whole on AVX-512, a half on AVX2.
#[derive(Clone, Copy)]
pub struct Strip<S> {
    simd: S,
    first: usize,
}

/// The values of one [`Strip`].
#[derive(Clone, Copy)]
pub struct Pack<S: Simd>(S, [S::f32s; 2]);

impl<S: Simd> Strip<S> {
    /// The strips that cover a tile.
    #[inline(always)]
    pub fn all(simd: S) -> impl Iterator<Item = Self> {
        (0..TILE / S::F32_LANES / 2).map(move |strip| Self { simd, first: 2 * strip })
    }

    #[inline(always)]
    pub fn splat(self, value: f32) -> Pack<S> {
        Pack(self.simd, [self.simd.splat_f32s(value); 2])
    }

    #[inline(always)]
    pub fn load(self, tile: &Tile) -> Pack<S> {
        let vectors = S::as_simd_f32s(&tile.0).0;
        Pack(self.simd, [vectors[self.first], vectors[self.first + 1]])
    }

    #[inline(always)]
    pub fn store(self, tile: &mut Tile, pack: Pack<S>) {
        S::as_mut_simd_f32s(&mut tile.0).0[self.first..][..2].copy_from_slice(&pack.1);
    }

    /// `tanh x` to within 2e-6, as the minimax ratio `x p(x^2) / q(x^2)` of cubics on `|x| <= 7`.
    #[inline(always)]
    pub fn tanh(self, x: Pack<S>) -> Pack<S> {
        const P: [f32; 4] = [0.999_995_7, 0.123_021_83, 2.276_988_7e-3, 3.930_006_6e-6];
        const Q: [f32; 4] = [1.0, 0.456_340_3, 2.107_218e-2, 1.423_507_6e-4];
        let x = x.min(self.splat(7.0)).max(self.splat(-7.0));
        let square = x * x;
        (x * self.cubic(P, square)).div(self.cubic(Q, square))
    }

    /// `1 / (1 + exp(-x))`, which is `(1 + tanh(x / 2)) / 2`.
    #[inline(always)]
    pub fn sigmoid(self, x: Pack<S>) -> Pack<S> {
        let half = self.splat(0.5);
        self.tanh(half * x).mul_add(half, half)
    }

    #[inline(always)]
    fn cubic(self, c: [f32; 4], x: Pack<S>) -> Pack<S> {
        let quadratic = self.splat(c[3]).mul_add(x, self.splat(c[2])).mul_add(x, self.splat(c[1]));
        quadratic.mul_add(x, self.splat(c[0]))
    }
}

macro_rules! lanewise {
    ($visibility:vis $name:ident, $method:ident, $($operand:ident),+) => {
        #[inline(always)]
        $visibility fn $name(self, $($operand: Self),+) -> Self {
            let Self(simd, [low, high]) = self;
            Self(simd, [simd.$method(low, $($operand.1[0]),+), simd.$method(high, $($operand.1[1]),+)])
        }
    };
}

impl<S: Simd> Pack<S> {
    lanewise!(pub mul_add, mul_add_e_f32s, factor, term);
    lanewise!(div, div_f32s, other);
    lanewise!(min, min_f32s, other);
    lanewise!(max, max_f32s, other);
}

impl<S: Simd> Add for Pack<S> {
    type Output = Self;
    lanewise!(add, add_f32s, other);
}

impl<S: Simd> Sub for Pack<S> {
    type Output = Self;
    lanewise!(sub, sub_f32s, other);
}

impl<S: Simd> Mul for Pack<S> {
    type Output = Self;
    lanewise!(mul, mul_f32s, other);
}

/// `sums[i][j]` is the sum over all steps and coordinates of `left[i] * right[j]`.
#[inline(always)]
pub fn correlate<'t, S: Simd, const LEFT: usize, const RIGHT: usize>(
    simd: S,
    steps: impl Iterator<Item = (&'t [Tile; LEFT], &'t [Tile; RIGHT])>,
) -> [[f32; RIGHT]; LEFT] {
    let mut products = [[simd.splat_f32s(0.0); RIGHT]; LEFT];
    for (left, right) in steps {
        for vector in 0..TILE / S::F32_LANES {
            let read = |tile: &Tile| S::as_simd_f32s(&tile.0).0[vector];
            for i in 0..LEFT {
                for j in 0..RIGHT {
                    products[i][j] = simd.mul_add_e_f32s(read(&left[i]), read(&right[j]), products[i][j]);
                }
            }
        }
    }
    let mut sums = [[0.0; RIGHT]; LEFT];
    for i in 0..LEFT {
        for j in 0..RIGHT {
            sums[i][j] = simd.reduce_sum_f32s(products[i][j]);
        }
    }
    sums
}
