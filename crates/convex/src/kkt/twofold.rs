//! Numbers with twice the digits, each the unevaluated sum of two doubles (Dekker).

/// The arithmetic that a factorization needs.
pub trait Real: Copy + Default + From<f64> {
    /// The relative error of one operation.
    const EPSILON: f64;

    /// The nearest double.
    fn rounded(self) -> f64;

    /// `self - a * b`.
    fn minus_product(self, a: Self, b: Self) -> Self;

    /// `self / divisor`.
    fn over(self, divisor: Self) -> Self;
}

impl Real for f64 {
    const EPSILON: f64 = f64::EPSILON;

    #[inline(always)]
    fn rounded(self) -> f64 {
        self
    }

    #[inline(always)]
    fn minus_product(self, a: Self, b: Self) -> Self {
        self - a * b
    }

    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        self / divisor
    }
}

/// Unlike faer's wide type it inlines, so that its multiply-adds are instructions rather than calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Twofold {
    high: f64,
    low: f64,
}

impl Twofold {
    /// `a + b` without error.
    #[inline(always)]
    fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let taken = high - a;
        Self { high, low: (a - (high - taken)) + (b - taken) }
    }
}

impl From<f64> for Twofold {
    #[inline(always)]
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Real for Twofold {
    const EPSILON: f64 = 4.0 * f64::EPSILON * f64::EPSILON;

    #[inline(always)]
    fn rounded(self) -> f64 {
        self.high
    }

    #[inline(always)]
    fn minus_product(self, a: Self, b: Self) -> Self {
        let product = a.high * b.high;
        let lost = a.high.mul_add(b.high, -product) + (a.high * b.low + a.low * b.high);
        let leading = Self::sum(self.high, -product);
        Self::sum(leading.high, leading.low + (self.low - lost))
    }

    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        let quotient = self.high / divisor.high;
        Self::sum(quotient, self.minus_product(quotient.into(), divisor).high / divisor.high)
    }
}
