//! The checks behind every status, made on the caller's own data.
//!
//! Each equation's error is divided by the sum of the absolute values of its terms. That is the relative
//! change in the data that would make the equation exact (Oettli and Prager), and no rescaling of the cost,
//! a row or a variable alters it. An equation whose terms are all rounding noise would never pass, so each
//! variable counts as at least a small share of the largest, in balanced units (Arioli, Demmel and Duff).

use std::hint::select_unpredictable;

use karush_core::Status;
use karush_core::dense::{BLOCK, Vector, dot, vectorized};

use super::{Answer, Contact, Instance, Scaling, Settings};

/// A limit this far out stands for none, as it does in problem files.
pub const NO_LIMIT: f64 = 1e20;
/// The share of the largest variable, or term of the gradient, that every other counts as.
const FLOOR: f64 = 1e-6;
/// The share of the objective's terms, with every variable as large as the largest, that counts toward its size.
const OBJECTIVE_FLOOR: f64 = 1e-7;
/// Terms of `x'Qx` that cancel excuse at most this much more error. Else any point far enough along a flat
/// direction would pass, though the objective falls without limit there.
const CANCELLATION: f64 = 1e4;
/// An objective below this share of the terms of `x'Qx` is lost in their rounding.
pub const BLURRED: f64 = 1e3 * f64::EPSILON;
/// Such a point is no solution if it is also this many times larger than the data accounts for.
const FAR: f64 = 1e6;
const FAR_IF_CONCAVE: f64 = 1e3;
/// At any other point that large, errors count this many times over.
const ADRIFT: f64 = 1e4;
/// A constraint within this relative distance of a limit touches it.
pub const TOUCHING: f64 = 1e-11;
/// The largest relative error of a certificate. Its margin must exceed the tolerance.
const EXACT: f64 = 1e-12;
/// The floor that goes with it.
const EXACT_FLOOR: f64 = 1e-3;
/// A certificate's margin must exceed its own error by this factor.
const CLEARANCE: f64 = 1e4;

/// Evaluates the optimality conditions, and keeps the terms for a method that wants to refine.
#[derive(Clone, Debug, Default)]
pub struct Certifier {
    /// `(x, Cx)`.
    pub values: Vector,
    /// `(|x|, |C| |x|)`.
    pub value_sizes: Vector,
    /// `Qx + q + y_bounds + C'y_rows`.
    pub gradient: Vector,
    /// The size of its terms.
    pub gradient_sizes: Vector,
    /// `|Q| |x| + |q|`.
    cost_sizes: Vector,
    /// `1/2 x'Qx + q'x`.
    pub cost: f64,
    /// `|x|' (|Q| |x| + |q|)`, with a floor once the other sizes have theirs.
    objective_size: f64,
    /// `|x' gradient|`: the part of the duality gap that is not complementarity.
    drift: f64,
    /// `|x|' |Q| |x|`, if that dwarfs `|q|' |x|`, and else zero.
    cancelled: f64,
    /// Whether the objective is lost in the rounding of those terms.
    blurred: bool,
    far: f64,
}

impl Certifier {
    /// The largest relative error in feasibility, stationarity and complementarity; infinite on NaN.
    ///
    /// An error at most `enough` is returned without the floors, which only lower it and need the scaling.
    pub fn residual(&mut self, instance: &Instance<'_>, x: &[f64], y: &[f64], enough: f64) -> f64 {
        let strict = self.strict_residual(instance, x, y);
        if strict <= enough || !strict.is_finite() { strict } else { self.floored_residual(instance, y) }
    }

    /// [`Certifier::residual`] without the floors.
    pub fn strict_residual(&mut self, instance: &Instance<'_>, x: &[f64], y: &[f64]) -> f64 {
        self.evaluate(instance, x, y);
        self.errors(instance, y)
    }

    /// Adds the floors to the last evaluation, and measures it again.
    pub fn floored_residual(&mut self, instance: &Instance<'_>, y: &[f64]) -> f64 {
        let scaling = instance.scaling();
        let floor = self.floor_values(scaling, FLOOR);
        for sizes in [&mut self.cost_sizes, &mut self.gradient_sizes] {
            sizes.iter_mut().zip(scaling.unit_gradient.iter()).for_each(|(size, unit)| *size += floor * unit);
        }
        let reach = floor / FLOOR;
        let quadratic = reach * dot(&scaling.variables, &scaling.unit_gradient);
        self.objective_size += OBJECTIVE_FLOOR * reach * (unit_slope(instance) + quadratic);
        self.floor_gradient(scaling, FLOOR);
        self.errors(instance, y)
    }

    /// Sets the values and the gradient to those at the origin, with no multipliers.
    pub fn evaluate_origin(&mut self, instance: &Instance<'_>) {
        self.clear(instance);
        self.gradient.copy_from_slice(&instance.vectors.q);
    }

    /// Makes `answer` solved if its point meets the goal, and returns whether it does.
    pub(crate) fn accept(
        &mut self,
        instance: &Instance<'_>,
        settings: &Settings,
        answer: &mut Answer,
    ) -> bool {
        answer.residual = self.residual(instance, &answer.x, &answer.y, settings.goal());
        if answer.residual <= settings.goal() {
            answer.status = Status::Solved;
            self.describe(instance, answer);
        }
        answer.status == Status::Solved
    }

    /// Fills in what follows from `answer`'s point, which must be the one last evaluated.
    /// A constraint is in contact if it has a multiplier or touches a limit.
    pub fn describe(&self, instance: &Instance<'_>, answer: &mut Answer) {
        let (vectors, range) = (instance.vectors, instance.sizes.limited());
        answer.values.assign(&self.values);
        answer.contact.clear();
        answer.contact.resize(instance.sizes.constraints(), Contact::Free);
        let contact = &mut answer.contact[range.clone()];
        let [values, sizes, y, lower, upper, penalty] =
            [&self.values, &self.value_sizes, &answer.y, &vectors.lower, &vectors.upper, &vectors.penalty]
                .map(|vector| &vector[range.clone()][..contact.len()]);
        let any_beyond = vectorized(
            #[inline(always)]
            || {
                let mut any_beyond = false;
                for (j, contact) in contact.iter_mut().enumerate() {
                    let (excess, near) = (values[j] - upper[j], TOUCHING * sizes[j]);
                    let beyond = (y[j] >= penalty[j]) & (excess > near);
                    let at_upper = (y[j] > 0.0) | ((y[j] == 0.0) & (excess >= -near));
                    let at_lower = (y[j] < 0.0) | (values[j] - lower[j] <= near);
                    let side = select_unpredictable(at_lower, Contact::Lower, Contact::Free);
                    let side = select_unpredictable(at_upper, Contact::Upper, side);
                    *contact = select_unpredictable(beyond, Contact::Beyond, side);
                    any_beyond |= beyond;
                }
                any_beyond
            },
        );
        answer.objective = self.cost;
        if any_beyond {
            let beyond = (0..contact.len()).filter(|&j| contact[j] == Contact::Beyond);
            answer.objective += beyond.map(|j| y[j] * (values[j] - upper[j])).sum::<f64>();
        }
        answer.contact[instance.sizes.equality_rows()].fill(Contact::Upper);
    }

    /// Whether `y` proves the constraints infeasible (Farkas): `y_bounds + C'y_rows = 0`, and yet
    /// `sum_j y_j limit_j < 0` for the hard limit that the sign of `y_j` picks.
    pub fn proves_infeasible(&mut self, instance: &Instance<'_>, y: &[f64], tol: f64) -> bool {
        self.clear(instance);
        self.add_multipliers(instance, y);
        let scaling = instance.scaling();
        let floor = self.floor_gradient(scaling, EXACT_FLOOR);
        let (vectors, mut support, mut size) = (instance.vectors, 0.0, 0.0);
        for (j, &y) in y.iter().enumerate().filter(|(_, y)| **y != 0.0) {
            let upper = if vectors.penalty[j].is_finite() { f64::INFINITY } else { vectors.upper[j] };
            let limit = if y > 0.0 { upper } else { vectors.lower[j] };
            let least = if scaling.unit_values[j] > 0.0 { floor / scaling.unit_values[j] } else { 0.0 };
            (support, size) = (support + y * limit, size + (y.abs() + least) * limit.abs());
        }
        is_clear(largest_ratio(&self.gradient, &self.gradient_sizes), -support / size, tol)
    }

    /// Whether the objective falls without limit along `ray` from any feasible point: `Q ray = 0`, the
    /// slope is negative, and no hard limit lies ahead. It does not show that a feasible point exists.
    pub fn proves_descent(&mut self, instance: &Instance<'_>, ray: &[f64], tol: f64) -> bool {
        let (scaling, vectors) = (instance.scaling(), instance.vectors);
        self.clear(instance);
        self.add_point(instance, ray);
        let floor = self.floor_values(scaling, EXACT_FLOOR);
        self.cost_sizes
            .iter_mut()
            .zip(scaling.unit_gradient.iter())
            .for_each(|(size, unit)| *size += floor * unit);
        let mut error = largest_ratio(&self.gradient, &self.cost_sizes);
        let mut slope = dot(&vectors.q, ray);
        let mut size = vectors.q.iter().zip(ray).map(|(q, ray)| (q * ray).abs()).sum::<f64>();
        size += 1e-3 * floor * unit_slope(instance);
        for (j, &value) in self.values.iter().enumerate() {
            let limit = if value > 0.0 { vectors.upper[j] } else { vectors.lower[j] };
            if limit.abs() < NO_LIMIT && value > 0.0 && vectors.penalty[j].is_finite() {
                (slope, size) = (slope + vectors.penalty[j] * value, size + vectors.penalty[j] * value);
            } else if limit * value.signum() < NO_LIMIT {
                error = error.max(ratio(value.abs(), self.value_sizes[j]));
            }
        }
        is_clear(error, -slope / size, tol)
    }

    #[inline]
    fn clear(&mut self, instance: &Instance<'_>) {
        for vector in [&mut self.values, &mut self.value_sizes] {
            vector.reset(instance.sizes.constraints(), 0.0);
        }
        for vector in [&mut self.gradient, &mut self.gradient_sizes, &mut self.cost_sizes] {
            vector.reset(instance.sizes.variables, 0.0);
        }
    }

    fn evaluate(&mut self, instance: &Instance<'_>, x: &[f64], y: &[f64]) {
        self.clear(instance);
        self.add_point(instance, x);
        let q = &instance.vectors.q[..];
        let curvature = dot(x, &self.gradient);
        let slope = dot(x, q);
        self.cost = 0.5 * curvature + slope;
        let (gradient, cost_sizes) = (&mut self.gradient[..q.len()], &mut self.cost_sizes[..q.len()]);
        let quadratic_size = dot(&self.value_sizes, cost_sizes);
        for i in 0..q.len() {
            gradient[i] += q[i];
            cost_sizes[i] += q[i].abs();
        }
        self.gradient_sizes.copy_from_slice(cost_sizes);
        self.add_multipliers(instance, y);
        let linear_size = dot(&self.value_sizes, &self.cost_sizes) - quadratic_size;
        let resolved =
            CANCELLATION * (curvature.abs() + linear_size.abs()) + OBJECTIVE_FLOOR * quadratic_size;
        // Rounding may also leave `Q` slightly indefinite, and put a maximum far along that direction.
        let blur = BLURRED * quadratic_size;
        self.far = if curvature < -blur { FAR_IF_CONCAVE } else { FAR };
        self.cancelled = if quadratic_size > self.far * linear_size { quadratic_size } else { 0.0 };
        self.blurred = curvature.abs() + slope.abs() < blur || curvature < -blur;
        self.objective_size = linear_size + quadratic_size.min(resolved);
        self.drift = dot(x, &self.gradient).abs();
    }

    /// Whether there is a linear cost, and the point is far larger than it or any limit accounts for.
    #[cold]
    fn is_adrift(&self, instance: &Instance<'_>) -> bool {
        let (scaling, vectors, slope) = (instance.scaling(), instance.vectors, unit_slope(instance));
        let reach = self.reach(scaling);
        let holds = |j: usize| {
            let (value, least) = (self.values[j], reach * scaling.unit_values[j] / self.far);
            let touched = |limit: f64| limit.abs() > least && (value - limit).abs() < 0.5 * limit.abs();
            let forced = vectors.lower[j].max(-vectors.upper[j]) > least;
            least > 0.0 && (forced || touched(vectors.lower[j]) || touched(vectors.upper[j]))
        };
        slope > 0.0 && self.far * slope * reach < self.cancelled && !instance.sizes.limited().any(holds)
    }

    /// The largest variable, in balanced units.
    fn reach(&self, scaling: &Scaling) -> f64 {
        self.value_sizes
            .iter()
            .zip(scaling.variables.iter())
            .map(|(size, unit)| size / unit)
            .fold(0.0, larger)
    }

    /// Sets the values at `x`, and adds `Qx` to the gradient.
    #[inline]
    fn add_point(&mut self, instance: &Instance<'_>, x: &[f64]) {
        let (bounds, rows) = self.values.split_at_mut(x.len());
        let (bound_sizes, row_sizes) = self.value_sizes.split_at_mut(x.len());
        for i in 0..x.len() {
            (bounds[i], bound_sizes[i]) = (x[i], x[i].abs());
        }
        instance.rows.multiply(x, rows, row_sizes);
        instance.cost.multiply(x, &mut self.gradient, &mut self.cost_sizes);
    }

    /// Adds `y_bounds + C'y_rows` to the gradient.
    #[inline]
    fn add_multipliers(&mut self, instance: &Instance<'_>, y: &[f64]) {
        let (bounds, rows) = y.split_at(instance.sizes.first_row());
        let (gradient, sizes) =
            (&mut self.gradient[..bounds.len()], &mut self.gradient_sizes[..bounds.len()]);
        for i in 0..bounds.len() {
            gradient[i] += bounds[i];
            sizes[i] += bounds[i].abs();
        }
        instance.rows.multiply_transposed(rows, gradient, sizes);
    }

    /// Raises the sizes of the values as if every variable were at least the floor, which it returns.
    fn floor_values(&mut self, scaling: &Scaling, share: f64) -> f64 {
        let floor = share * self.reach(scaling);
        self.value_sizes
            .iter_mut()
            .zip(scaling.unit_values.iter())
            .for_each(|(size, unit)| *size += floor * unit);
        floor
    }

    /// Likewise for the terms of the gradient.
    fn floor_gradient(&mut self, scaling: &Scaling, share: f64) -> f64 {
        let balanced =
            self.gradient_sizes.iter().zip(scaling.variables.iter()).map(|(size, unit)| size * unit);
        let floor = share * balanced.fold(0.0, f64::max);
        self.gradient_sizes
            .iter_mut()
            .zip(scaling.variables.iter())
            .for_each(|(size, unit)| *size += floor / unit);
        floor
    }

    fn errors(&self, instance: &Instance<'_>, y: &[f64]) -> f64 {
        let (infeasibility, gap, penalties) = self.constraint_errors(instance, y);
        // The gap is held against the objective's own terms: large multipliers must not excuse it.
        let (gap, objective_size) = (gap + self.drift, self.objective_size + penalties);
        let stationarity = largest_ratio(&self.gradient, &self.gradient_sizes);
        if !(infeasibility + gap + stationarity + objective_size).is_finite() {
            return f64::INFINITY;
        }
        // Far along a flat direction the terms are so large that a small share of them hides any slope.
        let mut error = infeasibility.max(stationarity);
        if self.cancelled > 0.0 && (self.blurred || error > BLURRED) && self.is_adrift(instance) {
            error = if self.blurred { f64::INFINITY } else { error * ADRIFT };
        }
        error.max(ratio(gap, objective_size).min(1.0))
    }

    /// The largest relative violation, the complementarity gap, and the penalties paid. NaN spreads to the gap.
    fn constraint_errors(&self, instance: &Instance<'_>, y: &[f64]) -> (f64, f64, f64) {
        let (vectors, range) = (instance.vectors, instance.sizes.limited());
        let [values, sizes, y, lower, upper, penalty] =
            [&self.values[..], &self.value_sizes, y, &vectors.lower, &vectors.upper, &vectors.penalty]
                .map(|vector| vector[range.clone()].as_chunks::<BLOCK>().0);
        let [worst, gap, paid] = vectorized(
            #[inline(always)]
            || {
                let [mut worst, mut gap, mut paid] = [[0.0; BLOCK]; 3];
                for k in 0..values.len() {
                    let [value, size, y, lower, upper, penalty] =
                        [values[k], sizes[k], y[k], lower[k], upper[k], penalty[k]];
                    for l in 0..BLOCK {
                        let (above, below) = (value[l] - upper[l], lower[l] - value[l]);
                        // A soft row whose multiplier is far from its penalty is judged as a hard one.
                        let charged = (above > 0.0) & (y[l] >= 0.5 * penalty[l]);
                        let violation = larger(if charged { 0.0 } else { above }, below);
                        // A violated limit is within the violation of the value, so this counts its size too.
                        let violation = larger(violation, 0.0);
                        worst[l] = larger(ratio(violation, size[l] + violation), worst[l]);
                        let slack = if y[l] > 0.0 { above } else { below };
                        let price = if charged { penalty[l] - y[l] } else { y[l] };
                        let slack = if charged { above } else { slack };
                        gap[l] += 0.0 * size[l] + if price == 0.0 { 0.0 } else { (price * slack).abs() };
                        paid[l] += if charged { penalty[l] * above } else { 0.0 };
                    }
                }
                [worst, gap, paid]
            },
        );
        (worst.into_iter().fold(0.0, larger), gap.iter().sum(), paid.iter().sum())
    }
}

/// The most that the linear cost can change when every variable moves one unit.
fn unit_slope(instance: &Instance<'_>) -> f64 {
    instance.vectors.q.iter().zip(instance.scaling().variables.iter()).map(|(q, unit)| q.abs() * unit).sum()
}

/// Whether a certificate with this relative error and margin counts.
fn is_clear(error: f64, margin: f64, tol: f64) -> bool {
    error <= EXACT && margin > tol.max(CLEARANCE * error.max(f64::EPSILON))
}

/// A maximum that compiles to one instruction.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// `error / size`, and zero when both are.
#[inline(always)]
pub(super) fn ratio(error: f64, size: f64) -> f64 {
    error / (size + f64::MIN_POSITIVE)
}

/// `max_i |errors_i| / sizes_i`, or NaN if a size is not finite.
fn largest_ratio(errors: &[f64], sizes: &[f64]) -> f64 {
    let [worst, poison] = vectorized(
        #[inline(always)]
        || {
            let [mut worst, mut poison] = [[0.0; BLOCK]; 2];
            for (error, size) in errors.as_chunks::<BLOCK>().0.iter().zip(sizes.as_chunks::<BLOCK>().0) {
                for l in 0..BLOCK {
                    worst[l] = larger(ratio(error[l].abs(), size[l]), worst[l]);
                    poison[l] += 0.0 * size[l];
                }
            }
            [worst, poison]
        },
    );
    worst.into_iter().fold(0.0, larger) + poison.iter().sum::<f64>()
}
