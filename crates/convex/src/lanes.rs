//! One number for each of eight instances, or eight cones. The compiler turns each operation into SIMD instructions.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

pub use karush_core::dense::across_lanes_only;

/// The instances or cones that are worked on together.
pub const LANES: usize = 8;
/// Adding this rounds a number to an integer, which then lies in the low bits of the sum.
const ROUNDER: f64 = (3_u64 << 51) as f64;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

/// All ones in the lanes where a condition holds.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub struct Mask(pub [u64; LANES]);

/// An array of one expression per lane. A closure here might not be inlined, and would lose its SIMD.
macro_rules! each {
    ($zero:expr, $lane:ident => $value:expr) => {{
        let mut out = [$zero; LANES];
        for $lane in 0..LANES {
            out[$lane] = $value;
        }
        out
    }};
}

macro_rules! binary {
    ($type:ident, $zero:expr, $($trait:ident $method:ident),+) => {$(
        impl $trait for $type {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(each!($zero, l => self.0[l].$method(other.0[l])))
            }
        }
    )+};
}

binary!(Lanes, 0.0, Add add, Sub sub, Mul mul, Div div);
binary!(Mask, 0, BitAnd bitand, BitOr bitor);

impl Neg for Lanes {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(each!(0.0, l => -self.0[l]))
    }
}

impl Not for Mask {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(each!(0, l => !self.0[l]))
    }
}

impl Lanes {
    pub const ZERO: Self = Self::all(0.0);
    pub const ONE: Self = Self::all(1.0);

    #[inline(always)]
    pub const fn all(value: f64) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(each!(0.0, l => self.0[l].abs()))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(each!(0.0, l => self.0[l].sqrt()))
    }

    /// The logarithm to a few roundings, or NaN unless the number is positive and normal.
    ///
    /// It is `2^k m` with `m` near one, and `log m = 2 (r + r^3 / 3 + ...)` for `r = (m - 1) / (m + 1)`.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let k =
            each!(0, l => (self.0[l].to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i64 >> 52) as u64);
        let m = Self(each!(0.0, l => f64::from_bits(self.0[l].to_bits().wrapping_sub(k[l] << 52))));
        let k = Self(each!(0.0, l => f64::from_bits(ROUNDER.to_bits().wrapping_add(k[l])) - ROUNDER));
        let r = (m - Self::ONE) / (m + Self::ONE);
        let series = (r * r).polynomial([1.0, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0, 17.0, 19.0]);
        let is_normal = self.exceeds(Self::all(f64::MIN_POSITIVE)) & Self::all(f64::INFINITY).exceeds(self);
        whole(is_normal.select(k * Self::all(LN_2) + (r + r) * series, Self::all(f64::NAN)))
    }

    /// `log(1 + self)`, with the digits that the sum loses.
    #[inline(always)]
    pub fn ln_1p(self) -> Self {
        let sum = Self::ONE + self;
        sum.ln() + (self - (sum - Self::ONE)) / sum
    }

    /// The exponential of a number from -708 to 708, as exact as that number is: `2^k exp(r)` for a small `r`.
    #[inline(always)]
    pub fn exp(self) -> Self {
        const FACTORIALS: [f64; 14] = {
            let (mut factorials, mut k) = ([1.0; 14], 1);
            while k < factorials.len() {
                (factorials[k], k) = (factorials[k - 1] * k as f64, k + 1);
            }
            factorials
        };
        let k = self * Self::all(LOG2_E) + Self::all(ROUNDER);
        let series = (self - (k - Self::all(ROUNDER)) * Self::all(LN_2)).polynomial(FACTORIALS);
        series * Self(each!(0.0, l => f64::from_bits(k.0[l].to_bits().wrapping_add(1023) << 52)))
    }

    /// `sum_k self^k / divisors_k`, for an even count. The even and odd terms do not wait for each other.
    #[inline(always)]
    fn polynomial<const N: usize>(self, divisors: [f64; N]) -> Self {
        let (square, mut even, mut odd) = (self * self, Self::ZERO, Self::ZERO);
        for k in (0..N / 2).rev() {
            even = even * square + Self::all(1.0 / divisors[2 * k]);
            odd = odd * square + Self::all(1.0 / divisors[2 * k + 1]);
        }
        even + self * odd
    }

    /// False on NaN.
    #[inline(always)]
    pub fn exceeds(self, other: Self) -> Mask {
        Mask(each!(0, l => if self.0[l] > other.0[l] { u64::MAX } else { 0 }))
    }

    #[inline(always)]
    pub fn equals(self, other: Self) -> Mask {
        Mask(each!(0, l => if self.0[l] == other.0[l] { u64::MAX } else { 0 }))
    }

    /// The larger, or `self` on NaN.
    #[inline(always)]
    pub fn at_least(self, other: Self) -> Self {
        Self(each!(0.0, l => if other.0[l] > self.0[l] { other.0[l] } else { self.0[l] }))
    }

    /// Itself where `mask` holds, and zero elsewhere, even if it is not finite.
    #[inline(always)]
    pub fn only(self, mask: Mask) -> Self {
        Self(each!(0.0, l => f64::from_bits(self.0[l].to_bits() & mask.0[l])))
    }
}

impl Mask {
    pub const ALL: Self = Self([u64::MAX; LANES]);

    #[inline(always)]
    pub fn select(self, yes: Lanes, no: Lanes) -> Lanes {
        Lanes(
            each!(0.0, l => f64::from_bits(yes.0[l].to_bits() & self.0[l] | no.0[l].to_bits() & !self.0[l])),
        )
    }

    #[inline(always)]
    pub fn any(self) -> bool {
        let [a, b, c, d, e, f, g, h] = self.0;
        a | b | c | d | e | f | g | h != 0
    }

    #[inline(always)]
    pub fn get(self, lane: usize) -> bool {
        self.0[lane] != 0
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, holds: bool) {
        self.0[lane] = u64::from(holds).wrapping_neg();
    }
}

/// Makes the compiler hold all the lanes of `value` side by side. If they come from scattered numbers, or go to
/// some, it may otherwise compute each on its own.
#[inline(always)]
pub fn whole<T>(value: T) -> T {
    std::hint::black_box(value)
}

#[inline(always)]
pub fn dot(left: &[Lanes], right: &[Lanes]) -> Lanes {
    let mut sum = Lanes::ZERO;
    for (&left, &right) in left.iter().zip(right) {
        sum = sum + left * right;
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logarithms_and_exponentials_match_the_library() {
        let is_near = |ours: Lanes, exact: f64, roundings: f64| {
            (ours.0[LANES - 1] - exact).abs() <= roundings * f64::EPSILON * exact.abs()
        };
        for t in (-7000..7000).flat_map(|k| [0.1, 1e-4, 1e-13].map(|step| step * f64::from(k))) {
            let x = t.exp();
            assert!(is_near(Lanes::all(t).exp(), x, 2.0 + t.abs()), "{t}");
            assert!(
                is_near(Lanes::all(x).ln(), x.ln(), 3.0) && is_near(Lanes::all(x).ln_1p(), x.ln_1p(), 3.0),
                "{t}"
            );
        }
        for outside in [0.0, -1.0, f64::NAN, f64::INFINITY] {
            assert!(Lanes::all(outside).ln().exp().0[0].is_nan());
        }
    }
}
