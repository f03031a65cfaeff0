//! Guesses of the solutions, to start from.

use karush_core::batch::{self, Input, Tuple};
use karush_core::{Dual, Result, require};
use karush_expr::Instances;
use ndarray::ArrayViewD;

use crate::answer::Answer;
use crate::model::all_finite;

/// An array for each kind of multiplier, with batch axes that broadcast to the instances'.
pub type Multipliers<'a> = Dual<ArrayViewD<'a, f64>>;

/// What is known of one instance's solution.
#[derive(Clone, Copy, PartialEq)]
pub enum Guess {
    None,
    Point,
    PointAndMultipliers,
}

/// Checked multipliers. The points that go with them are those of the instances.
pub struct Guesses<'a>(Option<Dual<Input<'a>>>);

impl<'a> Guesses<'a> {
    pub fn new(instances: &Instances, multipliers: Option<&Multipliers<'a>>) -> Result<Self> {
        let family = instances.family();
        let (variables, equalities) = (family.variables(), family.equalities());
        let check = |dual: &Multipliers<'a>| {
            Ok(Dual {
                eq: per_instance(instances, "dual.eq", &dual.eq, &[equalities])?,
                ineq: per_instance(instances, "dual.ineq", &dual.ineq, &[family.constraints() - equalities])?,
                lb: per_instance(instances, "dual.lb", &dual.lb, &[variables])?,
                ub: per_instance(instances, "dual.ub", &dual.ub, &[variables])?,
            })
        };
        multipliers.map(check).transpose().map(Self)
    }

    /// Writes what is known of `instance` and finite, and zeros for multipliers that are not.
    pub fn read(&self, instances: &Instances, instance: usize, out: &mut Answer) -> Guess {
        let Some(point) = instances.point(instance).filter(|point| all_finite(point)) else {
            return Guess::None;
        };
        out.y.copy_from_slice(point);
        if let Some(dual) = &self.0 {
            let Dual { eq, ineq, lb, ub } =
                dual.as_ref().map(|input| input.over(instances.shape()).get(instance));
            out.multipliers[..eq.len()].copy_from_slice(eq);
            out.multipliers[eq.len()..].copy_from_slice(ineq);
            out.bound_multipliers
                .iter_mut()
                .zip(ub.iter().zip(lb))
                .for_each(|(out, (up, down))| *out = up - down);
            if all_finite(&out.multipliers) && all_finite(&out.bound_multipliers) {
                return Guess::PointAndMultipliers;
            }
        }
        out.multipliers.fill(0.0);
        out.bound_multipliers.fill(0.0);
        Guess::Point
    }
}

/// `array` as items of this shape, after checking that its batch axes broadcast to the instances'.
pub fn per_instance<'a>(
    instances: &Instances,
    name: &'a str,
    array: &ArrayViewD<'a, f64>,
    item: &[usize],
) -> Result<Input<'a>> {
    let input = Input::of_shape(name, array.clone(), item)?;
    let (own, batch) = (input.batch_shape(), instances.shape());
    require!(
        own.len() <= batch.len()
            && own.iter().rev().zip(batch.iter().rev()).all(|(own, all)| *own == 1 || own == all),
        "{name} has batch axes {}, but the batch has {}",
        Tuple(own),
        Tuple(batch)
    );
    batch::entries(name, &[instances.count(), item.iter().product()])?;
    Ok(input)
}
