//! One number for each of eight instances. The compiler turns each operation into SIMD instructions.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// The instances that are solved together.
pub const LANES: usize = 8;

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

/// Marks the body of a loop over [`Lanes`]. Without it the compiler may vectorize across that loop's
/// iterations instead of across the lanes, with gathers that are many times slower.
#[inline(always)]
pub fn across_lanes_only() {
    std::hint::black_box(());
}

#[inline(always)]
pub fn dot(left: &[Lanes], right: &[Lanes]) -> Lanes {
    let mut sum = Lanes::ZERO;
    for (&left, &right) in left.iter().zip(right) {
        sum = sum + left * right;
    }
    sum
}
