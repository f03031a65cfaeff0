//! Equilibration: units in which a problem's matrices have entries near one.

use karush_core::dense::Vector;

use super::{Matrix, Sizes};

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

fn divide(scales: &mut [f64], norms: impl Iterator<Item = f64>) {
    scales
        .iter_mut()
        .zip(norms)
        .filter(|(_, norm)| norm.is_normal())
        .for_each(|(scale, norm)| *scale /= norm);
}
