//! What the methods share while they work on one instance.

use karush_core::{Result, interrupt};
use karush_expr::Instances;

use crate::answer::Answer;
use crate::certificate::{Certifier, Residual};
use crate::model::Model;
use crate::system::System;
use crate::units::Units;
use crate::{Options, TOL};

/// The error that a method aims for when the caller names none.
const AIM: f64 = 1e-9;

pub struct Workspace<'f> {
    pub model: Model<'f>,
    pub units: Units,
    pub system: System,
    certifier: Certifier,
    /// The error that counts as solved, and the one that ends the work early.
    pub tol: f64,
    pub aim: f64,
    /// The steps taken on this instance, and the count at which the current start runs out of them.
    pub iterations: u32,
    pub limit: u32,
    /// The lowest objective at an iterate that met the constraints. It is infinite if there was none.
    pub lowest: f64,
}

impl<'f> Workspace<'f> {
    pub fn new(model: Model<'f>, options: &Options) -> Self {
        let (units, system, certifier) = (Units::new(&model), System::new(&model), Certifier::new(&model));
        let (tol, aim) = options.tol.map_or((TOL, AIM), |tol| (tol, tol));
        Self { model, units, system, certifier, tol, aim, iterations: 0, limit: 0, lowest: f64::INFINITY }
    }

    /// Takes an instance, and forgets all about the last one.
    pub fn load(&mut self, instances: &Instances, instance: usize) {
        self.model.algebra.load(instances, instance);
        self.model.curvature.fill(0.0);
        self.units.reset();
        (self.iterations, self.lowest) = (0, f64::INFINITY);
    }

    /// Counts a step, unless there are none left.
    pub fn may_step(&mut self) -> Result<bool> {
        interrupt::check()?;
        let allowed = self.iterations < self.limit;
        self.iterations += u32::from(allowed);
        Ok(allowed)
    }

    /// Fills in the objective and the residual of `answer`, at which the model is linearized with `slope`.
    pub fn certify(&mut self, answer: &mut Answer, slope: &[f64]) -> Residual {
        answer.objective = self.model.objective;
        answer.residual = self.certifier.check(&mut self.model, answer, slope, self.units.least);
        answer.residual
    }
}
