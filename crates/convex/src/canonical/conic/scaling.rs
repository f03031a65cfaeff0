//! The units of a cone program, and the sizes that its data leads one to expect in them.

use std::ops::Range;

use karush_core::dense::Vector;

use super::ConeInstance;
use crate::canonical::{Matrix, Scaling, Sizes, exponent};
use crate::cones::{Cones, Kind};
use crate::kkt::largest;

/// A constant below this share of a typical one is taken for rounding.
const NEGLIGIBLE: f64 = 1e-9;

/// [`Scaling`] for a cone program. The rows of a curved cone share one factor, so that it keeps its shape.
#[derive(Clone, Debug)]
pub struct ConeScaling {
    /// The unit of each variable: `x = D x_balanced`.
    pub variables: Vector,
    /// The factor on each row.
    pub rows: Vector,
    /// The factor on the cost.
    pub cost: f64,
    /// One balanced unit of each row's value, or zero if its group of rows has no entries.
    pub(crate) unit_values: Vector,
    /// One balanced unit of each entry of the gradient, or zero if its variable is in neither matrix.
    pub(crate) unit_gradient: Vector,
    /// The runs of rows that share a factor.
    pub(crate) groups: Vec<(Kind, Range<usize>)>,
    /// The diagonal of `Q` in the variables' units, without the factor on the cost.
    pub(crate) curvatures: Vec<f64>,
    /// Whether `Q` has an entry that is not zero.
    pub(crate) curved: bool,
}

impl ConeScaling {
    /// Balances `[Q A'; A 0]`.
    pub fn new(cones: &Cones, cost: &Matrix, rows: &Matrix) -> Self {
        let mut groups = Vec::new();
        for block in cones.blocks() {
            match block.kind {
                Kind::Zero | Kind::Nonnegative => groups.extend(block.rows.map(|i| (block.kind, i..i + 1))),
                _ => groups.push((block.kind, block.rows)),
            }
        }
        let mut owners = Vec::with_capacity(cones.rows());
        groups.iter().enumerate().for_each(|(k, (_, span))| owners.resize(span.end, k));
        let sizes = Sizes { variables: cost.columns(), inequalities: groups.len(), ..Sizes::default() };
        let merged = merge_rows(rows, &owners);
        let balanced = Scaling::new(sizes, cost, &merged);

        let (mut factors, mut unit_values) = (Vector::filled(owners.len(), 1.0), Vector::zeros(owners.len()));
        for (i, &k) in owners.iter().enumerate() {
            factors[i] = balanced.rows[k];
            unit_values[i] = f64::from(balanced.unit_values[sizes.first_row() + k] > 0.0) / factors[i];
        }
        let mut unit_gradient = Vector::zeros(sizes.variables);
        for matrix in [cost, &merged] {
            matrix.for_each(|_, j, entry| unit_gradient[j] += entry.abs());
        }
        for (unit, variable) in unit_gradient.iter_mut().zip(balanced.variables.iter()) {
            *unit = if *unit > 0.0 { 1.0 / (variable * balanced.cost) } else { 0.0 };
        }
        let curved = largest(&balanced.unit_gradient) > 0.0;
        let curvatures =
            (0..sizes.variables).map(|j| cost.diagonal(j) * balanced.variables[j].powi(2)).collect();
        let Scaling { variables, cost, .. } = balanced;
        Self { variables, rows: factors, cost, unit_values, unit_gradient, groups, curvatures, curved }
    }

    /// Multiplies the unit of variable `j`.
    pub(crate) fn stretch_variable(&mut self, j: usize, by: f64) {
        self.variables[j] *= by;
        self.unit_gradient[j] /= by;
        self.curvatures[j] *= by * by;
    }

    /// Multiplies the factor on row `i`. The rows of a group must all change alike.
    pub(crate) fn stretch_row(&mut self, i: usize, by: f64) {
        self.rows[i] *= by;
        self.unit_values[i] /= by;
    }
}

/// The matrix with a row for each group, which holds the largest entry of that group in each column.
fn merge_rows(rows: &Matrix, owners: &[usize]) -> Matrix {
    Matrix::from_columns(rows.columns(), |j, column| {
        rows.for_each_in(j, |i, entry| match column.last_mut() {
            Some((owner, largest)) if *owner == owners[i] => *largest = largest.max(entry.abs()),
            _ => column.push((owners[i], entry.abs())),
        });
    })
}

/// The sizes that a solution should have, in balanced units.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expected {
    /// Of the variables: a typical limit, unless curvature stops them first.
    pub length: f64,
    /// The least that the data accounts for.
    pub least_length: f64,
    /// How far one row alone forces them from the origin.
    pub forced: f64,
    /// Of the multipliers.
    pub force: f64,
    /// The largest entry of the linear cost.
    pub slope: f64,
}

impl Expected {
    pub fn new(instance: &ConeInstance<'_>) -> Self {
        let (scaling, b) = (instance.scaling(), instance.b);
        // A row or column of zeros has no unit, so its constant says nothing.
        let groups = || scaling.groups.iter().filter(|(_, span)| !instance.is_constant(span.start));
        let limit = |(_, span): &(Kind, Range<usize>)| {
            scaling.rows[span.start] * b[span.clone()].iter().fold(0.0, |top: f64, b| top.max(b.abs()))
        };
        let slopes = || {
            let pairs = instance.q.iter().zip(scaling.unit_gradient.iter());
            pairs.filter(|(_, unit)| **unit > 0.0).map(|(q, unit)| q.abs() / unit)
        };
        let (typical, slope) = (geometric_mean(groups().map(limit)), slopes().fold(0.0, f64::max));
        let is_violated = |(kind, span): &&(Kind, Range<usize>)| match kind {
            Kind::Nonnegative => b[span.start] < 0.0,
            _ => *kind == Kind::Zero,
        };
        let forced = groups().filter(is_violated).map(limit).fold(0.0, f64::max);
        let pulled = if scaling.curved && slope > 0.0 { slope.max(forced) } else { f64::INFINITY };
        let length =
            Some(typical.unwrap_or(pulled).min(pulled)).filter(|length| length.is_normal()).unwrap_or(1.0);
        let least_length =
            groups().map(limit).filter(|limit| *limit > NEGLIGIBLE * length).fold(length, f64::min);
        let force = geometric_mean(slopes()).unwrap_or(length).max(if scaling.curved { length } else { 0.0 });
        Self { length, least_length, forced, force, slope }
    }
}

/// Of the values that are not zero.
fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values
        .filter_map(exponent)
        .fold((0.0, 0.0), |(sum, count), power| (sum + f64::from(power), count + 1.0));
    (count > 0.0).then(|| f64::exp2(sum / count))
}
