//! The graph of a quadratic function, seen breadth first.

use super::Quadratic;

const UNSEEN: u32 = u32::MAX;

/// Connected parts of the variables.
pub struct Parts {
    /// The part of each variable.
    pub labels: Vec<u32>,
    count: usize,
    /// The most variables at one distance from the first of their part.
    widest: usize,
}

impl Parts {
    /// Grows one part after another, to at most `size` variables.
    pub fn new(quadratic: &Quadratic, size: usize) -> Self {
        let mut parts = Self { labels: vec![UNSEEN; quadratic.len()], count: 0, widest: 0 };
        let mut members = Vec::new();
        for first in 0..quadratic.len() {
            if parts.labels[first] != UNSEEN {
                continue;
            }
            members.splice(.., [first]);
            parts.labels[first] = parts.count as u32;
            let mut level = 0..1;
            while !level.is_empty() {
                parts.widest = parts.widest.max(level.len());
                for place in level.clone() {
                    for to in quadratic.links(members[place]).iter().map(|link| link.to as usize) {
                        if parts.labels[to] == UNSEEN && members.len() < size {
                            parts.labels[to] = parts.count as u32;
                            members.push(to);
                        }
                    }
                }
                level = level.end..members.len();
            }
            parts.count += 1;
        }
        parts
    }

    /// The independent cycles inside the parts. Without any, every term can be at its least at once.
    pub fn cycles(&self, quadratic: &Quadratic) -> usize {
        let inside = |i: usize| {
            quadratic.links(i).iter().filter(|link| self.labels[link.to as usize] == self.labels[i]).count()
        };
        (0..quadratic.len()).map(inside).sum::<usize>() / 2 + self.count - quadratic.len()
    }
}

/// About how many variables it takes to split the graph. Ordering it takes time like the square of that.
pub fn separator(quadratic: &Quadratic) -> usize {
    let components = Parts::new(quadratic, usize::MAX);
    components.widest.min(components.cycles(quadratic))
}
