//! First and second derivatives of the solution, by the implicit function theorem.
//!
//! The optimality conditions `F = 0` are the gradient in `z = (x, t, y)` of the Lagrangian
//!
//! ```text
//! L = 1/2 x'Qx + q'x + soft't + y_eq'(Ax - b) + y_ineq'(Gx - h - t) + y_lb'(lb - x) + y_ub'(x - ub),
//! ```
//!
//! which is linear in the inputs. So along a direction `d` of the inputs, `L` changes by
//! `1/2 z'M(d)z + c(d)'z` and `F` by `r(d) = M(d)z + c(d)`. With `K = dF/dz`, the solution moves by
//! `z_d = -K^-1 r(d)`.
//!
//! Smoothing adds a barrier to `L`. The value that is reported then differs from `L` by a sum of logarithms
//! `B(z)`, and `F` gains the curvature `N = -2 B'(z) / z^2`. Without smoothing both are zero.

pub mod direction;
pub mod linear;
pub mod outer;
pub mod stacked;

use karush_core::Result;
use ndarray::{ArrayD, ArrayViewD};

use super::{Outputs, Parts, Point, Qp};
use crate::kkt::inner;
use direction::Direction;
use linear::System;
use outer::{first_gradients, gradients};
use stacked::Stacked;

/// Weights on the outputs, in their shapes. An absent one is zero.
pub type Cotangent<'a> = Outputs<Option<ArrayViewD<'a, f64>>>;
/// Changes of the inputs, in shapes that broadcast to the batch. An absent one is zero.
pub type Tangent<'a> = Parts<Option<ArrayViewD<'a, f64>>>;
/// A gradient for each input, in that input's shape.
pub type Gradients = Parts<Option<ArrayD<f64>>>;

impl Qp<'_> {
    /// The gradient of `sum(cotangent * outputs)` for every input.
    /// A shared input gets the sum over the batch. A failed instance contributes exactly zero.
    pub fn vjp(&self, at: &Point<'_>, cotangent: &Cotangent<'_>) -> Result<Gradients> {
        self.vjp_for(at, cotangent, [true; 9].into())
    }

    /// Like [`Qp::vjp`], for only the `wanted` inputs.
    pub fn vjp_for(
        &self,
        at: &Point<'_>,
        cotangent: &Cotangent<'_>,
        wanted: Parts<bool>,
    ) -> Result<Gradients> {
        let needs_point = wanted.Q || wanted.G || wanted.A || cotangent.value.is_some();
        let system = System::new(self, at, needs_point)?;
        let (adjoint, weights) = system.adjoint(cotangent)?;
        first_gradients(self, &system.site, wanted, &system.point, &adjoint, weights.as_deref())
    }

    /// The derivative of the outputs along `tangent`. That of a failed instance is exactly zero.
    pub fn jvp(&self, at: &Point<'_>, tangent: &Tangent<'_>) -> Result<Outputs<ArrayD<f64>>> {
        let system = System::new(self, at, true)?;
        let (site, z) = (&system.site, &system.point);
        let Motion { direction, forcing, change } = system.motion(tangent)?;

        // The value moves as the Lagrangian does, and by  B'z_d.
        let lagrangian = direction.value(z, &forcing);
        Ok(site.unstack(&change, |i| {
            lagrangian(i) + system.barrier(i).map(|(k, slope)| slope * change.row(i)[k]).sum::<f64>()
        }))
    }

    /// The second derivative of the outputs along two tangents.
    pub fn second_jvp(&self, at: &Point<'_>, tangents: [&Tangent<'_>; 2]) -> Result<Outputs<ArrayD<f64>>> {
        let system = System::new(self, at, true)?;
        let (site, z) = (&system.site, &system.point);
        let (d, e) = (system.motion(tangents[0])?, system.motion(tangents[1])?);
        let product = |i: usize, k: usize| d.change.row(i)[k] * e.change.row(i)[k] / z.row(i)[k];

        // K z_de = -M(d)z_e - M(e)z_d - N z_d z_e
        let mut change = site.zeros();
        d.direction.add_product(-1.0, &e.change, &mut change)?;
        e.direction.add_product(-1.0, &d.change, &mut change)?;
        for i in site.instances() {
            system
                .barrier(i)
                .for_each(|(k, slope)| change.row_mut(i)[k] += 2.0 * slope * product(i, k) / z.row(i)[k]);
        }
        system.solve(&mut change)?;

        // The value moves by  r(d)'z_e + B'z_de + B'' z_d z_e,  where B'' = -B' / z.
        Ok(site.unstack(&change, |i| {
            let barrier = system.barrier(i).map(|(k, slope)| slope * (change.row(i)[k] - product(i, k)));
            inner(d.forcing.row(i), e.change.row(i)) + barrier.sum::<f64>()
        }))
    }

    /// The derivative of [`Qp::vjp_for`] along `tangent`: a Hessian-vector product.
    pub fn second_vjp(
        &self,
        at: &Point<'_>,
        cotangent: &Cotangent<'_>,
        tangent: &Tangent<'_>,
        wanted: Parts<bool>,
    ) -> Result<Gradients> {
        let system = System::new(self, at, true)?;
        let (site, z) = (&system.site, &system.point);
        let ((adjoint, weights), d) = (system.adjoint(cotangent)?, system.motion(tangent)?);

        // The transpose of `second_jvp` in e:  K b = -M(d)a - N a z_d + v r(d) + v B'' z_d,
        // and the gradient is  -b'r(e) - a'M(e)z_d.
        let mut second = site.zeros();
        d.direction.add_product(-1.0, &adjoint, &mut second)?;
        for i in site.instances() {
            let weight = weights.as_ref().map_or(0.0, |weights| weights[i]);
            second.add_to_row(i, weight, &d.forcing);
            for (k, slope) in system.barrier(i) {
                let [a, change, z] = [&adjoint, &d.change, z].map(|rows| rows.row(i)[k]);
                second.row_mut(i)[k] += slope * change / z * (2.0 * a / z - weight);
            }
        }
        system.solve(&mut second)?;
        gradients(self, site, wanted, &second, &[(&second, z), (&adjoint, &d.change)])
    }
}

/// What follows from one direction `d` of the inputs.
struct Motion<'a> {
    direction: Direction<'a>,
    /// `r(d)`.
    forcing: Stacked,
    /// `z_d`.
    change: Stacked,
}

impl System<'_> {
    /// `a = K^-1 (cotangent + v B')`, and the weights `v` on the value.
    fn adjoint(&self, cotangent: &Cotangent<'_>) -> Result<(Stacked, Option<Vec<f64>>)> {
        let weights =
            cotangent.value.as_ref().map(|weights| self.site.scalars("value", weights)).transpose()?;
        let mut adjoint = self.site.stack(cotangent)?;
        for (i, weight) in weights.iter().flatten().enumerate() {
            self.barrier(i).for_each(|(k, slope)| adjoint.row_mut(i)[k] += weight * slope);
        }
        self.solve(&mut adjoint)?;
        Ok((adjoint, weights))
    }

    fn motion<'a>(&'a self, tangent: &'a Tangent<'_>) -> Result<Motion<'a>> {
        let direction = Direction::new(&self.site, tangent)?;
        let forcing = direction.forcing(&self.point)?;
        let mut change = forcing.negated();
        self.solve(&mut change)?;
        Ok(Motion { direction, forcing, change })
    }

    /// The nonzero entries of `B'` for `B = mu sum log(t) - mu sum log(y)`, by column.
    fn barrier(&self, instance: usize) -> impl Iterator<Item = (usize, f64)> {
        let (layout, mu) = (&self.site.layout, self.settings.smooth);
        let smoothed = layout.sides().zip(self.site.contact(instance));
        let multipliers =
            smoothed.filter(|(_, side)| **side == super::contact::SMOOTHED).map(move |(k, _)| (k, -mu));
        let columns = (mu > 0.0).then(|| multipliers.chain(layout.violation.clone().map(move |k| (k, mu))));
        columns.into_iter().flatten().filter_map(move |(k, weight)| {
            let z = self.point.row(instance)[k];
            (z > 0.0).then(|| (k, weight / z))
        })
    }
}
