//! Vertices that also move as one in annealing, since heavy edges keep each from moving alone.

use super::ties::Tie;
use crate::relaxation::{LANES, Link, Quadratic, Signs};

pub struct Group {
    pub members: Vec<usize>,
    /// The links that leave it, each after the member that it leaves.
    pub border: Vec<(usize, Link)>,
}

impl Group {
    pub fn new(quadratic: &Quadratic, tie: &Tie) -> Self {
        let mut members = Vec::from_iter(tie.members.iter().map(|&(i, _)| i));
        members.sort_unstable();
        let links = members.iter().flat_map(|&i| quadratic.links(i).iter().map(move |&link| (i, link)));
        let border = links.filter(|(_, link)| members.binary_search(&(link.to as usize)).is_err()).collect();
        Self { members, border }
    }

    /// Offers the whole group a move, which changes only the terms on its border.
    #[inline(always)]
    pub fn offer(&self, signs: &mut [Signs], temperature: f32, tolerance: &[f32; LANES]) {
        let mut loss = [0.0; LANES];
        for (i, link) in &self.border {
            let (own, other) = (signs[*i], signs[link.to as usize]);
            for lane in 0..LANES {
                loss[lane] -= 2.0 * link.weight * f32::from(own[lane] * other[lane]);
            }
        }
        let turn: Signs =
            std::array::from_fn(|lane| if loss[lane] <= temperature * tolerance[lane] { -1 } else { 1 });
        for &i in &self.members {
            signs[i] = std::array::from_fn(|lane| signs[i][lane] * turn[lane]);
        }
    }
}
