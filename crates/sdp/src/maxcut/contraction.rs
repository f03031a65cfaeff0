//! A smaller graph with the same maximum cut, in which each [tie](super::ties) that must hold is one vertex.
//!
//! The heavy edges are then gone, so they neither pin the search nor swamp the bound with their rounding.

use karush_core::Result;
use ndarray::Array2;

use super::{Graph, ties};
use crate::relaxation::{Quadratic, Relaxation};
use crate::search::Answer;
use crate::weights::sum_upward;

/// Building the smaller graph pays if the ties hold this share of all the weight.
const WORTHWHILE: f64 = 1e-3;

pub struct Contraction {
    pub graph: Graph,
    /// For each vertex of the whole, the one that stands for it and whether its side is the other.
    images: Vec<(u32, bool)>,
    /// At least what a cut of the whole weighs more than its image.
    offset: f64,
}

impl Contraction {
    /// None if next to nothing is tied. `quadratic` is that of `whole`.
    pub fn new(whole: &Graph, quadratic: &Quadratic) -> Result<Option<Self>> {
        let ties = ties::find(quadratic, |tie| tie.weakest > tie.strain + quadratic.error)?;
        let tied: f64 = ties.iter().map(|tie| tie.weakest * (tie.members.len() - 1) as f64).sum();
        if tied <= WORTHWHILE * whole.edges.iter().map(|edge| edge.2.abs()).sum::<f64>() {
            return Ok(None);
        }
        let mut leaders = Vec::from_iter((0..whole.vertices).map(|i| (i, false)));
        for tie in &ties {
            tie.members.iter().for_each(|&(i, side)| leaders[i] = (tie.members[0].0, side));
        }
        let kept = Vec::from_iter((0..whole.vertices).filter(|&i| leaders[i].0 == i));
        let image = |&(leader, side)| (kept.partition_point(|&i| i < leader) as u32, side);
        let images = Vec::from_iter(leaders.iter().map(image));

        // An edge with one end turned over is cut just when its image is not: w cut = w - w (image's cut).
        let edges = whole.edges.iter().map(|&(i, j, weight)| {
            let [(i, first), (j, second)] = [i, j].map(|end| images[end as usize]);
            if first == second { ((i, j, weight), 0.0) } else { ((i, j, -weight), weight) }
        });
        let offset = sum_upward(edges.clone().map(|(_, offset)| offset));
        let edges = edges.map(|(edge, _)| edge).filter(|(i, j, _)| i != j).collect();
        Ok(Some(Self { graph: Graph { vertices: kept.len(), edges }, images, offset }))
    }

    /// The answer for `whole`, given that for the smaller graph.
    pub fn expand(&self, whole: &Graph, answer: Answer) -> Answer {
        let sides = self.images.iter().map(|&(image, turned)| answer.assignment[image as usize] != turned);
        let (assignment, Relaxation { vectors, anchored, value }) =
            (Vec::from_iter(sides), answer.relaxation);
        let vectors = Array2::from_shape_fn((whole.vertices, vectors.ncols()), |(i, k)| {
            let (image, turned) = self.images[i];
            vectors[(image as usize, k)] * if turned { -1.0 } else { 1.0 }
        });
        Answer {
            value: whole.cut(&assignment),
            bound: sum_upward([self.offset, answer.bound].into_iter()).min(whole.bound()),
            relaxation: Relaxation { vectors, anchored, value: value + self.offset },
            assignment,
            ..answer
        }
    }
}
