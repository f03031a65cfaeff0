//! The projection onto the power cone `x^a y^(1 - a) >= |z|`.
//!
//! The projection of `(x0, y0, z0)` has a height `r = |z|` and a multiplier `m` with `r + m = |z0|`, and
//! `x (x - x0) = a r m`, `y (y - y0) = (1 - a) r m`. That leaves one equation, `r = x^a y^(1 - a)` (Hien,
//! 2015). Its logarithm is solved for `log(r / m)`, in which it is nearly linear and both keep their digits.

use super::root::crossing;
use super::triple::{Frame, Place, Triple, largest};

/// A smaller height counts as this, which gives the Jacobian its limit on the plane `z = 0`.
const LEAST_HEIGHT: f64 = 1e-30;
/// Within this bound on `log(r / m)`, nothing underflows.
const REACH: f64 = 500.0;

/// `guess` is one of `r / |z0|`.
pub fn locate(exponent: f64, [x, y, z]: Triple, guess: f64) -> Place {
    let shares = [exponent, 1.0 - exponent];
    let log_mean = |[x, y]: [f64; 2]| shares[0] * x.ln() + shares[1] * y.ln();
    // Bounds on the geometric mean spare most points the logarithms.
    let reaches = |x: f64, y: f64| {
        let (least, most, height) = (x.min(y), shares[0] * x + shares[1] * y, z.abs());
        least >= height || (least > 0.0 && most >= height && log_mean([x, y]) >= height.ln())
    };
    if reaches(x, y) {
        return Place::Axes([false; 3]);
    }
    if reaches(-x / shares[0], -y / shares[1]) {
        return Place::Axes([true; 3]);
    }
    let total = z.abs().max(LEAST_HEIGHT);
    let candidate = |log_odds: f64| {
        let odds = log_odds.exp();
        let multiplier = total / (1.0 + odds);
        let (height, product) = (odds * multiplier, odds * multiplier * multiplier);
        let (x, y) = (lifted(x, shares[0] * product), lifted(y, shares[1] * product));
        (height, multiplier, [x.0, y.0], [x.1, y.1])
    };
    let (height, multiplier, sides, lifts) =
        candidate(crossing([-REACH, REACH], (guess / (1.0 - guess)).ln(), |log_odds| {
            let (height, multiplier, sides, lifts) = candidate(log_odds);
            // How `x^a y^(1 - a)` grows with `r m`, in logarithms, and what that lacks of 1.
            let mean =
                |parts: [f64; 2]| (0..2).map(|i| shares[i] * parts[i] / (sides[i] + lifts[i])).sum::<f64>();
            (height.ln() - log_mean(sides), (mean(sides) * multiplier + mean(lifts) * height) / total)
        }));
    let [normal, ray] =
        [[-lifts[0], -lifts[1], multiplier.copysign(z)], [sides[0], sides[1], height.copysign(z)]]
            .map(|vector| vector.map(|entry| entry / largest(&vector)));
    let frame = Frame::new(normal, ray);
    // The curvature along a tangent `t` is `a (1 - a) r m (t_x / x - t_y / y)^2`.
    let bend = (frame.tangent[0] / sides[0] - frame.tangent[1] / sides[1]) * (height * multiplier).sqrt();
    Place::Boundary { frame, stiffness: shares[0] * shares[1] * bend * bend }
}

/// The positive `x` and `x - given` with this product, each without cancellation.
fn lifted(given: f64, product: f64) -> (f64, f64) {
    let larger = 0.5 * (given.abs() + (given * given + 4.0 * product).sqrt());
    if given > 0.0 { (larger, product / larger) } else { (product / larger, larger) }
}
