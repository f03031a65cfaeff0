//! The cones that a CBF file can name.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use karush_core::{Result, require};

use super::lines::count;
use super::membership::{Kind, Membership};
use super::{MOST, triangle};
use crate::text::{quoted, refuse};

/// The lists of weights in POWCONES, and those in POW*CONES.
pub type Weights = [Vec<Vec<f64>>; 2];
pub const WEIGHT_SECTIONS: [&str; 2] = ["POWCONES", "POW*CONES"];

pub struct Cone {
    pub length: usize,
    shape: Shape,
}

enum Shape {
    Free,
    Zero,
    Signed(f64),
    Norm,
    RotatedNorm,
    Exponential,
    DualExponential,
    Semidefinite,
    OneNorm,
    InfinityNorm,
    Mean(Mean),
}

/// A geometric mean of the first slots is above the norm of the rest, or else above the last one.
struct Mean {
    /// Without any, all slots but the last weigh the same.
    weights: Option<Vec<f64>>,
    above_norm: bool,
    /// The dual cones divide each base by its share of the weights.
    dual: bool,
}

impl Cone {
    pub fn parse(name: &str, length: &str, weights: &Weights) -> Result<Self> {
        let length = count(length, 0..=MOST)?;
        let (shape, fits) = match name.to_ascii_uppercase().as_str() {
            "F" => (Shape::Free, true),
            "L=" => (Shape::Zero, true),
            "L+" => (Shape::Signed(1.0), true),
            "L-" => (Shape::Signed(-1.0), true),
            "Q" => (Shape::Norm, length >= 1),
            "QR" => (Shape::RotatedNorm, length >= 2),
            "EXP" => (Shape::Exponential, length == 3),
            "EXP*" => (Shape::DualExponential, length == 3),
            "SVECPSD" => (Shape::Semidefinite, length >= 1 && triangle((2 * length).isqrt()) == length),
            "ONENORM" => (Shape::OneNorm, length >= 1),
            "INFNORM" => (Shape::InfinityNorm, length >= 1),
            name => {
                let mean = Mean::parse(name, weights)?;
                let fits = match &mean.weights {
                    None => length >= 2,
                    Some(weights) if mean.above_norm => length >= weights.len(),
                    Some(weights) => length == weights.len() + 1,
                };
                (Shape::Mean(mean), fits)
            }
        };
        require!(fits, "the cone {name} cannot have length {length}");
        Ok(Self { length, shape })
    }

    /// States that the slots from `first` on lie in the cone.
    pub fn restate(&self, first: usize, into: &mut Membership) {
        let (x, end) = (|k: usize, weight: f64| (first + k, weight), first + self.length);
        match &self.shape {
            Shape::Free => {}
            Shape::Zero => into.each(Kind::Zero, first..end, 1.0),
            Shape::Signed(sign) => into.each(Kind::Nonnegative, first..end, *sign),
            Shape::Norm => into.norm(&[], first..end),
            // 2uv = ((u + v)^2 - (u - v)^2) / 2
            Shape::RotatedNorm => {
                let [sum, difference] =
                    [1.0, -1.0].map(|sign| [x(0, FRAC_1_SQRT_2), x(1, sign * FRAC_1_SQRT_2)]);
                into.norm(&[&sum, &difference], first + 2..end);
            }
            // x0 >= x1 exp(x2 / x1)
            Shape::Exponential => (0..3).rev().for_each(|k| into.row(Kind::Exponential, [x(k, 1.0)])),
            // x0 >= -x2 exp(x1 / x2 - 1)
            Shape::DualExponential => {
                into.row(Kind::Exponential, [x(2, 1.0), x(1, -1.0)]);
                into.row(Kind::Exponential, [x(2, -1.0)]);
                into.row(Kind::Exponential, [x(0, 1.0)]);
            }
            // The file has the lower triangle by columns.
            Shape::Semidefinite => {
                let order = (2 * self.length).isqrt();
                let slots =
                    (0..order).flat_map(|j| (0..=j).map(move |i| first + i * order + j - triangle(i)));
                into.semidefinite(order, slots);
            }
            Shape::InfinityNorm => {
                into.row(Kind::Nonnegative, [x(0, 1.0)]);
                (first + 1..end).for_each(|slot| into.absolute(x(0, 1.0), slot));
            }
            Shape::OneNorm => {
                let sizes = Vec::from_iter((1..self.length).map(|_| into.variable()));
                sizes.iter().zip(first + 1..).for_each(|(&size, slot)| into.absolute((size, 1.0), slot));
                into.row(Kind::Nonnegative, sizes.iter().map(|&size| (size, -1.0)).chain([x(0, 1.0)]));
            }
            Shape::Mean(mean) => mean.restate(first..end, into),
        }
    }
}

impl Mean {
    /// The name is in upper case.
    fn parse(name: &str, lists: &Weights) -> Result<Self> {
        let (stem, dual) = name.strip_suffix('*').map_or((name, false), |stem| (stem, true));
        match stem.strip_prefix('@').and_then(|rest| rest.split_once(':')) {
            None if matches!(stem, "GMEAN" | "GMEANABS") => {
                Ok(Self { weights: None, above_norm: stem == "GMEANABS", dual })
            }
            Some((index, kind @ ("POW" | "POWH"))) => {
                let (index, section) = (count(index, 0..=MOST)?, WEIGHT_SECTIONS[usize::from(dual)]);
                let weights = lists[usize::from(dual)].get(index).cloned();
                require!(weights.is_some(), "no {section} section before this line has an entry {index}");
                Ok(Self { weights, above_norm: kind == "POW", dual })
            }
            _ => refuse(format!("{} is not a cone of the format", quoted(name))),
        }
    }

    fn restate(&self, slots: Range<usize>, into: &mut Membership) {
        let weights = self.weights.clone().unwrap_or_else(|| vec![1.0; slots.len() - 1]);
        let (total, rest): (f64, _) = (weights.iter().sum(), slots.start + weights.len()..slots.end);
        if rest.is_empty() {
            return into.each(Kind::Nonnegative, slots, 1.0);
        }
        let mut below = rest.start;
        if !self.above_norm && self.dual {
            into.each(Kind::Nonnegative, rest, -1.0);
        } else if !self.above_norm {
            below = into.variable();
            into.row(Kind::Nonnegative, [(below, 1.0), (rest.start, -1.0)]);
        } else if rest.len() > 1 {
            below = into.variable();
            into.norm(&[&[(below, 1.0)]], rest);
        }
        let scales = weights.iter().map(|weight| if self.dual { total / weight } else { 1.0 });
        into.mean(&Vec::from_iter(slots.zip(scales)), &weights, below);
    }
}
