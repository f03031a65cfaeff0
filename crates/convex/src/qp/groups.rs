//! Small instances of a batch, loaded eight at a time for the lockstep solver.
//!
//! The group's rows are the equalities, then the sides, as in a stacked row of multipliers.

use karush_core::batch::Items;

use super::load::Loader;
use crate::lanes::{LANES, Lanes, Mask};
use crate::lockstep::Group;

impl Loader<'_> {
    /// A group with everything in place that the whole batch shares.
    pub fn group(&self) -> Group {
        let (dims, n) = (self.dims, self.dims.variables);
        let mut group = Group::new(n, dims.equalities + dims.sides());
        group.equality[..dims.equalities].fill(Mask::ALL);
        for bound in &self.structure.bounds {
            let row = dims.equalities + bound.side;
            group.bounds.push((row, bound.variable));
            let sign = if dims.lower_sides().contains(&bound.side) { -1.0 } else { 1.0 };
            group.rows[row * n + bound.variable] = Lanes::all(sign);
        }
        self.group_matrices(&mut group, [0; LANES], true);
        group
    }

    /// Loads the matrices of these instances that are `shared`, or those that are not.
    #[inline]
    pub fn group_matrices(&self, group: &mut Group, instances: [usize; LANES], shared: bool) {
        let (equalities, inequalities) = group.rows.split_at_mut(self.dims.equalities * self.dims.variables);
        let items = self.items;
        for (items, out) in
            [(&items.Q, &mut group.cost[..]), (&items.A, equalities), (&items.G, inequalities)]
        {
            if items.is_shared() == shared {
                gather(items, instances, out);
            }
        }
    }

    /// Loads the vectors of these instances.
    #[inline]
    pub fn group_vectors(&self, group: &mut Group, instances: [usize; LANES]) {
        let (dims, items) = (self.dims, self.items);
        let (equalities, sides) = group.limits.split_at_mut(dims.equalities);
        gather(&items.q, instances, &mut group.q);
        gather(&items.b, instances, equalities);
        gather(&items.h, instances, sides);
        gather(&items.lb, instances, &mut sides[dims.lower_sides()]);
        gather(&items.ub, instances, &mut sides[dims.upper_sides()]);
        sides[dims.lower_sides()].iter_mut().for_each(|limit| *limit = -*limit);
    }
}

/// The instance in each lane, from `first`. Spare lanes repeat the `last`.
#[inline]
pub fn lanes_from(first: usize, last: usize) -> [usize; LANES] {
    std::array::from_fn(|lane| (first + lane).min(last))
}

#[inline]
fn gather(items: &Items<'_>, instances: [usize; LANES], out: &mut [Lanes]) {
    let len = items.get(0).len();
    let sources = instances.map(|instance| &items.get(instance)[..len]);
    for (k, out) in out[..len].iter_mut().enumerate() {
        out.0.iter_mut().zip(&sources).for_each(|(out, source)| *out = source[k]);
    }
}

/// Copies one lane out.
#[inline]
pub fn scatter(values: &[Lanes], lane: usize, out: &mut [f64]) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out = value.0[lane]);
}
