//! Dual active-set pivots for eight instances at once, on a swept Gram matrix.
//!
//! Sweeping the Gram matrix `K` on the held constraints leaves, in `value`, the multiplier of each held
//! constraint and the violation of each other. Raising a free constraint's multiplier by one lowers them
//! all by its column. A sweep has no branches, so every lane can pivot on a different constraint.

use super::cholesky;
use crate::lanes::{Lanes, Mask, across_lanes_only};

/// A constraint is dependent if less than this share of its squared normal is left.
const DEPENDENT: f64 = 1e-9;
/// The index of no constraint.
const NONE: Lanes = Lanes::all(-1.0);

/// One constraint of each instance.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub value: Lanes,
    pub held: Mask,
    /// Its multiplier may have either sign.
    pub equality: Mask,
    /// It is to be held before any other pivot.
    pub pending: Mask,
    /// `1 / sqrt(K_jj)`.
    pub weight: Lanes,
}

#[derive(Clone, Debug, Default)]
pub struct Tableau {
    pub rows: Vec<Row>,
    /// The lower triangle of `K`, row by row, and a spare row.
    pub gram: Vec<Lanes>,
    /// Whether each constraint is the one picked, and its entry in that one's column.
    picked: Vec<Mask>,
    column: Vec<Lanes>,
}

/// The picked constraint's diagonal entry, value and weight. Zeros where none is picked.
struct Pick {
    diagonal: Lanes,
    value: Lanes,
    weight: Lanes,
}

impl Pick {
    #[inline(always)]
    fn is_independent(&self) -> Mask {
        (self.diagonal * self.weight * self.weight).exceeds(Lanes::all(DEPENDENT))
    }
}

impl Tableau {
    pub fn new(len: usize) -> Self {
        let (picked, column) = (vec![Mask::default(); len], vec![Lanes::ZERO; len]);
        Self { rows: vec![Row::default(); len], gram: cholesky::zeros(len + 1, len), picked, column }
    }

    /// Holds the pending constraints that are independent by a Cholesky factorization, which ends all pivots.
    /// Returns the steps taken: none.
    #[inline(always)]
    pub fn hold_at_once(&mut self) -> Lanes {
        let (len, Self { rows, gram, column, .. }) = (self.rows.len(), self);
        for (to, row) in gram[len * len..].iter_mut().zip(&*rows) {
            *to = row.value.only(row.pending);
        }
        cholesky::factor(
            gram,
            len,
            #[inline(always)]
            |j, pivot, entry| {
                rows[j].held = rows[j].pending & pivot.exceeds(Lanes::all(DEPENDENT) * entry);
                rows[j].held
            },
        );
        column.copy_from_slice(&gram[len * len..][..len]);
        cholesky::substitute_back(gram, column);
        for (row, &multiplier) in rows.iter_mut().zip(&*column) {
            row.value = multiplier;
        }
        Lanes::ZERO
    }

    /// Pivots until no lane has a weighted violation above its `noise`, or for `most` steps.
    /// Returns the steps that each lane took. A lane that cannot go on is left for the caller to reject.
    #[inline(always)]
    pub fn run(&mut self, noise: Lanes, most: usize) -> Lanes {
        self.hold_pending();
        let (mut steps, mut entering) = (Lanes::ZERO, NONE);
        for _ in 0..most {
            let candidate = entering.exceeds(NONE).select(entering, self.most_wrong(noise));
            if !candidate.exceeds(NONE).any() {
                break;
            }
            let mut pick = self.pick(candidate);
            let blocker = self.first_to_block(&pick);
            let blocked = blocker.exceeds(NONE);
            if blocked.any() {
                pick = self.pick(blocked.select(blocker, candidate));
            }
            entering = blocked.select(candidate, NONE);
            let moving = pick.is_independent() | Lanes::ZERO.exceeds(pick.diagonal);
            if !moving.any() {
                break;
            }
            steps = steps + Lanes::ONE.only(moving);
            self.sweep(&pick, moving);
        }
        steps
    }

    #[inline(always)]
    fn hold_pending(&mut self) {
        loop {
            let mut next = NONE;
            for (j, row) in self.rows.iter_mut().enumerate() {
                across_lanes_only();
                let first = row.pending & !next.exceeds(NONE);
                (next, row.pending) = (first.select(Lanes::all(j as f64), next), row.pending & !first);
            }
            if !next.exceeds(NONE).any() {
                return;
            }
            let pick = self.pick(next);
            self.sweep(&pick, pick.is_independent());
        }
    }

    /// A held inequality with a negative multiplier, which a warm start may leave; else the most violated.
    #[inline(always)]
    fn most_wrong(&self, noise: Lanes) -> Lanes {
        let (mut worst, mut index) = (noise, NONE);
        for (j, row) in self.rows.iter().enumerate() {
            across_lanes_only();
            let negative = !row.equality & (-noise * row.weight).exceeds(row.value);
            let score = row.held.select(Lanes::all(f64::INFINITY).only(negative), row.value * row.weight);
            (index, worst) =
                (score.exceeds(worst).select(Lanes::all(j as f64), index), worst.at_least(score));
        }
        index
    }

    /// The held inequality whose multiplier reaches zero before the picked free constraint is met.
    #[inline(always)]
    fn first_to_block(&self, pick: &Pick) -> Lanes {
        let entering = pick.value.exceeds(Lanes::ZERO);
        let mut length = pick.is_independent().select(pick.value / pick.diagonal, Lanes::all(f64::INFINITY));
        let mut index = NONE;
        for (j, (row, &column)) in self.rows.iter().zip(&self.column).enumerate() {
            across_lanes_only();
            let falling = (column * pick.weight).exceeds(Lanes::all(DEPENDENT) * row.weight);
            let reach = row.value / column;
            let blocks = entering & row.held & !row.equality & falling & length.exceeds(reach);
            (index, length) = (blocks.select(Lanes::all(j as f64), index), blocks.select(reach, length));
        }
        index
    }

    /// Reads each lane's column `index`.
    #[inline(always)]
    fn pick(&mut self, index: Lanes) -> Pick {
        let (len, picked, column) = (self.rows.len(), &mut self.picked[..], &mut self.column[..]);
        let mut pick = Pick { diagonal: Lanes::ZERO, value: Lanes::ZERO, weight: Lanes::ZERO };
        for (i, row) in self.rows.iter().enumerate() {
            let (own, diagonal) = (index.equals(Lanes::all(i as f64)), self.gram[i * len + i]);
            let mut found = diagonal.only(own);
            for ((&entry, above), other) in self.gram[i * len..][..i].iter().zip(&mut *column).zip(&*picked) {
                across_lanes_only();
                (found, *above) = (other.select(entry, found), own.select(entry, *above));
            }
            (picked[i], column[i]) = (own, found);
            pick.diagonal = own.select(diagonal, pick.diagonal);
            pick.value = own.select(row.value, pick.value);
            pick.weight = own.select(row.weight, pick.weight);
        }
        pick
    }

    /// Holds or frees the picked constraint `p` in the `moving` lanes. With `d = K_pp`, which is negative
    /// if `p` is held, and its column `c` changed to `c_p = -sign(d)`: clear row and column `p`, then
    /// `K -= c c' / d`.
    #[inline(always)]
    fn sweep(&mut self, pick: &Pick, moving: Mask) {
        let inverse = (Lanes::ONE / pick.diagonal).only(moving);
        let (own, value) =
            (pick.diagonal.exceeds(Lanes::ZERO).select(-Lanes::ONE, Lanes::ONE), pick.value.only(moving));
        let (len, picked, column) = (self.rows.len(), &mut self.picked[..], &mut self.column[..]);
        for (i, row) in self.rows.iter_mut().enumerate() {
            let cleared = picked[i] & moving;
            (picked[i], column[i]) = (cleared, cleared.select(own, column[i]));
            let scaled = column[i] * inverse;
            row.value = row.value.only(!cleared) - scaled * value;
            row.held = (row.held & !cleared) | (cleared & !row.held);
            for ((entry, &inner), &other) in
                self.gram[i * len..][..i + 1].iter_mut().zip(&*column).zip(&*picked)
            {
                across_lanes_only();
                *entry = entry.only(!(cleared | other)) - scaled * inner;
            }
        }
    }
}
