//! Crossing two cuts.
//!
//! Two good cuts of a sparse graph agree, up to a swap of the sides, on large connected clusters. Each is
//! the better one along some of the borders between those, so moving whole clusters can beat both.

use crate::relaxation::Quadratic;

/// Moves each cluster to the other side if that makes the cut `sides` heavier.
pub fn cross(quadratic: &Quadratic, sides: &mut [bool], other: impl Fn(usize) -> bool) {
    let agrees = Vec::from_iter(sides.iter().enumerate().map(|(i, &side)| side == other(i)));
    let (mut seen, mut cluster) = (vec![false; sides.len()], Vec::new());
    for first in 0..sides.len() {
        if std::mem::replace(&mut seen[first], true) {
            continue;
        }
        cluster.splice(.., [first]);
        let (mut visited, mut gain) = (0, 0.0);
        while let Some(&i) = cluster.get(visited) {
            visited += 1;
            for (j, weight) in quadratic.row(i) {
                if agrees[j] != agrees[i] {
                    gain += if sides[i] == sides[j] { weight } else { -weight };
                } else if !std::mem::replace(&mut seen[j], true) {
                    cluster.push(j);
                }
            }
        }
        if gain > 0.0 {
            cluster.iter().for_each(|&i| sides[i] = !sides[i]);
        }
    }
}
