//! One instance's functions and derivatives at one point, and the linear system that they make:
//!
//! ```text
//! [ H + diag(stiffness)   J'                ] [u]
//! [ J                     -diag(compliance) ] [w]
//! ```
//!
//! `J` is the Jacobian of the constraints, the equalities first, and `H` is the Lagrangian's Hessian. Vectors
//! hold the variables and then the rows. An infinite stiffness or compliance drops its unknown.

mod dense;
mod ldl;
mod sparse;

use karush_convex::canonical::Matrix;
use karush_core::Result;
use karush_expr::{Family, Instances};

use crate::plan::{Plan, Route};
pub use dense::DenseShape;
pub use sparse::Structure;

/// Stands in for an inequality's value of minus infinity, which is what an infinite limit gives.
pub const SLACKEST: f64 = -1e30;

/// What differs between dense and sparse derivatives. Products use the last `J` and `H` found.
pub trait Algebra {
    /// Takes the parameters of one instance.
    fn load(&mut self, instances: &Instances, instance: usize);
    /// Writes the family's first iterate.
    fn start(&mut self, point: &mut [f64]);
    /// Moves to `point`, writes the constraints and returns the objective.
    fn values(&mut self, point: &[f64], constraints: &mut [f64]) -> f64;
    /// Finds `J`, and writes the objective's gradient.
    fn slopes(&mut self, gradient: &mut [f64]) -> Result<()>;
    /// Finds `H` with this weight on the objective, and writes its diagonal.
    fn curvature(&mut self, weight: f64, multipliers: &[f64], diagonal: &mut [f64]) -> Result<()>;
    /// Moves to `point`, and writes the Lagrangian's gradient. What was factored can still be solved.
    fn lagrangian_gradient(&mut self, point: &[f64], multipliers: &[f64], out: &mut [f64]) -> Result<()>;
    /// `out = J u`.
    fn apply(&mut self, u: &[f64], out: &mut [f64]);
    /// `out = |J| u`, for a positive `u`.
    fn apply_sizes(&mut self, u: &[f64], out: &mut [f64]);
    /// `out += J' w`.
    fn pull(&mut self, w: &[f64], out: &mut [f64]);
    /// `out += |J'| |w|`.
    fn pull_sizes(&mut self, w: &[f64], out: &mut [f64]);
    /// `out += H u`, given the diagonal of `H`.
    fn bend(&mut self, curvature: &[f64], u: &[f64], out: &mut [f64]);
    /// Factors the system. Returns its negative eigenvalues less its rows: zero if the model is convex along
    /// the constraints.
    fn factor(&mut self, curvature: &[f64], diagonal: &[f64]) -> Result<isize>;
    /// Overwrites a right-hand side, which is zero at the dropped unknowns, with the solution.
    fn solve(&mut self, vector: &mut [f64]);
    /// Writes `H` and `J` as the convex solvers store them.
    fn matrices(&self, curvature: &[f64], hessian: &mut Matrix, jacobian: &mut Matrix);
}

/// The second-order model of an instance.
pub struct Model<'f> {
    pub family: &'f Family,
    pub plan: &'f Plan,
    pub algebra: Box<dyn Algebra + 'f>,
    pub objective: f64,
    pub constraints: Vec<f64>,
    /// Of the objective.
    pub gradient: Vec<f64>,
    /// The diagonal of `H`.
    pub curvature: Vec<f64>,
}

impl<'f> Model<'f> {
    pub fn new(family: &'f Family, plan: &'f Plan) -> Self {
        let algebra: Box<dyn Algebra> = match &plan.route {
            Route::Dense(shape) => Box::new(dense::Dense::new(family, *shape)),
            Route::Sparse(structure) => Box::new(sparse::Sparse::new(family, structure)),
        };
        let (gradient, constraints) = (vec![0.0; family.variables()], vec![0.0; family.constraints()]);
        Self { family, plan, algebra, objective: 0.0, constraints, curvature: gradient.clone(), gradient }
    }

    /// Finds the values at `point`, and tells whether they are numbers.
    pub fn move_to(&mut self, point: &[f64]) -> bool {
        self.objective = self.algebra.values(point, &mut self.constraints);
        for value in &mut self.constraints[self.family.equalities()..] {
            *value = if *value < SLACKEST { SLACKEST } else { *value };
        }
        self.objective.is_finite() && all_finite(&self.constraints)
    }

    /// Finds the first derivatives there, writes `gradient + J' multipliers`, and tells whether it is finite.
    pub fn linearize(&mut self, multipliers: &[f64], slope: &mut [f64]) -> Result<bool> {
        self.algebra.slopes(&mut self.gradient)?;
        Ok(self.slope(multipliers, slope))
    }

    /// The same for other multipliers, at a point that has been linearized.
    pub fn slope(&mut self, multipliers: &[f64], slope: &mut [f64]) -> bool {
        slope.copy_from_slice(&self.gradient);
        self.algebra.pull(multipliers, slope);
        all_finite(slope)
    }

    /// Finds the second derivatives there, and tells whether their diagonal is finite.
    pub fn curve(&mut self, weight: f64, multipliers: &[f64]) -> Result<bool> {
        self.algebra.curvature(weight, multipliers, &mut self.curvature)?;
        Ok(all_finite(&self.curvature))
    }
}

/// Whether every entry is a number.
pub fn all_finite(values: &[f64]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}
