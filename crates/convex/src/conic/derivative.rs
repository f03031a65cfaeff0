//! The derivative of the solution, by the implicit function theorem.
//!
//! The inputs enter the conditions as they do a QP's, so along a direction `d` the solution `z = (x, dual)`
//! moves by `-K^-1 r(d)`, with `r(d) = (dQ x + dq + dA'dual, dA x - db)`. Only the symmetric matrix `K` knows
//! the cones. The slack moves by `-r_y(d) - A dx`.

use karush_core::{Dual, Error, Result, Status, threads};
use ndarray::{ArrayD, ArrayViewD};

use super::sensitivity::Sensitivity;
use super::shared::{Own, Shared, Task};
use super::{ConeOutputs, ConeParts, ConePoint, ConeProgram};
use crate::canonical::Settings;
use crate::qp::data::Data;
use crate::qp::derivative::direction::Direction;
use crate::qp::derivative::outer::first_gradients;
use crate::qp::derivative::stacked::{Site, Stacked};
use crate::qp::{Cotangent, Operand, Outputs, Point, Tangent};

impl ConeProgram<'_> {
    /// The gradient of `sum(cotangent * outputs)` for every input, in that input's shape. An absent weight is
    /// zero. A shared input gets the sum over the batch. A failed instance contributes exactly zero.
    pub fn vjp(
        &self,
        at: &ConePoint<'_>,
        cotangent: &ConeOutputs<Option<ArrayViewD<'_, f64>>>,
    ) -> Result<ConeParts<Option<ArrayD<f64>>>> {
        self.vjp_for(at, cotangent, ConeParts { Q: true, q: true, A: true, b: true })
    }

    /// Like [`ConeProgram::vjp`], for only the `wanted` inputs.
    pub fn vjp_for(
        &self,
        at: &ConePoint<'_>,
        cotangent: &ConeOutputs<Option<ArrayViewD<'_, f64>>>,
        wanted: ConeParts<bool>,
    ) -> Result<ConeParts<Option<ArrayD<f64>>>> {
        let plain = self.without_cones();
        let system = System::new(self, self.check(&plain)?, at)?;
        let site = &system.site;
        let [x, slack, dual] = [&cotangent.x, &cotangent.slack, &cotangent.dual]
            .map(|weights| weights.as_ref().map(|w| w.view()));
        let mut adjoint = site.stack(&Outputs { x, ..on_rows(dual) })?;

        // A weight `w` on the slack is a weight `-A'w` on `x`, and one of `-w` on `r_y(d)`.
        let on_slack = slack.map(|weights| site.stack(&on_rows(Some(weights)))).transpose()?;
        if let Some(weights) = &on_slack {
            adjoint = minus_rows(self, site, adjoint, weights)?;
        }
        system.solve(&mut adjoint)?;
        on_slack
            .iter()
            .for_each(|weights| site.instances().for_each(|i| adjoint.add_to_row(i, 1.0, weights)));

        let weights = cotangent.value.as_ref().map(|weights| site.scalars("value", weights)).transpose()?;
        let all = first_gradients(&plain, site, wanted.into(), &system.point, &adjoint, weights.as_deref())?;
        Ok(ConeParts { Q: all.Q, q: all.q, A: all.A, b: all.b })
    }

    /// The derivative of the outputs along `tangent`, whose arrays broadcast to the batch. An absent one is
    /// zero. The derivative of a failed instance is exactly zero.
    pub fn jvp(
        &self,
        at: &ConePoint<'_>,
        tangent: &ConeParts<Option<ArrayViewD<'_, f64>>>,
    ) -> Result<ConeOutputs<ArrayD<f64>>> {
        let (plain, tangent) = (self.without_cones(), tangent.clone().into());
        let system = System::new(self, self.check(&plain)?, at)?;
        let (site, z) = (&system.site, &system.point);
        let direction = Direction::new(site, &tangent)?;
        let forcing = direction.forcing(z)?;
        let (mut change, value) = (forcing.negated(), direction.value(z, &forcing));
        system.solve(&mut change)?;
        let slack = site.unstack(&minus_rows(self, site, forcing.negated(), &change)?, |_| 0.0).dual.eq;
        let Outputs { x, value, dual, .. } = site.unstack(&change, value);
        Ok(ConeOutputs { x, value, slack, dual: dual.eq })
    }
}

/// A batch with these statuses, whose stacked rows are `(x, dual)`.
pub fn site<'a>(data: Data<'a>, status: &ArrayViewD<'_, Status>) -> Result<Site<'a>> {
    let contact = ArrayD::zeros(data.shape(&[0]));
    Site::new(data, &Point { outputs: Outputs::default(), contact: contact.view(), status: status.view() })
}

/// An array over the rows, to be stacked.
pub fn on_rows(array: Option<ArrayViewD<'_, f64>>) -> Cotangent<'_> {
    Outputs { dual: Dual { eq: array, ..Dual::default() }, ..Outputs::default() }
}

/// `rows - (A'y, Ax)`, for `z = (x, y)`.
pub fn minus_rows(
    program: &ConeProgram<'_>,
    site: &Site<'_>,
    mut rows: Stacked,
    z: &Stacked,
) -> Result<Stacked> {
    let values =
        program.parts.A.as_ref().map(|(Operand::Dense(values) | Operand::Sparse(_, values))| values.view());
    Direction::new(site, &Tangent { A: values, ..Tangent::default() })?.add_product(-1.0, z, &mut rows)?;
    Ok(rows)
}

/// The linearized conditions of a whole batch.
struct System<'a, 'p> {
    program: &'a ConeProgram<'p>,
    site: Site<'a>,
    settings: Settings,
    at: ConePoint<'a>,
    point: Stacked,
    slack: Stacked,
}

impl<'a, 'p> System<'a, 'p> {
    fn new(
        program: &'a ConeProgram<'p>,
        (data, settings): (Data<'a>, Settings),
        at: &'a ConePoint<'_>,
    ) -> Result<Self> {
        let site = site(data, &at.status)?;
        let at = ConePoint {
            x: at.x.view(),
            slack: at.slack.view(),
            dual: at.dual.view(),
            status: at.status.view(),
        };
        let point = site.stack(&Outputs { x: Some(at.x.clone()), ..on_rows(Some(at.dual.clone())) })?;
        let slack = site.stack(&on_rows(Some(at.slack.clone())))?;
        Ok(Self { program, site, settings, at, point, slack })
    }

    /// Replaces each instance's row `r` by `K^-1 r`. A failed instance's row must be zero.
    fn solve(&self, rows: &mut Stacked) -> Result<()> {
        let (data, width) = (&self.site.data, rows.width);
        if rows.entries.iter().all(|entry| *entry == 0.0) {
            return Ok(());
        }
        if self.program.cones.is_polyhedral() {
            return self.program.solve_polyhedral_linear(&self.at, rows);
        }
        let (shared, items) = (Shared::get(self.program, data, &self.settings)?, data.items());
        let (loader, pieces) = (shared.loader(data, &items), rows.entries.chunks_mut(width).enumerate());
        threads::for_each(pieces, <(Own, Sensitivity)>::default, |(own, sensitivity), (index, row)| {
            if Stacked::settle_trivial(row) {
                return Ok(());
            }
            let Some(instance) = &own.load(&shared, &loader, index) else {
                return Err(Error::Input("the solution does not come from this problem".into()));
            };
            let (x, dual) = self.point.row(index).split_at(instance.variables());
            let slack = &self.slack.row(index)[x.len()..];
            let task = Task { instance, shared: &shared, settings: &self.settings };
            let refusal = sensitivity.solve(task, [x, slack, dual], row)?;
            refusal.map_or(Ok(()), |why| {
                Err(Error::Numerical(format!("the derivative of instance {index} {why}")))
            })
        })
    }
}
