//! Units for a part of a problem that is worth far less than the rest.
//!
//! Terms that vanish at the solution look just like small ones, unless their equation has a constant. So such
//! equations reveal a small part, and bound how small any other may be taken to be. Each variable and each
//! group of rows then has a *length* and a *force*, as shares of the typical ones. Its new unit makes them
//! equal, so that a part that is worth `1e-12` of the rest has terms of `1e-6`, which Newton's method resolves.

use std::ops::Range;

use crate::canonical::{ConeAnswer, ConeInstance, ConeScaling};
use crate::conic::terms::{Terms, Units};
use crate::kkt::largest;

/// Terms below this share of the typical ones make a small part.
const SMALL: f64 = 1e-4;
/// A constant below this share is rounding.
const NEGLIGIBLE: f64 = 1e-14;

/// A cost this large stands in for infinity.
const STAND_IN: f64 = 1e14;

/// Whether a stand-in for infinity makes some other cost look like rounding. No answer can then be trusted.
pub fn is_drowned(instance: &ConeInstance<'_>) -> bool {
    largest(instance.q) >= STAND_IN && is_spread(slopes(instance), 100.0 * NEGLIGIBLE)
}

/// A quick test: whether some constant is small beside the largest of its kind.
pub fn may_apply(instance: &ConeInstance<'_>) -> bool {
    let scaling = instance.scaling();
    let limits = scaling.groups.iter().map(|(_, rows)| limit(instance, rows));
    is_spread(slopes(instance), SMALL)
        || is_spread(limits, SMALL)
        || is_spread(scaling.curvatures.iter().copied(), SMALL)
}

fn slopes(instance: &ConeInstance<'_>) -> impl Iterator<Item = f64> {
    instance.q.iter().zip(instance.scaling().variables.iter()).map(|(q, unit)| q.abs() * unit)
}

/// Whether a size that is not zero is below this share of the largest.
fn is_spread(sizes: impl Iterator<Item = f64>, share: f64) -> bool {
    let widen = |(least, most): (f64, f64), size: f64| (least.min(size), most.max(size));
    let (least, most) = sizes.filter(|size| *size > 0.0).fold((f64::INFINITY, 0.0), widen);
    least < share * most
}

/// The balanced size of a group's constants.
fn limit(instance: &ConeInstance<'_>, rows: &Range<usize>) -> f64 {
    let size = instance.b[rows.clone()].iter().fold(0.0, |top: f64, b| top.max(b.abs()));
    if instance.is_constant(rows.start) { 0.0 } else { instance.scaling().rows[rows.start] * size }
}

/// The lengths and the forces of the variables, or of the groups of rows.
struct Shares {
    lengths: Vec<f64>,
    forces: Vec<f64>,
}

/// The instance's scaling with new units for its small parts, unless it has none.
pub fn magnified(instance: &ConeInstance<'_>, answer: &ConeAnswer, terms: &Terms) -> Option<ConeScaling> {
    let (given, Units { cost, length }) = (instance.scaling(), terms.units);
    let (n, force, spans) =
        (instance.variables(), length / cost, || given.groups.iter().map(|(_, rows)| rows));
    let mut variables = Shares {
        lengths: (0..n).map(|j| answer.x[j].abs() / given.variables[j] / length).collect(),
        forces: terms.gradient_sizes[..n].iter().map(|size| size / force).collect(),
    };
    let mut groups = Shares {
        lengths: spans().map(|rows| largest(&terms.row_sizes[rows.clone()]) / length).collect(),
        forces: spans()
            .map(|rows| largest(&answer.z[rows.clone()]) / given.rows[rows.start] / force)
            .collect(),
    };
    let least_length = least_anchored(&groups.lengths, spans().map(|rows| limit(instance, rows) / length));
    let pull = |j: usize| match instance.q[j] {
        0.0 => given.curvatures[j] * variables.lengths[j].max(least_length) * cost,
        q => q.abs() * given.variables[j] / force,
    };
    let least_force = least_anchored(&variables.forces, (0..n).map(pull));
    // A price that is never paid is not typical, but it blunts the check just as a paid one does.
    if least_length >= SMALL && least_force >= SMALL * largest(&variables.forces).max(1.0) {
        return None;
    }
    for Shares { lengths, forces } in [&mut variables, &mut groups] {
        lengths.iter_mut().for_each(|share| *share = share.max(least_length).min(1.0));
        forces.iter_mut().for_each(|share| *share = share.max(least_force));
    }
    reconcile(instance, cost, &mut variables, &mut groups);

    let mut scaling = given.clone();
    (0..n).for_each(|j| scaling.stretch_variable(j, (variables.lengths[j] / variables.forces[j]).sqrt()));
    for (k, rows) in spans().enumerate() {
        rows.clone().for_each(|i| scaling.stretch_row(i, (groups.forces[k] / groups.lengths[k]).sqrt()));
    }
    Some(scaling)
}

/// The least size, up to one, of the equations that have a constant.
fn least_anchored(sizes: &[f64], constants: impl Iterator<Item = f64>) -> f64 {
    let anchored = sizes.iter().zip(constants).filter(|(_, constant)| *constant > NEGLIGIBLE);
    anchored.map(|(size, constant)| size.max(constant)).fold(1.0, f64::min)
}

/// Raises each unknown to the size that would show in some equation, as it may be zero by chance. Then raises
/// each equation to the terms that those sizes cause, so that no entry of the matrices grows past one.
fn reconcile(instance: &ConeInstance<'_>, cost: f64, variables: &mut Shares, groups: &mut Shares) {
    let (scaling, mut owners, mut links) = (instance.scaling(), Vec::new(), Vec::new());
    scaling.groups.iter().enumerate().for_each(|(k, (_, rows))| owners.resize(rows.end, k));
    instance.rows.for_each(|i, j, entry| {
        let size = scaling.rows[i] * entry.abs() * scaling.variables[j];
        links.extend((size > 0.0).then_some((owners[i], j, size.min(1.0))));
    });
    let (mut lengths, mut forces) = (vec![1.0; variables.lengths.len()], vec![1.0; groups.forces.len()]);
    for &(k, j, size) in &links {
        lengths[j] = f64::min(lengths[j], groups.lengths[k] / size);
        forces[k] = f64::min(forces[k], variables.forces[j] / size);
    }
    groups.forces.iter_mut().zip(forces).for_each(|(force, least)| *force = force.max(least));
    for (j, least) in lengths.into_iter().enumerate() {
        let curvature = (cost * scaling.curvatures[j]).min(1.0);
        variables.lengths[j] = variables.lengths[j].max(least.min(variables.forces[j] / curvature));
        variables.forces[j] = variables.forces[j].max(curvature * variables.lengths[j]);
    }
    for &(k, j, size) in &links {
        groups.lengths[k] = groups.lengths[k].max(size * variables.lengths[j]);
        variables.forces[j] = variables.forces[j].max(size * groups.forces[k]);
    }
}
