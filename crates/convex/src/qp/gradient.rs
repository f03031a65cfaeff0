//! The vector-Jacobian product, by the implicit function theorem.
//!
//! The optimality conditions are the gradient in `z` of the Lagrangian
//!
//! ```text
//! L(z, inputs) = 1/2 x'Qx + q'x + soft't + y_eq'(Ax - b) + y_ineq'(Gx - h - t) + y_lb'(lb - x) + y_ub'(x - ub),
//! ```
//!
//! which is linear in the inputs. Let `B(z, z')` be the symmetric bilinear part of `dL/dinputs` and `l(z)` its
//! linear part. For a cotangent that the linearized system turns into `adjoint`, and a weight `v` on the
//! value (whose gradient is `dL/dinputs`, by the envelope theorem), the gradient is
//!
//! ```text
//! B(v z / 2 - adjoint, z) + l(v z - adjoint).
//! ```

use karush_core::Result;
use ndarray::{ArrayD, arr0};

use super::data::Data;
use super::linear::System;
use super::outer::{Block, sum_outer_products, sum_vectors};
use super::stacked::{Site, Stacked};
use super::{Cotangent, Parts, Point, Qp};

impl Qp<'_> {
    /// The gradient of `sum(cotangent * outputs)` for every input, in that input's shape.
    /// A shared input gets the sum over the batch. A failed instance contributes exactly zero.
    pub fn vjp(&self, at: &Point<'_>, cotangent: &Cotangent<'_>) -> Result<Parts<Option<ArrayD<f64>>>> {
        self.vjp_for(at, cotangent, [true; 9].into())
    }

    /// Like [`Qp::vjp`], for only the `wanted` inputs.
    pub fn vjp_for(
        &self,
        at: &Point<'_>,
        cotangent: &Cotangent<'_>,
        wanted: Parts<bool>,
    ) -> Result<Parts<Option<ArrayD<f64>>>> {
        let (site, settings) = (Site::new(Data::new(self)?, at)?, self.options.settings()?);
        let weights = cotangent.value.as_ref().map(|weights| site.scalars("value", weights)).transpose()?;
        let needs_point = wanted.Q || wanted.G || wanted.A || weights.is_some() || settings.smooth > 0.0;
        let point =
            if needs_point { site.stack(&at.outputs)? } else { Stacked { entries: Vec::new(), width: 1 } };

        let mut adjoint = site.stack(cotangent)?;
        if let Some(weights) = weights.as_ref().filter(|_| settings.smooth > 0.0) {
            for i in site.instances() {
                site.barrier_slopes(&point, settings.smooth, i, |k, slope| {
                    adjoint.row_mut(i)[k] += weights[i] * slope
                });
            }
        }
        System::new(self.cache, &site, &point, settings)?.solve(&mut adjoint)?;
        let shifted = |share: f64| {
            let weights = weights.as_ref()?;
            let mut shifted = adjoint.clone();
            for i in site.instances() {
                shifted
                    .row_mut(i)
                    .iter_mut()
                    .zip(point.row(i))
                    .for_each(|(entry, z)| *entry -= share * weights[i] * z);
            }
            Some(shifted)
        };
        let (linear, bilinear) = (shifted(1.0), shifted(0.5));
        let pairs = [(bilinear.as_ref().unwrap_or(&adjoint), &point)];
        self.input_gradients(&site, wanted, linear.as_ref().unwrap_or(&adjoint), &pairs)
    }

    /// `-l(linear) - sum B(a, b)` over the `pairs`, summed into each wanted input's shape.
    fn input_gradients(
        &self,
        site: &Site<'_>,
        wanted: Parts<bool>,
        linear: &Stacked,
        pairs: &[(&Stacked, &Stacked)],
    ) -> Result<Parts<Option<ArrayD<f64>>>> {
        let (data, layout, parts) = (&site.data, &site.layout, &site.data.parts);
        let vector = |wanted: bool, input: &Option<_>, columns: &std::ops::Range<usize>, factor: f64| {
            let block = Block { rows: linear, columns: columns.clone(), factor };
            input.as_ref().filter(|_| wanted).map(|input| sum_vectors(data, input, &block)).transpose()
        };
        let matrix = |wanted: bool, input: &Option<_>, rows: &std::ops::Range<usize>, factor: f64| {
            let term = |left, right| {
                [
                    Block { rows: left, columns: rows.clone(), factor },
                    Block { rows: right, columns: layout.x.clone(), factor: 1.0 },
                ]
            };
            let terms = pairs.iter().flat_map(|&(a, b)| [term(a, b), term(b, a)]).collect::<Vec<_>>();
            input.as_ref().filter(|_| wanted).map(|input| sum_outer_products(data, input, &terms)).transpose()
        };
        // A scalar stood for a whole vector, and gets its sum.
        let fold = |given: &Option<ndarray::ArrayViewD<'_, f64>>, gradient: Option<ArrayD<f64>>| {
            let scalar = given.as_ref().is_some_and(|given| given.ndim() == 0);
            gradient.map(|gradient| if scalar { arr0(gradient.sum()).into_dyn() } else { gradient })
        };
        Ok(Parts {
            Q: matrix(wanted.Q, &parts.Q, &layout.x, -0.5)?,
            q: vector(wanted.q, &parts.q, &layout.x, -1.0)?,
            G: matrix(wanted.G, &parts.G, &layout.ineq, -1.0)?,
            h: vector(wanted.h, &parts.h, &layout.ineq, 1.0)?,
            A: matrix(wanted.A, &parts.A, &layout.eq, -1.0)?,
            b: vector(wanted.b, &parts.b, &layout.eq, 1.0)?,
            lb: fold(&self.parts.lb, vector(wanted.lb, &parts.lb, &layout.lb, -1.0)?),
            ub: fold(&self.parts.ub, vector(wanted.ub, &parts.ub, &layout.ub, 1.0)?),
            soft: fold(&self.parts.soft, vector(wanted.soft, &parts.soft, &layout.violation, -1.0)?),
        })
    }
}
