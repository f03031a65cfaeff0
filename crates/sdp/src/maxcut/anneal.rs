//! Simulated annealing from rounded points, with one assignment in each SIMD lane.

use karush_core::dense::vectorized;
use karush_core::{Result, interrupt};

use super::Graph;
use super::crossing::cross;
use super::group::Group;
use super::ties;
use crate::random::{Random, Tolerances};
use crate::relaxation::{LANES, Link, Quadratic, Relaxation, Signs};
use crate::schedule::Schedule;
use crate::weights::quantile;

/// Sides, and the weight of their cut.
type Cut = (Vec<bool>, f64);

/// The first and last temperatures, relative to the larger and the smaller fields.
const HOT: f64 = 0.6;
const COLD: f64 = 0.12;
/// A round ends with up to this many sweeps at zero temperature.
const MOST_QUENCHES: u64 = 20;
/// Crossing with one more lane pays once a round has had this many more sweeps.
const SWEEPS_PER_CROSSING: u64 = 32;

/// What the chains share.
pub struct Annealer<'a> {
    graph: &'a Graph,
    quadratic: &'a Quadratic,
    relaxation: &'a Relaxation,
    groups: Vec<Group>,
    /// A cut of this weight is optimal.
    goal: f64,
    hot: f64,
    cold: f64,
}

/// The size of the field that these links make when the neighbours are random.
fn field_size<'l>(links: impl IntoIterator<Item = &'l Link>) -> f64 {
    links.into_iter().map(|link| f64::from(link.weight).powi(2)).sum::<f64>().sqrt()
}

impl<'a> Annealer<'a> {
    /// A vertex, or the group that it is tied into, freezes at a temperature near the size of its field.
    pub fn new(
        graph: &'a Graph,
        quadratic: &'a Quadratic,
        relaxation: &'a Relaxation,
        goal: f64,
    ) -> Result<Self> {
        let ties = ties::find(quadratic, |tie| tie.weakest > tie.random_strain)?;
        let groups = ties.iter().map(|tie| Group::new(quadratic, tie));
        let groups = Vec::from_iter(groups.filter(|group| !group.border.is_empty()));
        let mut sizes = Vec::from_iter((0..quadratic.len()).map(|i| field_size(quadratic.links(i))));
        for group in &groups {
            let size = field_size(group.border.iter().map(|(_, link)| link));
            group.members.iter().for_each(|&i| sizes[i] = size);
        }
        sizes.retain(|&size| size > 0.0);
        let [small, large] = [0.2, 0.8].map(|share| quantile(&mut sizes, share).unwrap_or(1.0));
        Ok(Self { graph, quadratic, relaxation, groups, goal, hot: HOT * large, cold: COLD * small })
    }

    /// The best cut of one chain.
    pub fn chain(&self, schedule: &mut Schedule<'_>, random: &mut Random) -> Result<Cut> {
        let (tolerances, mut signs) = (Tolerances::new(random), self.relaxation.split(random));
        let mut best = self.weighed(self.best_lane(&signs));
        while best.1 < self.goal && schedule.next_round()? {
            while let Some(progress) = schedule.next_sweep()? {
                self.sweep(&mut signs, self.temperature(progress), &tolerances, random);
            }
            for _ in
                (0..schedule.sweeps_done().isqrt().min(MOST_QUENCHES)).take_while(|_| !schedule.is_over())
            {
                self.sweep(&mut signs, 0.0, &tolerances, random);
            }
            let merged = self.weighed(self.merge(&signs, &best.0, schedule)?);
            best = if merged.1 > best.1 { merged } else { best };
            if !schedule.is_over() {
                signs = self.relaxation.split(random);
            }
        }
        if best.1 >= self.goal {
            schedule.declare_optimal();
        }
        Ok(best)
    }

    /// The best lane, crossed with as many others as the round has earned, and then with `earlier`.
    fn merge(&self, signs: &[Signs], earlier: &[bool], schedule: &Schedule<'_>) -> Result<Vec<bool>> {
        let mut sides = self.best_lane(signs);
        let earned = (schedule.sweeps_done() / SWEEPS_PER_CROSSING) as usize;
        for lane in (0..=LANES).take(earned).take_while(|_| !schedule.is_over()) {
            interrupt::check()?;
            cross(self.quadratic, &mut sides, |i| if lane < LANES { signs[i][lane] > 0 } else { earlier[i] });
        }
        Ok(sides)
    }

    /// The first of the heaviest cuts, crossed with the others if that is allowed and could help.
    pub fn best_of(&self, mut cuts: Vec<Cut>, crossing: bool) -> Vec<bool> {
        cuts.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut best = cuts.remove(0);
        if crossing && best.1 < self.goal {
            cuts.iter().take(LANES).for_each(|(other, _)| cross(self.quadratic, &mut best.0, |i| other[i]));
        }
        best.0
    }

    fn temperature(&self, progress: f64) -> f32 {
        (self.hot * (self.cold / self.hot).powf(progress)) as f32
    }

    fn weighed(&self, sides: Vec<bool>) -> Cut {
        let weight = self.graph.cut(&sides);
        (sides, weight)
    }

    /// Offers every vertex a move, by Metropolis's rule. A move raises the objective by `-2 x_i g_i`.
    fn sweep(&self, signs: &mut [Signs], temperature: f32, tolerances: &Tolerances, random: &mut Random) {
        vectorized(
            #[inline(always)]
            || {
                for i in self.quadratic.order() {
                    let (field, tolerance) = (self.field(signs, i), tolerances.draw::<LANES>(random));
                    let mut own = signs[i];
                    for lane in 0..LANES {
                        let loss = -2.0 * f32::from(own[lane]) * field[lane];
                        own[lane] =
                            if loss <= temperature * tolerance[lane] { -own[lane] } else { own[lane] };
                    }
                    signs[i] = own;
                }
                for group in &self.groups {
                    group.offer(signs, temperature, tolerances.draw(random));
                }
            },
        );
    }

    /// The sides in the lane whose cut is the heaviest.
    fn best_lane(&self, signs: &[Signs]) -> Vec<bool> {
        let mut energies = [0.0; LANES];
        vectorized(
            #[inline(always)]
            || {
                for (i, own) in signs.iter().enumerate() {
                    let field = self.field(signs, i);
                    for lane in 0..LANES {
                        energies[lane] += f64::from(f32::from(own[lane]) * field[lane]);
                    }
                }
            },
        );
        let lane = (0..LANES).min_by(|&a, &b| energies[a].total_cmp(&energies[b])).unwrap_or(0);
        signs.iter().map(|signs| signs[lane] > 0).collect()
    }

    /// `g_i = sum_j C_ij x_j` in each lane.
    #[inline(always)]
    fn field(&self, signs: &[Signs], i: usize) -> [f32; LANES] {
        let mut field = [0.0; LANES];
        for link in self.quadratic.links(i) {
            let other = &signs[link.to as usize];
            for lane in 0..LANES {
                field[lane] += link.weight * f32::from(other[lane]);
            }
        }
        field
    }
}
