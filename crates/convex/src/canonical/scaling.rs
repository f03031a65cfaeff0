//! Equilibration: units in which a problem's matrices have entries near one.

use karush_core::dense::Vector;

use super::{Matrix, Sizes};

const EVENING_PASSES: usize = 3;
/// The most binary digits by which an entry counts as too small, and as too large.
const FARTHEST: [f32; 2] = [-4.0, 16.0];
const MAX_PASSES: usize = 10;
/// Passes stop once every row and column has its largest entry within this factor of one.
const BALANCED: f64 = 2.0;

/// Scales for which `cost * D Q D` and `E C D` are balanced (Ruiz's method), with `D = diag(variables)`
/// and `E = diag(rows)`. Rescaling the cost or a row beforehand leaves the balanced matrices as they are.
#[derive(Clone, Debug)]
pub struct Scaling {
    /// The unit of each variable: `x = D x_balanced`.
    pub variables: Vector,
    /// The factor on each row.
    pub rows: Vector,
    /// The factor on the quadratic cost.
    pub cost: f64,
    /// `(D1, |C| D1)`: the size of each constraint's value when every variable is one unit.
    pub unit_values: Vector,
    /// `|Q| D1`: the size of the cost's gradient there.
    pub unit_gradient: Vector,
}

impl Scaling {
    /// Balances `[Q C'; C 0]`.
    pub fn new(sizes: Sizes, cost: &Matrix, rows: &Matrix) -> Self {
        let mut scaling = Self {
            variables: Vector::filled(sizes.variables, 1.0),
            rows: Vector::filled(sizes.rows(), 1.0),
            cost: 1.0,
            unit_values: Vector::zeros(sizes.constraints()),
            unit_gradient: Vector::zeros(sizes.variables),
        };
        let (mut columns, mut heights) = (Vector::zeros(sizes.variables), Vector::zeros(sizes.rows()));
        rows.for_each(|i, _, entry| heights[i] = heights[i].max(entry.abs()));
        divide(&mut scaling.rows, heights.iter().copied());
        scaling.even_out(sizes, cost, rows);
        for _ in 0..MAX_PASSES {
            scaling.largest_entries(cost, rows, &mut columns, &mut heights);
            let balanced = |&norm: &f64| norm == 0.0 || (1.0 / BALANCED..=BALANCED).contains(&norm);
            if columns.iter().chain(heights.iter()).all(balanced) {
                break;
            }
            divide(&mut scaling.variables, columns.iter().map(|norm| norm.sqrt()));
            divide(&mut scaling.rows, heights.iter().map(|norm| norm.sqrt()));
        }
        let (bounds, values) = scaling.unit_values.split_at_mut(sizes.first_row());
        bounds.copy_from_slice(&scaling.variables);
        rows.multiply(&scaling.variables, &mut heights, values);
        cost.multiply(&scaling.variables, &mut columns, &mut scaling.unit_gradient);
        scaling
    }

    /// Units that were chosen elsewhere, for a linear solver.
    pub(crate) fn of_units(sizes: Sizes, variables: Vector, rows: Vector, cost: f64) -> Self {
        let unit_values = Vector::filled(sizes.constraints(), 1.0);
        Self { variables, rows, cost, unit_values, unit_gradient: Vector::default() }
    }

    /// Brings the geometric mean of each row and column toward one (Curtis and Reid). Many scalings make the
    /// largest entries one, and Ruiz's method stops at the nearest; this one does not depend on the units given.
    fn even_out(&mut self, sizes: Sizes, cost: &Matrix, rows: &Matrix) {
        let mut curvatures = vec![0.0; sizes.variables];
        cost.for_each(|i, j, entry| curvatures[j] += if i == j { entry.abs() } else { 0.0 });
        let top = curvatures.iter().copied().fold(0.0, f64::max);
        let curvatures: Vec<_> =
            curvatures.iter().map(|entry| exponent(entry / top).map(|power| 0.5 * power)).collect();
        let mut entries = Vec::new();
        rows.for_each(|i, j, entry| {
            entries.extend(exponent(entry * self.rows[i]).map(|power| (i as u32, j as u32, power)))
        });
        let (mut columns, mut heights, mut level) =
            (vec![0.0; sizes.variables], vec![0.0; sizes.rows()], 0.0);
        let mut pulls = vec![Mean::default(); sizes.variables.max(sizes.rows())];
        for _ in 0..EVENING_PASSES {
            let mut common = Mean::default();
            curvatures
                .iter()
                .zip(&columns)
                .for_each(|(own, column)| own.iter().for_each(|own| common.add(own + column + level)));
            level -= common.take();
            for (j, own) in curvatures.iter().enumerate() {
                own.iter().for_each(|own| pulls[j].add(own + columns[j] + level));
            }
            for &(i, j, power) in &entries {
                pulls[j as usize].add(power + heights[i as usize] + columns[j as usize]);
            }
            columns.iter_mut().zip(&mut pulls).for_each(|(column, pull)| *column -= pull.take());
            for &(i, j, power) in &entries {
                pulls[i as usize].add(power + heights[i as usize] + columns[j as usize]);
            }
            heights.iter_mut().zip(&mut pulls).for_each(|(height, pull)| *height -= pull.take());
        }
        self.variables.iter_mut().zip(columns).for_each(|(unit, power)| *unit = f64::from(power).exp2());
        self.rows.iter_mut().zip(heights).for_each(|(factor, power)| *factor *= f64::from(power).exp2());
    }

    /// Renormalizes the cost, then finds the largest scaled entry of each column and row.
    fn largest_entries(&mut self, cost: &Matrix, rows: &Matrix, columns: &mut [f64], heights: &mut [f64]) {
        columns.fill(0.0);
        heights.fill(0.0);
        let units = &self.variables;
        cost.for_each(|i, j, entry| columns[j] = columns[j].max(units[i] * entry.abs() * units[j]));
        let largest = columns.iter().fold(0.0, |a: f64, &b| a.max(b));
        self.cost = if largest > 0.0 { 1.0 / largest } else { 1.0 };
        columns.iter_mut().for_each(|norm| *norm *= self.cost);
        rows.for_each(|i, j, entry| {
            let scaled = self.rows[i] * entry.abs() * units[j];
            (columns[j], heights[i]) = (columns[j].max(scaled), heights[i].max(scaled));
        });
    }
}

/// A mean of exponents, each cut off so that an entry that is only rounding noise cannot drag it far.
#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f32,
    count: f32,
}

impl Mean {
    fn add(&mut self, exponent: f32) {
        self.sum += exponent.clamp(FARTHEST[0], FARTHEST[1]);
        self.count += 1.0;
    }

    fn take(&mut self) -> f32 {
        let Self { sum, count } = std::mem::take(self);
        sum / count.max(1.0)
    }
}

/// The base-2 logarithm of the magnitude to within 0.1, read from the bits. Zero has none.
pub fn exponent(value: f64) -> Option<f32> {
    value.is_normal().then(|| ((value.abs().to_bits() >> 32) as i32 - (1023 << 20)) as f32 / (1 << 20) as f32)
}

fn divide(scales: &mut [f64], norms: impl Iterator<Item = f64>) {
    scales
        .iter_mut()
        .zip(norms)
        .filter(|(_, norm)| norm.is_normal())
        .for_each(|(scale, norm)| *scale /= norm);
}
