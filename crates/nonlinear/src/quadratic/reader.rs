//! Instances as QPs: the model at zero is the problem itself.

use karush_convex::canonical::Matrix;
use karush_core::Result;
use karush_expr::{Family, Instances};

use crate::answer::Answer;
use crate::model::{Model, all_finite};
use crate::plan::Plan;
use crate::warm::{Guess, Guesses};

/// A guessed point this near an inequality has reached it. A wrong guess only costs time.
const REACHED: f64 = 1e-7;

pub struct Reader<'f> {
    model: Model<'f>,
    /// The objective at zero, `q`, `b`, `h`, then 1 for each inequality and bound that a guess has reached.
    pub vectors: Vec<f64>,
    pub cost: Matrix,
    pub rows: Matrix,
    guess: Answer,
    zeros: Vec<f64>,
}

impl<'f> Reader<'f> {
    /// The length of `vectors`.
    pub fn width(family: &Family) -> usize {
        1 + 3 * family.variables() + 2 * family.constraints() - family.equalities()
    }

    pub fn new(family: &'f Family, plan: &'f Plan) -> Self {
        let (n, rows) = (family.variables(), family.constraints());
        let vectors = vec![0.0; Self::width(family)];
        let (cost, matrix, guess) = (Matrix::default(), Matrix::default(), Answer::new(family, ""));
        Self {
            model: Model::new(family, plan),
            vectors,
            cost,
            rows: matrix,
            guess,
            zeros: vec![0.0; n.max(rows)],
        }
    }

    /// Finds the vectors of an instance, and its matrices if asked.
    pub fn read(
        &mut self,
        instances: &Instances,
        guesses: &Guesses,
        instance: usize,
        matrices: bool,
    ) -> Result<()> {
        let (n, rows) = (self.model.gradient.len(), self.model.constraints.len());
        self.model.algebra.load(instances, instance);
        self.read_contacts(instances, guesses, instance);
        let (algebra, (cost, limits)) =
            (&mut self.model.algebra, self.vectors[..1 + n + rows].split_at_mut(1 + n));
        cost[0] = algebra.values(&self.zeros[..n], limits);
        limits.iter_mut().for_each(|limit| *limit = -*limit);
        algebra.slopes(&mut cost[1..])?;
        if !all_finite(cost) || instances.nan_in(instance).is_some() {
            cost.fill(f64::NAN);
        }
        if matrices {
            algebra.curvature(1.0, &self.zeros[..rows], &mut self.model.curvature)?;
            algebra.matrices(&self.model.curvature, &mut self.cost, &mut self.rows);
        }
        Ok(())
    }

    /// Visits `(part, row, column, value)` for `Q`, `A` and `G`.
    pub fn for_each_entry(&self, mut visit: impl FnMut(usize, usize, usize, f64)) {
        let equalities = self.model.family.equalities();
        self.cost.for_each(|i, j, entry| visit(0, i, j, entry));
        self.rows.for_each(|i, j, entry| {
            if i < equalities { visit(1, i, j, entry) } else { visit(2, i - equalities, j, entry) }
        });
    }

    fn read_contacts(&mut self, instances: &Instances, guesses: &Guesses, instance: usize) {
        let (model, guess) = (&mut self.model, &mut self.guess);
        let (equalities, (lb, ub)) = (model.family.equalities(), model.family.bounds());
        let contacts = &mut self.vectors[1 + lb.len() + model.constraints.len()..];
        match guesses.read(instances, instance, guess) {
            Guess::None => return contacts.fill(0.0),
            Guess::PointAndMultipliers => {}
            Guess::Point => {
                model.move_to(&guess.y);
                (0..model.constraints.len())
                    .for_each(|i| guess.multipliers[i] = f64::from(model.constraints[i] >= -REACHED));
                for (j, &y) in guess.y.iter().enumerate() {
                    guess.bound_multipliers[j] = f64::from(y >= ub[j]) - f64::from(y <= lb[j]);
                }
            }
        }
        let bounds = [-1.0, 1.0]
            .into_iter()
            .flat_map(|side| guess.bound_multipliers.iter().map(move |entry| side * entry));
        let forces = guess.multipliers[equalities..].iter().copied().chain(bounds);
        contacts.iter_mut().zip(forces).for_each(|(contact, force)| *contact = f64::from(force > 0.0));
    }
}
