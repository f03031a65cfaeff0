//! The sizes of things in a family, which make the untrained iteration sound in any units.
//!
//! With `H` the objective's Hessian, `J` the Jacobian and `N` the norms of its rows,
//!
//! ```text
//! penalty_i = stiffness / N_i^2,    size_j = boldness / (|H e_j| + stiffness |J' N^-2 J e_j|)
//! ```
//!
//! Norms come from products with random signs. The stiffness and the boldness are the best of a grid.

use karush_core::{Result, threads};
use karush_expr::{Family, Lanes, Probe, Products};
use rand::RngExt;

use super::sizes::zero_weights;
use super::walk::Iteration;
use crate::constants::Constants;
use crate::course::{Course, Draw};
use crate::probing::move_to_start;
use crate::statistics::{mean, median};
use crate::units::{self, NEARBY};

/// The instances that norms are measured on, and those that each point of the grid is tried on.
const MEASURED: usize = 64;
const TRIED: usize = 8;
const BOLDNESS: [f64; 4] = [1.0, 0.4, 0.1, 0.02];
const NAMES: [&str; 5] =
    ["scales.sizes", "scales.shift", "scales.penalties", "scales.norms", "scales.lengths"];

#[derive(Clone)]
pub struct Scales {
    pub unit: f64,
    /// For each variable: the size of its step, and how far its start is from the family's.
    pub sizes: Vec<f64>,
    pub shift: Vec<f64>,
    /// For each constraint: its penalty, the norm of its gradient, and the value that counts as large.
    pub penalties: Vec<f64>,
    pub norms: Vec<f64>,
    pub lengths: Vec<f64>,
}

impl Scales {
    pub fn read(family: &Family, constants: &Constants) -> Result<Self> {
        let array = |k: usize| {
            let len = if k < 2 { family.variables() } else { family.constraints() };
            constants.get(NAMES[k], len).map(<[f64]>::to_vec)
        };
        let unit = units::objective(constants)?;
        Ok(Self {
            unit,
            sizes: array(0)?,
            shift: array(1)?,
            penalties: array(2)?,
            norms: array(3)?,
            lengths: array(4)?,
        })
    }

    pub fn write(self, constants: &mut Constants) {
        let arrays = [self.sizes, self.shift, self.penalties, self.norms, self.lengths];
        NAMES.iter().zip(arrays).for_each(|(name, entries)| constants.insert(name, entries));
    }

    /// With no shift.
    pub fn measure(course: &Course, unit: f64, steps: usize) -> Result<Self> {
        let family = course.family();
        let chosen: Vec<_> = course.queue(0).take(family.lanes(MEASURED)).collect();
        let survey = Survey::new(course, &chosen, unit)?;
        let stiffnesses = (-8..=8).map(|power| survey.stiffness() * 10f64.powf(f64::from(power) / 2.0));
        let grid = stiffnesses
            .flat_map(|stiffness| BOLDNESS.map(|boldness| (f64::NAN, survey.scales(stiffness, boldness))));
        let mut grid: Vec<_> = grid.collect();
        threads::for_each(
            grid.iter_mut(),
            || (),
            |(), (loss, scales)| {
                let iteration = Iteration::new(family, scales, &zero_weights(scales, steps));
                iteration.run(
                    course.instances,
                    &chosen[..chosen.len().min(TRIED)],
                    &scales.shift,
                    |_, state, _| {
                        *loss =
                            mean(state.lanes.iter().map(|lane| (lane.residual + 1e-9).ln())).min(f64::MAX);
                    },
                )
            },
        )?;
        Ok(grid.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("the grid is not empty").1)
    }
}

/// What was measured near the start.
struct Survey {
    unit: f64,
    /// For each variable, `|H e_j|` and `|J' N^-2 J e_j|`.
    curvatures: Vec<f64>,
    couplings: Vec<f64>,
    norms: Vec<f64>,
    /// The typical distance from the start to a constraint's boundary.
    distance: f64,
}

impl Survey {
    fn new(course: &Course, chosen: &[usize], unit: f64) -> Result<Self> {
        let (family, lanes, mut rng) = (course.family(), chosen.len(), course.rng(Draw::Weights));
        let mut signs = || {
            (0..lanes * family.variables()).map(|_| if rng.random() { 1.0 } else { -1.0 }).collect::<Vec<_>>()
        };
        let (mut probe, count) = (Probe::new(family), family.constraints());
        let mut points = move_to_start(&mut probe, course.instances, chosen);
        let values = entry_sizes(probe.constraints(), lanes);
        // Every other lane stays at the start, which is known to be inside the domain.
        let moved = points.chunks_mut(family.variables()).step_by(2).flatten();
        moved.zip(signs()).for_each(|(y, sign)| *y += NEARBY * sign);
        family.project(&mut points);

        let (products, directions, zeros) = (Products::new(family)?, signs(), vec![0.0; lanes * count]);
        let mut probe = products.probe(course.instances, chosen);
        probe.move_to(&points, unit.recip(), &zeros);
        let curvatures = entry_sizes(probe.pull(&directions, &zeros), lanes);
        let (changes, mut weights) = (probe.change(&directions), zeros.clone());
        let mut norms = entry_sizes(changes, lanes);
        let typical = median(norms.iter().copied());
        norms.iter_mut().filter(|norm| !norm.is_normal()).for_each(|norm| *norm = typical);
        changes.copy_to(&mut weights);
        weights.iter_mut().zip(norms.iter().cycle()).for_each(|(weight, norm)| *weight /= norm * norm);
        let couplings = entry_sizes(probe.pull(&vec![0.0; directions.len()], &weights), lanes);
        let distance = median(values.iter().zip(&norms).map(|(value, norm)| value / norm));
        Ok(Self { unit, curvatures, couplings, norms, distance })
    }

    /// The middle of the grid: as stiff as the objective.
    fn stiffness(&self) -> f64 {
        median(self.curvatures.iter().copied())
    }

    fn scales(&self, stiffness: f64, boldness: f64) -> Scales {
        // A variable that nothing bends or ties takes its step from the stiffness alone.
        let size = |(curvature, coupling): (&f64, &f64)| match curvature + stiffness * coupling {
            0.0 => boldness / stiffness,
            resistance => boldness / resistance,
        };
        Scales {
            unit: self.unit,
            sizes: self.curvatures.iter().zip(&self.couplings).map(size).collect(),
            shift: vec![0.0; self.curvatures.len()],
            penalties: self.norms.iter().map(|norm| stiffness / (norm * norm)).collect(),
            norms: self.norms.clone(),
            lengths: self.norms.iter().map(|norm| norm * self.distance).collect(),
        }
    }
}

/// The root mean square of each entry, over the lanes in which it is finite.
fn entry_sizes(values: Lanes, lanes: usize) -> Vec<f64> {
    let squares = |k: usize| {
        (0..lanes).map(move |lane| values.lane(lane)[k].powi(2)).filter(|square| square.is_finite())
    };
    (0..values.lane(0).len()).map(|k| mean(squares(k)).sqrt()).collect()
}
