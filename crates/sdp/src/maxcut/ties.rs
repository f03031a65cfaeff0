//! Vertices that heavy edges tie together.
//!
//! Take a spanning tree of a set of vertices, and the sides that suit all of its edges. Any other sides lose at
//! least the tree's weakest edge, and gain less than the *strain*: the weight of the edges that leave the set,
//! and twice that of those inside which the tree goes against. So if the weakest outweighs the strain, every
//! maximum cut suits the tree, and the set can be contracted to one vertex.

use karush_core::{Result, interrupt};

use crate::relaxation::Quadratic;

/// Each level takes in edges down to this many times lighter than the heaviest that was left out.
const LEVEL_RATIO: f64 = 4.0;

/// Vertices that are connected by the edges of some level and those above it.
pub struct Tie {
    /// Each with its side, where all of those edges are as they would be.
    pub members: Vec<(usize, bool)>,
    /// The lightest edge of a spanning tree, and the strain on that tree.
    pub weakest: f64,
    pub strain: f64,
    /// The size of the same sum with random signs.
    pub random_strain: f64,
}

/// The ties that `wanted` picks, from heavy to light. A later one contains the earlier ones that it meets.
pub fn find(quadratic: &Quadratic, wanted: impl Fn(&Tie) -> bool) -> Result<Vec<Tie>> {
    let weights = |i: usize| quadratic.row(i).map(|(_, weight)| weight.abs());
    let mut open = Vec::from_iter((0..quadratic.len()).filter(|&i| weights(i).next().is_some()));
    let (mut marks, mut ties, mut level) = (vec![Mark::Unseen; quadratic.len()], Vec::new(), f64::INFINITY);
    while let Some(heaviest) = open.iter().flat_map(|&i| weights(i)).filter(|&w| w < level).reduce(f64::max) {
        interrupt::check()?;
        level = heaviest / LEVEL_RATIO;
        for &first in &open {
            if marks[first] == Mark::Unseen {
                let tie = grow(quadratic, first, level, &mut marks);
                ties.extend(
                    tie.filter(|tie| tie.members.len() > 1 && tie.weakest <= heaviest && wanted(tie)),
                );
            }
        }
        open.retain(|&i| marks[i] != Mark::Torn);
        open.iter().for_each(|&i| marks[i] = Mark::Unseen);
    }
    Ok(ties)
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    /// In the set that is growing, on this side.
    Member(bool),
    /// In another set of this level.
    Seen,
    /// In a set whose own heavy edges conflict, as those of any set around it will.
    Torn,
}

/// The set around `first` that edges of at least `level` connect, unless they conflict.
fn grow(quadratic: &Quadratic, first: usize, level: f64, marks: &mut [Mark]) -> Option<Tie> {
    let (mut members, mut weakest, mut visited) = (vec![(first, false)], f64::INFINITY, 0);
    marks[first] = Mark::Member(false);
    while let Some(&(i, side)) = members.get(visited) {
        visited += 1;
        for (j, weight) in quadratic.row(i).filter(|(_, weight)| weight.abs() >= level) {
            let suiting = side != (weight > 0.0);
            if marks[j] == Mark::Unseen {
                (marks[j], weakest) = (Mark::Member(suiting), weakest.min(weight.abs()));
                members.push((j, suiting));
            } else if marks[j] != Mark::Member(suiting) {
                members.iter().for_each(|&(i, _)| marks[i] = Mark::Torn);
                return None;
            }
        }
    }
    let edges = members.iter().flat_map(|&(i, side)| quadratic.row(i).map(move |(j, w)| (side, j, w)));
    let strained = edges.filter(|&(side, j, weight)| marks[j] != Mark::Member(side != (weight > 0.0)));
    let (strain, squares) =
        strained.fold((0.0, 0.0), |(sum, squares), (.., w)| (sum + w.abs(), squares + w * w));
    members.iter().for_each(|&(i, _)| marks[i] = Mark::Seen);
    Some(Tie { members, weakest, strain, random_strain: f64::sqrt(squares) })
}
