//! The optimality conditions, linearized at a point. A Newton step and every derivative solve this system.
//!
//! In its frame, a row of weight `w` has `d dual = w dv` and `d slack = (w - 1) dv`. It is thus a spring with
//! compliance `(1 - w) / w`, and the system is that of a QP's derivative:
//!
//! ```text
//! Q dx + A'dy = r_x,    A dx - compliance dy = r_y
//! ```

use std::sync::OnceLock;

use karush_core::Result;
use karush_core::dense::Vector;

use super::rotated::Layout;
use super::terms::Units;
use crate::canonical::{ConeInstance, Instance, Matrix, Scaling, Settings, Vectors};
use crate::cones::Projection;
use crate::kkt::{Convexity, Linearized, Refiner, Regularization, System, largest};

/// The first regularization of a derivative. That of the rows is the least at which a dense factorization
/// folds them all into the variables.
const FOLDING: Regularization = Regularization { stiffness: 1e-7, compliance: 1.1e-5, balance: 1.0 };
/// The residual of a derivative, relative to its right side, that ends refinement.
const SETTLED: f64 = 1e-12;
/// The error in the frames and the weights, as a multiple of that in the conditions.
const NOISE_GROWTH: f64 = 10.0;
/// Where a boundary curves sharply, rounding alone can cause this much.
const AMPLIFIED: f64 = 1e-9;
/// A smaller weight comes from a multiplier that no tolerance tells from zero.
const FAINT: f64 = 1e-8;
const MAX_CORRECTIONS: usize = 20;

/// The rotated problem, as the QP's linear solvers take it.
#[derive(Default)]
struct Rotated {
    cost: Matrix,
    rows: Matrix,
    scaling: OnceLock<Scaling>,
    unused: Vectors,
}

impl Rotated {
    fn instance(&self, layout: &Layout) -> Instance<'_> {
        let Self { cost, rows, scaling, unused } = self;
        Instance { sizes: layout.sizes, cost, rows, vectors: unused, scaling }
    }
}

/// A workspace for one layout. Its vectors are balanced.
#[derive(Default)]
pub struct Linearization {
    /// The solution.
    pub dx: Vector,
    pub dy: Vector,
    projection: Projection,
    rotated: Rotated,
    column: Vec<f64>,
    system: System,
    rhs: Vector,
    point: Vector,
    refiner: Refiner,
    convexity: Convexity,
}

impl Linearization {
    /// Takes the cost and the units of an instance.
    pub fn load(&mut self, instance: &ConeInstance<'_>, layout: &Layout, units: Units) {
        layout.widen(instance.cost, &mut self.rotated.cost);
        // A rotated row may be all rounding, so it keeps the units of its cone.
        let (sizes, given) = (layout.sizes, instance.scaling());
        let mut variables = Vector::filled(sizes.variables, 1.0);
        let added = layout.lifted.iter().map(|&block| 1.0 / given.rows[layout.blocks[block].rows.start]);
        let units_of_all = given.variables[..instance.variables()].iter().copied().chain(added);
        variables.iter_mut().zip(units_of_all).for_each(|(out, unit)| *out = unit);
        self.rotated.scaling =
            OnceLock::from(Scaling::of_units(sizes, variables, given.rows.clone(), units.cost));
    }

    /// Linearizes where `projection` was taken.
    pub fn linearize(
        &mut self,
        instance: &ConeInstance<'_>,
        layout: &Layout,
        projection: &Projection,
    ) -> Result<()> {
        self.projection.copy_jacobian(projection);
        layout.rotate(instance.rows, &mut self.projection, &mut self.rotated.rows, &mut self.column)?;
        self.system.load(&self.rotated.instance(layout), &layout.analysis)?;
        let (stiffness, compliance) = self.system.diagonal.split_at_mut(layout.sizes.first_row());
        stiffness[..layout.sizes.variables].fill(0.0);
        compliance.iter_mut().zip(&projection.weights).for_each(|(out, w)| *out = (1.0 - w) / w);
        Ok(())
    }

    /// Whether the cost is convex. It ends the use of the last linearization.
    pub fn is_convex(&mut self, settings: &Settings) -> Result<bool> {
        self.convexity.holds(&self.rotated.cost, settings, &mut self.system)
    }

    pub fn factor(&mut self, added: Regularization) -> Result<()> {
        self.system.factor(added).map(drop)
    }

    /// Solves the regularized system for `factor` times a right side.
    pub fn solve_roughly(&mut self, layout: &Layout, factor: f64, rhs: [&[f64]; 2]) {
        self.pose(layout, factor, rhs);
        self.point.assign(&self.rhs);
        self.system.solve(&mut self.point);
        self.read(layout);
    }

    /// Factors, solves the system itself, and returns whether that is accurate.
    ///
    /// `noise` is the error of the point. Rows that are dependent at the solution are so here only that
    /// nearly, and a smaller residual would treat them as independent.
    pub fn solve(&mut self, layout: &Layout, rhs: [&[f64]; 2], noise: f64) -> Result<bool> {
        self.factor(FOLDING)?;
        self.pose(layout, 1.0, rhs);
        let noise = NOISE_GROWTH * noise.max(SETTLED);
        let solved = self.refine() <= noise
            || self.solve_singular(layout, noise)?
            || (noise < AMPLIFIED && self.solve_singular(layout, AMPLIFIED)?);
        self.read(layout);
        Ok(solved)
    }

    /// Refines while that converges fast. Returns the residual, relative to the right side.
    fn refine(&mut self) -> f64 {
        self.point.reset(self.rhs.len(), 0.0);
        self.refiner.residual.assign(&self.rhs);
        let (size, mut error) = (largest(&self.rhs).max(f64::MIN_POSITIVE), 1.0);
        for steps in 0..MAX_CORRECTIONS {
            self.refiner.correct(&mut self.system, &mut self.point);
            let finite = self.refiner.measure(&self.system, &self.rhs, &self.point, 1.0).is_finite();
            let before = error;
            error = if finite { largest(&self.refiner.residual) / size } else { f64::INFINITY };
            if error <= SETTLED || (steps > 0 && error > 0.3 * before) {
                break;
            }
        }
        error
    }

    /// Hands the system in the caller's units to the solver that is slower, but copes with a singular one.
    #[cold]
    fn solve_singular(&mut self, layout: &Layout, noise: f64) -> Result<bool> {
        let (sizes, System { units, cost_scale, diagonal, .. }) = (layout.sizes, &self.system);
        let [mut rhs_x, mut rhs_y, mut u, mut w] = [(); 4].map(|()| Vector::zeros(sizes.constraints()));
        let mut compliance = Vector::filled(sizes.constraints(), f64::INFINITY);
        let (variables, rows) = (0..sizes.variables, sizes.first_row()..sizes.first_row() + sizes.rows());
        variables.clone().for_each(|j| rhs_x[j] = self.rhs[j] / (cost_scale * units[j]));
        for j in rows.clone() {
            // A weight within the noise of 0 or 1 would hide that the system is singular.
            let snapped = if diagonal[j] < noise {
                0.0
            } else if diagonal[j] * noise.max(FAINT) > 1.0 {
                f64::INFINITY
            } else {
                diagonal[j]
            };
            (rhs_y[j], compliance[j]) = (self.rhs[j] * units[j], snapped * cost_scale * units[j] * units[j]);
        }
        let instance = self.rotated.instance(layout);
        let solved = Linearized::noisy(noise).solve(
            &instance,
            &layout.analysis,
            &compliance,
            &rhs_x,
            &rhs_y,
            &mut u,
            &mut w,
        )?;
        variables.for_each(|j| self.point[j] = u[j] / units[j]);
        rows.for_each(|j| self.point[j] = w[j] * cost_scale * units[j]);
        Ok(solved)
    }

    /// Rotates a right side. That of a free row is dropped.
    fn pose(&mut self, layout: &Layout, factor: f64, rhs: [&[f64]; 2]) {
        self.rhs.reset(layout.sizes.constraints(), 0.0);
        let (on_variables, on_rows) = self.rhs.split_at_mut(layout.sizes.first_row());
        on_variables.iter_mut().zip(rhs[0]).for_each(|(out, entry)| *out = factor * entry);
        on_rows.iter_mut().zip(rhs[1]).for_each(|(out, entry)| *out = factor * entry);
        for (index, block) in layout.blocks.iter().enumerate() {
            self.projection.rotate(index, block.kind, &mut on_rows[block.rows.clone()]);
        }
        on_rows
            .iter_mut()
            .zip(&self.projection.weights)
            .filter(|(_, w)| **w == 0.0)
            .for_each(|(out, _)| *out = 0.0);
    }

    fn read(&mut self, layout: &Layout) {
        let (dx, dy) = self.point.split_at(layout.sizes.first_row());
        self.dx.assign(dx);
        self.dy.assign(dy);
        for (index, block) in layout.blocks.iter().enumerate() {
            self.projection.rotate_back(index, block.kind, &mut self.dy[block.rows.clone()]);
        }
    }
}
