//! MaxCut: split the vertices in two so that the edges between the sides weigh the most.

mod anneal;
mod clusters;

use karush_core::{Result, require};

use self::anneal::Annealer;
use crate::relaxation::{Quadratic, relax};
use crate::schedule::run_chains;
use crate::search::{Answer, MAX_TERMS, MAX_VARIABLES, MAX_WEIGHT, Search, grain, rounded_up, sum_upward};

/// An undirected graph with weights of either sign.
#[derive(Clone, Debug)]
pub struct Graph {
    vertices: usize,
    edges: Vec<(u32, u32, f64)>,
}

impl Graph {
    /// A graph without edges.
    pub fn new(vertices: usize) -> Result<Self> {
        require!(vertices <= MAX_VARIABLES, "{vertices} vertices are past the limit of {MAX_VARIABLES}");
        Ok(Self { vertices, edges: Vec::new() })
    }

    /// Adds an edge between vertices numbered from 0. Repeated edges add up, and a loop is never cut.
    pub fn add_edge(&mut self, from: usize, to: usize, weight: f64) -> Result<()> {
        let (last, vertices) = (from.max(to), self.vertices);
        require!(last < vertices, "vertex {last} is out of range for a graph of {vertices} vertices");
        require!(
            weight.abs() <= MAX_WEIGHT,
            "a weight is {weight:e}, but must be a number within {MAX_WEIGHT:e} of 0"
        );
        require!(self.edges.len() < MAX_TERMS, "the edges are past the limit of {MAX_TERMS}");
        if from != to {
            self.edges.push((from as u32, to as u32, weight));
        }
        Ok(())
    }

    /// The number of vertices.
    pub fn vertices(&self) -> usize {
        self.vertices
    }

    /// The weight of the edges whose ends are on different sides. Panics if a vertex has no side.
    pub fn cut(&self, sides: &[bool]) -> f64 {
        let crossing =
            |&(i, j, weight): &(u32, u32, f64)| weight * f64::from(sides[i as usize] != sides[j as usize]);
        self.edges.iter().map(crossing).fold(0.0, |sum, weight| sum + weight)
    }

    /// Minus the cut: an edge contributes `w (x_i x_j - 1) / 2`.
    fn quadratic(&self) -> Result<Quadratic> {
        Quadratic::new(
            self.vertices,
            self.edges.iter().flat_map(|&(i, j, w)| [(i, j, 0.5 * w), (i, i, -0.5 * w)]),
        )
    }
}

/// A heavy cut, and a proven limit on the weight of any.
///
/// ```
/// use karush_sdp::{Graph, Search, maxcut};
///
/// let mut pentagon = Graph::new(5)?;
/// (0..5).try_for_each(|i| pentagon.add_edge(i, (i + 1) % 5, 1.0))?;
/// let answer = maxcut(&pentagon, &Search::default())?;
/// assert!(answer.value == 4.0 && answer.bound < 4.53 && answer.optimal);
/// # Ok::<(), karush_core::Error>(())
/// ```
pub fn maxcut(graph: &Graph, search: &Search) -> Result<Answer> {
    let deadline = search.start()?;
    let (quadratic, weights) = (graph.quadratic()?, graph.edges.iter().map(|edge| edge.2));
    let (mut relaxation, lowest) = relax(&quadratic, search, deadline)?;
    relaxation.value = 0.0 - relaxation.value;
    // The goal is summed as a cut is, so that cutting every positive edge reaches it.
    let gains = weights.clone().map(|weight| weight.max(0.0));
    let goal = -rounded_up(lowest.max(-gains.clone().sum::<f64>()), grain(weights));
    let bound = sum_upward(gains).min(0.0 - lowest);

    let annealer = Annealer::new(graph, &quadratic, &relaxation, goal);
    let size = quadratic.entries() + quadratic.len();
    let cuts = run_chains(search, deadline, size, |schedule, random| annealer.chain(schedule, random))?;
    let (assignment, value) = annealer.best_of(cuts, search.sweeps != Some(0) && deadline.left() > 0.0);
    Ok(Answer { assignment, value, bound, optimal: value >= goal, violated: 0, relaxation })
}
