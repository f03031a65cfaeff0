//! The unit in which a network sees the objective, so that its scale and offset do not matter.

use karush_core::{Result, interrupt, require};
use karush_expr::Probe;

use crate::constants::Constants;
use crate::course::Course;
use crate::probing::move_to_start;
use crate::score::Score;
use crate::statistics::{mean, median};

const OBJECTIVE: &str = "units.objective";
/// How far from the start derivatives are also measured, as they may vanish there.
pub const NEARBY: f64 = 0.1;

/// Measures the unit, after checking that the functions are finite at every instance's start.
///
/// A gradient whose entries are uniform on `[0, 1]`, as in the papers' families, has unit 1.
pub fn measure(course: &Course) -> Result<Constants> {
    let family = course.family();
    let (mut probe, mut sizes) = (Probe::new(family), Vec::new());
    for &instance in course.validation.iter().chain(&course.training) {
        interrupt::check()?;
        let mut point = move_to_start(&mut probe, course.instances, &[instance]);
        let at_start = gradient_size(&mut probe);
        require!(
            at_start.is_finite() && Score::at(&mut probe, family, 0).is_finite(),
            "the objective, its gradient or a constraint is not finite at the start of instance {instance}: \
             check its parameters, or give the family a start inside its domain"
        );
        point.iter_mut().zip([1.0, -0.6, 0.8].iter().cycle()).for_each(|(y, way)| *y += NEARBY * way);
        family.project(&mut point);
        probe.move_to(&point);
        sizes.push(at_start.max(0.5 * gradient_size(&mut probe)));
    }
    let mut constants = Constants::default();
    constants.insert(OBJECTIVE, [3f64.sqrt() * median(sizes.into_iter())]);
    Ok(constants)
}

/// The same constants, with a unit in which the objective is `weight` times as large.
pub fn weighed(mut constants: Constants, weight: f64) -> Constants {
    constants.0.entry(OBJECTIVE.into()).and_modify(|unit| unit[0] /= weight);
    constants
}

/// The unit that [`measure`] found. A model of format version 1 has none.
pub fn objective(constants: &Constants) -> Result<f64> {
    let unit = if constants.0.is_empty() { 1.0 } else { constants.get(OBJECTIVE, 1)?[0] };
    require!(unit > 0.0, "the model's constant {OBJECTIVE} must be positive");
    Ok(unit)
}

/// The root mean square of the objective's gradient.
fn gradient_size(probe: &mut Probe) -> f64 {
    mean(probe.objective_gradient().lane(0).iter().map(|entry| entry * entry)).sqrt()
}
