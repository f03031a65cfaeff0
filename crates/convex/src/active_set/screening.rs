//! Problems in which few rows matter, solved on those alone.
//!
//! Every pivot would update the value of every row. Instead the problem is solved exactly on a pool of the most
//! violated rows. Those without a multiplier then leave the pool, and the newly violated join it. The objective
//! rises at every round.

use std::sync::OnceLock;

use karush_core::dense::{Table, Vector, add_column_norms, combine, vectorized};
use karush_core::{Result, Status};

use super::metric::{Metric, Normals};
use super::root::Root;
use super::rounds::Rounds;
use crate::canonical::{Answer, Certifier, Contact, Instance, Matrix, Settings, Sizes, Vectors};

const MAX_ROUNDS: usize = 24;
/// A violation below this share of the limit is left for the certifier to judge.
const ROUNDING: f64 = 1e-14;

#[derive(Debug, Default)]
pub struct Screening {
    /// The inequality rows of the part.
    pool: Vec<usize>,
    /// Violated rows, with the squares of their distances.
    waiting: Vec<(f64, usize)>,
    /// Each row's squared length, and its value.
    squares: Vector,
    values: Vector,
    direction: Vector,
    part: Part,
    certifier: Certifier,
}

/// The problem on the pool, the bounds and the equalities.
#[derive(Debug, Default)]
struct Part {
    rows: Matrix,
    vectors: Vectors,
    warm: Vec<Contact>,
    normals: Normals,
    rounds: Rounds,
    answer: Answer,
}

impl Screening {
    /// Whether so few of the rows can be active that none should be measured in advance.
    pub fn always_suits(sizes: Sizes) -> bool {
        sizes.inequalities >= 128 + 8 * sizes.variables
    }

    /// Returns whether it solved the instance, whose cost is definite and has this `root`.
    pub fn solve(
        &mut self,
        instance: &Instance<'_>,
        root: &Root,
        settings: &Settings,
        warm: Option<&[Contact]>,
        answer: &mut Answer,
    ) -> Result<bool> {
        let Matrix::Dense(rows) = instance.rows else { return Ok(false) };
        if !self.begin(instance, rows, root, warm, answer) {
            return Ok(false);
        }
        self.squares.reset(instance.sizes.rows(), 0.0);
        add_column_norms(&mut self.squares, rows.rows());
        for _ in 0..MAX_ROUNDS {
            self.admit_farthest(self.pool.len().max(8 + 2 * instance.sizes.variables));
            if !self.solve_part(instance, rows, root, settings, answer)? {
                break;
            }
            self.list_violated(instance, rows, &answer.x);
            if self.waiting.is_empty() {
                return Ok(self.certifier.accept(instance, settings, answer));
            }
            self.pool.retain(|&row| answer.y[instance.sizes.first_row() + row] != 0.0);
        }
        Ok(false)
    }

    /// Starts from the warm rows, or else from those that the unconstrained minimizer violates.
    /// False if they are too large a share of all.
    fn begin(
        &mut self,
        instance: &Instance<'_>,
        rows: &Table,
        root: &Root,
        warm: Option<&[Contact]>,
        answer: &mut Answer,
    ) -> bool {
        let (sizes, always) = (instance.sizes, Self::always_suits(instance.sizes));
        if !always && (sizes.bounded || sizes.equalities > 0 || sizes.inequalities.min(sizes.variables) < 32)
        {
            return false;
        }
        answer.reset(sizes);
        self.pool.clear();
        self.waiting.clear();
        if let Some(contacts) = warm {
            self.pool.extend(
                (0..sizes.inequalities).filter(|row| contacts[sizes.first_row() + row] != Contact::Free),
            );
            // Any multiplier marks a row to be held from the start.
            self.pool.iter().for_each(|row| answer.y[sizes.first_row() + row] = 1.0);
        } else {
            self.direction.reset(root.dimension(), 0.0);
            root.project(&mut self.direction, &instance.vectors.q);
            self.direction.iter_mut().for_each(|entry| *entry = -*entry);
            root.lift(&mut answer.x, &self.direction);
            self.list_violated(instance, rows, &answer.x);
        }
        always || 8 * (self.pool.len() + self.waiting.len()) <= sizes.inequalities
    }

    /// Lists the rows outside the pool that `x` violates, each with its violation.
    fn list_violated(&mut self, instance: &Instance<'_>, rows: &Table, x: &[f64]) {
        let limits = &instance.vectors.upper[instance.sizes.first_row()..][..instance.sizes.inequalities];
        self.values.reset(instance.sizes.rows(), 0.0);
        combine(&mut self.values, rows.rows(), x);
        self.pool.iter().for_each(|&row| self.values[row] = f64::NEG_INFINITY);
        self.waiting.clear();
        vectorized(
            #[inline(always)]
            || {
                for (chunk, (values, limits)) in self.values.chunks(64).zip(limits.chunks(64)).enumerate() {
                    let violated =
                        values.iter().zip(limits).map(|(v, limit)| v - limit > ROUNDING * limit.abs());
                    let mut bits =
                        violated.enumerate().fold(0u64, |bits, (k, set)| bits | u64::from(set) << k);
                    while bits != 0 {
                        let k = bits.trailing_zeros() as usize;
                        self.waiting.push((values[k] - limits[k], 64 * chunk + k));
                        bits &= bits - 1;
                    }
                }
            },
        );
    }

    fn admit_farthest(&mut self, count: usize) {
        if self.waiting.len() > count {
            self.waiting.iter_mut().for_each(|(excess, row)| *excess *= *excess / self.squares[*row]);
        }
        self.pool.extend(super::take_largest(&mut self.waiting, count));
    }

    /// Solves on the pool, starting from the multipliers in `answer`. False if that fails.
    fn solve_part(
        &mut self,
        instance: &Instance<'_>,
        all_rows: &Table,
        root: &Root,
        settings: &Settings,
        answer: &mut Answer,
    ) -> Result<bool> {
        let (whole, first_row) = (instance.sizes, instance.sizes.first_row());
        let sizes = Sizes { inequalities: self.pool.len(), ..whole };
        let kept_rows = || self.pool.iter().copied().chain(whole.inequalities..whole.rows());
        let kept = || (0..first_row).chain(kept_rows().map(|row| first_row + row)).enumerate();
        let Part { rows, vectors, warm, normals, rounds, answer: found } = &mut self.part;
        let table = rows.make_dense();
        table.reset(sizes.variables, sizes.rows());
        for i in 0..sizes.variables {
            table.row_mut(i).iter_mut().zip(kept_rows()).for_each(|(to, row)| *to = all_rows.row(i)[row]);
        }
        vectors.reset(sizes);
        vectors.q.copy_from_slice(&instance.vectors.q);
        warm.clear();
        warm.resize(sizes.constraints(), Contact::Free);
        for (to, from) in kept() {
            let Vectors { lower, upper, penalty, .. } = instance.vectors;
            (vectors.lower[to], vectors.upper[to], vectors.penalty[to]) =
                (lower[from], upper[from], penalty[from]);
            if answer.y[from] != 0.0 && answer.y[from] < penalty[from] {
                warm[to] = if answer.y[from] > 0.0 { Contact::Upper } else { Contact::Lower };
            }
        }
        normals.build(sizes, root, rows)?;
        let part = Instance { sizes, rows, vectors, scaling: &OnceLock::new(), ..*instance };
        rounds.solve(
            &part,
            Metric { root, normals },
            &settings.after(answer.iterations),
            Some(warm),
            found,
        )?;
        answer.iterations += found.iterations;
        answer.x.copy_from_slice(&found.x);
        kept().for_each(|(to, from)| answer.y[from] = found.y[to]);
        Ok(found.status == Status::Solved)
    }
}
