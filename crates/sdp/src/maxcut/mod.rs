//! MaxCut: split the vertices in two so that the edges between the sides weigh the most.

mod anneal;
mod contraction;
mod crossing;
mod group;
mod ties;

use karush_core::{Result, require};

use self::anneal::Annealer;
use self::contraction::Contraction;
use crate::exhaustive::{Exhaustive, Term};
use crate::relaxation::{Quadratic, relax};
use crate::schedule::run_chains;
use crate::search::{Answer, Deadline, MAX_TERMS, MAX_VARIABLES, MAX_WEIGHT, Search};
use crate::weights::{grain, rounded_up, sum_upward};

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

    /// No cut is heavier than all the positive edges.
    fn bound(&self) -> f64 {
        sum_upward(self.edges.iter().map(|edge| edge.2.max(0.0)))
    }

    /// What a cut falls short of that by: each positive edge that is not cut, and each negative one that is.
    fn terms(&self) -> impl Iterator<Item = Term> {
        self.edges.iter().flat_map(|&(i, j, weight)| {
            let ends = move |side| [(i as usize, side), (j as usize, side == (weight > 0.0))];
            [false, true].map(|side| Term::new(ends(side), weight.abs()))
        })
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
    let (deadline, quadratic) = (search.start()?, graph.quadratic()?);
    let Some(smaller) = Contraction::new(graph, &quadratic)? else {
        return solve(graph, &quadratic, search, deadline);
    };
    drop(quadratic);
    Ok(smaller.expand(graph, solve(&smaller.graph, &smaller.graph.quadratic()?, search, deadline)?))
}

fn solve(graph: &Graph, quadratic: &Quadratic, search: &Search, deadline: Deadline) -> Result<Answer> {
    let (mut relaxation, lowest) = relax(quadratic, search, deadline)?;
    relaxation.value = 0.0 - relaxation.value;
    // The goal is summed as a cut is, so that cutting every positive edge reaches it.
    let weights = graph.edges.iter().map(|edge| edge.2);
    let gains: f64 = weights.clone().map(|weight| weight.max(0.0)).sum();
    let (goal, bound) = (-rounded_up(lowest.max(-gains), grain(weights)), graph.bound().min(0.0 - lowest));

    let annealer = Annealer::new(graph, quadratic, &relaxation, goal)?;
    let (size, exhaustive) =
        (quadratic.entries() + quadratic.len(), Exhaustive::new(graph.vertices, graph.terms()));
    let (cuts, proven) =
        run_chains(search, deadline, size, exhaustive, |schedule, random| annealer.chain(schedule, random))?;
    let is_proven = proven.is_some();
    let assignment =
        proven.unwrap_or_else(|| annealer.best_of(cuts, search.sweeps != Some(0) && deadline.left() > 0.0));
    let value = graph.cut(&assignment);
    Ok(Answer { assignment, value, bound, optimal: is_proven || value >= goal, violated: 0, relaxation })
}
