//! Functions applied entry by entry.

use karush_core::dense::vectorized;
use serde::{Deserialize, Serialize};

use crate::transcendental;

/// Declares an enum of functions and its `apply_each`, which runs a loop compiled for each function alone.
macro_rules! functions {
    (
        $(#[$doc:meta])*
        $name:ident, $run:ident($($arg:ident: $kind:ty),*) { $($variant:ident => $function:expr,)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name {
            $(#[doc = concat!("`", stringify!($function), "`")] $variant,)*
        }

        impl $name {
            pub(crate) fn apply_each(self, $($arg: $kind),*) {
                let operands = ($($arg),*);
                vectorized(
                    #[inline(always)]
                    || match self {
                        $(Self::$variant => $run(operands, $function),)*
                    },
                )
            }
        }
    };
}

functions! {
    /// A function of one number, named as in NumPy.
    Unary, map(out: &mut [f64], a: &[f64]) {
        Negative => |a| -a,
        Absolute => f64::abs,
        Sign => |a| if a == 0.0 { 0.0 } else { a.signum() },
        Sqrt => f64::sqrt,
        Exp => f64::exp,
        Expm1 => f64::exp_m1,
        Log => f64::ln,
        Log1p => f64::ln_1p,
        Sin => f64::sin,
        Cos => f64::cos,
        Tan => f64::tan,
        Arcsin => f64::asin,
        Arccos => f64::acos,
        Arctan => f64::atan,
        Sinh => f64::sinh,
        Cosh => f64::cosh,
        Tanh => f64::tanh,
        Arcsinh => f64::asinh,
        Arccosh => f64::acosh,
        Expit => |a| 1.0 / (1.0 + (-a).exp()),
        Softplus => |a| a.max(0.0) + (-a.abs()).exp().ln_1p(),
    }
}

functions! {
    /// A function of two numbers, named as in NumPy.
    Binary, zip(out: &mut [f64], a: &[f64], b: &[f64]) {
        Add => |a, b| a + b,
        Subtract => |a, b| a - b,
        Multiply => |a, b| a * b,
        Divide => |a, b| a / b,
        Power => f64::powf,
        Maximum => |a, b| if a >= b || a.is_nan() { a } else { b },
        Arctan2 => f64::atan2,
    }
}

impl Unary {
    pub(crate) fn apply(self, out: &mut [f64], a: &[f64]) {
        if out.len() < transcendental::FEWEST || !transcendental::apply(self, out, a) {
            self.apply_each(out, a);
        }
    }
}

impl Binary {
    pub(crate) fn apply(self, out: &mut [f64], a: &[f64], b: &[f64]) {
        self.apply_each(out, a, b);
    }
}

#[inline(always)]
fn map((out, a): (&mut [f64], &[f64]), function: impl Fn(f64) -> f64) {
    out.iter_mut().zip(a).for_each(|(out, &a)| *out = function(a));
}

#[inline(always)]
fn zip((out, a, b): (&mut [f64], &[f64], &[f64]), function: impl Fn(f64, f64) -> f64) {
    match (a, b) {
        (&[a], b) => map((out, b), |b| function(a, b)),
        (a, &[b]) => map((out, a), |a| function(a, b)),
        _ => out.iter_mut().zip(a).zip(b).for_each(|((out, &a), &b)| *out = function(a, b)),
    }
}
