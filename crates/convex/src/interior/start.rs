//! The first point: a least-squares guess moved inside the cones (Mehrotra).
//!
//! A loose limit or a steep penalty would drag that guess far away. So the guess is made with both cut
//! down to the problem's own scale, and what was cut is then given back without upsetting `s_i z_i`.

use karush_core::Result;

use super::form::{Equations, Form, Point};
use crate::canonical::{Instance, Vectors, exponent};
use crate::kkt::{Regularization, largest};

/// Limits and penalties are cut to this many times their scale.
const FAR: f64 = 10.0;
/// A limit that excludes the origin by less than this share of a typical limit is taken for rounding.
const NEGLIGIBLE: f64 = 1e-9;
/// The regularization of the guess, as a share of a unit.
const SHARE: f64 = 1e-6;

/// The sizes of variables and of multipliers, in balanced units.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scales {
    pub length: f64,
    pub force: f64,
}

impl Scales {
    /// What the data leads one to expect. `vectors` are those of `instance`, and `mu` is the
    /// weight of its barrier, in balanced units.
    ///
    /// The variables must go as far as the limits force them from the origin. The cost pulls them as far as
    /// a typical limit, unless curvature stops them first.
    pub fn expected(instance: &Instance<'_>, vectors: &Vectors, curved: bool, mu: f64) -> Self {
        let (mut forced, mut exponents, mut count) = (0.0, 0.0, 0.0);
        let reach = &instance.scaling().unit_values;
        // A row of zeros has no unit, so its limit says nothing.
        for j in instance.sizes.limited().filter(|&j| reach[j] > 0.0) {
            forced = f64::max(forced, vectors.lower[j].max(-vectors.upper[j]));
            for power in [vectors.lower[j], vectors.upper[j]].into_iter().filter_map(exponent) {
                (exponents, count) = (exponents + f64::from(power), count + 1.0);
            }
        }
        let (slope, typical) =
            (largest(&vectors.q), if count > 0.0 { f64::exp2(exponents / count) } else { f64::INFINITY });
        let pulled = if curved { typical.min(slope) } else { typical };
        let length = if forced > NEGLIGIBLE * typical { pulled.clamp(forced, FAR * forced) } else { pulled };
        let length = if length.is_normal() { length } else { 1.0 };
        let gentlest = vectors.penalty.iter().copied().fold(f64::INFINITY, f64::min);
        let forces = [slope.max(if curved { length } else { 0.0 }), gentlest, mu / length];
        Self { length, force: forces.into_iter().find(|force| force.is_normal()).unwrap_or(length) }
    }

    /// The unit of stiffness.
    pub fn balance(self) -> f64 {
        self.force / self.length
    }
}

/// Writes the first point. `rhs` is scratch space, and `zeros` has one for each slot.
pub fn start(form: &mut Form, point: &mut Point, rhs: &mut Equations, zeros: &[f64]) -> Result<()> {
    let (scales, first_row) = (form.scales, form.system.sizes.first_row());
    let (farthest, steepest) = (FAR * scales.length, FAR * scales.force);
    point.reset(form);
    form.fixed.iter().for_each(|&j| point.x[j] = form.vectors.upper[j]);
    form.multiply(point, rhs);
    for (j, (rhs, &q)) in rhs.dual.iter_mut().zip(&form.q).enumerate() {
        *rhs += if j < first_row { q } else { q.min(steepest) };
    }
    rhs.primal.iter_mut().zip(&form.b).for_each(|(rhs, b)| *rhs -= b.min(farthest));
    form.compliance.fill(1.0 / scales.balance());
    form.compliance[..form.equalities].fill(0.0);
    form.factor(Regularization::even(SHARE, scales.balance()))?;
    form.solve(rhs, 1.0, zeros, point);
    form.fixed.iter().for_each(|&j| point.x[j] = form.vectors.upper[j]);
    for (slots, cone) in &form.cones {
        cone.enter(&mut point.s[slots.clone()], &mut point.z[slots.clone()], scales);
    }
    let Point { s, z, .. } = point;
    (form.equalities..form.slots.len()).for_each(|k| give_back(form.b[k] - farthest, &mut s[k], &mut z[k]));
    form.violations().for_each(|(_, t, k)| give_back(form.q[t] - steepest, &mut z[k], &mut s[k]));
    Ok(())
}

fn give_back(cut: f64, entry: &mut f64, partner: &mut f64) {
    if cut > 0.0 {
        (*entry, *partner) = (*entry + cut, *partner * *entry / (*entry + cut));
    }
}
