//! The first point: a least-squares guess moved inside the cones (Mehrotra).
//!
//! A loose limit or a steep penalty would drag that guess far away. So the guess is made with both cut
//! down to the problem's own scale, and what was cut is then given back without upsetting `s_i z_i`.

use karush_core::Result;

use super::form::{Equations, Form, Point};
use crate::kkt::{Regularization, largest};

/// The sizes that variables and multipliers can be expected to have, from the data alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scales {
    pub length: f64,
    pub force: f64,
}

impl Scales {
    pub fn new(form: &Form) -> Self {
        let (vectors, curved) = (&form.vectors, form.system.is_curved());
        let (mut forced, mut logarithms, mut count) = (0.0, 0.0, 0.0);
        for j in form.system.sizes.limited() {
            forced = f64::max(forced, vectors.lower[j].max(-vectors.upper[j]));
            for limit in [vectors.lower[j], vectors.upper[j]].into_iter().filter(|limit| limit.is_normal()) {
                (logarithms, count) =
                    (logarithms + f64::from((limit.abs().to_bits() >> 52) as u32) - 1023.0, count + 1.0);
            }
        }
        let slope = largest(&vectors.q);
        let room = if count > 0.0 { f64::exp2(logarithms / count) } else { f64::INFINITY };
        let pulled = if curved { room.min(slope) } else { room };
        let first_usable =
            |options: [f64; 2]| options.into_iter().find(|size| size.is_normal()).unwrap_or(1.0);
        let length = first_usable([
            if forced > 1e-9 * room { forced.max(pulled.min(1e3 * forced)) } else { 0.0 },
            pulled,
        ]);
        let gentlest = vectors.penalty.iter().copied().fold(f64::INFINITY, f64::min);
        Self { length, force: first_usable([slope.max(if curved { length } else { 0.0 }), gentlest]) }
    }

    pub fn balance(self) -> f64 {
        self.force / self.length
    }
}

/// Writes the first point. `rhs` is scratch space, and `zeros` has one for each slot.
pub fn start(
    form: &mut Form,
    scales: Scales,
    point: &mut Point,
    rhs: &mut Equations,
    zeros: &[f64],
) -> Result<()> {
    let far = 10.0;
    let (farthest, steepest) = (far * scales.length, far * scales.force);
    point.reset(form);
    form.fixed.iter().for_each(|&j| point.x[j] = form.vectors.upper[j]);
    form.multiply(point, rhs);
    let first_row = form.system.sizes.first_row();
    for (j, (rhs, &q)) in rhs.dual.iter_mut().zip(&form.q).enumerate() {
        *rhs += if j < first_row { q } else { q.min(steepest) };
    }
    rhs.primal.iter_mut().zip(&form.b).for_each(|(rhs, b)| *rhs -= b.min(farthest));
    form.compliance.fill(1.0 / scales.balance());
    form.compliance[..form.equalities].fill(0.0);
    form.factor(Regularization::even(1e-6, scales.balance()))?;
    form.solve(rhs, 1.0, zeros, point);
    form.fixed.iter().for_each(|&j| point.x[j] = form.vectors.upper[j]);
    for (slots, cone) in &form.cones {
        cone.enter(&mut point.s[slots.clone()], &mut point.z[slots.clone()], (scales.length, scales.force));
    }
    let give_back = |cut: f64, entry: &mut f64, partner: &mut f64| {
        if cut > 0.0 {
            (*entry, *partner) = (*entry + cut, *partner * *entry / (*entry + cut));
        }
    };
    (form.equalities..form.slots.len())
        .for_each(|k| give_back(form.b[k] - farthest, &mut point.s[k], &mut point.z[k]));
    form.violations().for_each(|(_, t, k)| give_back(form.q[t] - steepest, &mut point.z[k], &mut point.s[k]));
    Ok(())
}
