//! The SATNet layer (Wang, Donti, Wilder and Kolter, 2019): a MAXSAT relaxation whose clauses are learned.
//!
//! Row 0 of `S` belongs to the direction of truth `v_0`, which is the first axis. The next `n` rows belong
//! to the variables, and any others to auxiliary variables. With `C = S S'`, an instance solves
//!
//! ```text
//! minimize  1/2 sum_ij C_ij v_i.v_j - sum_i evidence_i v_i.v_0   over the unit vectors that are not given.
//! ```
//!
//! A vector at the angle `pi z` from `-v_0` stands for the probability `z`.

mod angle;
mod block;
mod decode;
mod derivative;
mod kernels;
mod products;
mod solve;
#[cfg(test)]
mod tests;

use faer::MatRef;
use karush_core::batch::{Tuple, entries};
use karush_core::{Result, require};
use ndarray::{Array1, Array2, Array3, ArrayView2, ArrayView3};

use self::block::Clauses;
use crate::Real;
use crate::mixing::check_rank;

/// A batch of instances of the layer. Each has a row in `z`, `is_input` and `evidence`.
#[derive(Clone, Debug)]
#[allow(non_snake_case, reason = "the matrix has its name in the paper")]
pub struct SatNet<'a, T> {
    /// The clauses, `(1 + n + aux, m)`.
    pub S: ArrayView2<'a, T>,
    /// The probability that each variable is true, `(batch, n)`. Only those of inputs are used.
    pub z: ArrayView2<'a, T>,
    /// Which variables are given, `(batch, n)`.
    pub is_input: ArrayView2<'a, bool>,
    /// A pull towards true, or if negative towards false, on the other variables, `(batch, n)`.
    pub evidence: Option<ArrayView2<'a, T>>,
    /// How to solve.
    pub options: Options,
}

/// How the layer solves an instance, and the linear system of its derivative.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The length of the vectors.
    pub rank: usize,
    /// The most sweeps of either pass.
    pub max_iter: u32,
    /// A pass has converged when a sweep gains at most this fraction of what the first one gained.
    pub eps: f64,
    /// The weight of a proximal term that steadies the sweeps of the derivative. It does not move their limit.
    pub prox_lam: f64,
    /// Fixes the starting vectors and the directions of fractional inputs.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { rank: 8, max_iter: 40, eps: 1e-4, prox_lam: 1e-2, seed: 0 }
    }
}

/// How a pass ended for each instance. Stopping at `max_iter` is usual in training, and is no error.
#[derive(Clone, Debug)]
pub struct Convergence {
    /// The sweeps behind the result. A derivative that diverges keeps those up to its least residual.
    pub iterations: Array1<u32>,
    /// The gain of the last sweep over that of the first. At most `eps` if the pass converged.
    pub residual: Array1<f64>,
}

/// The solutions of a batch.
#[derive(Clone, Debug)]
pub struct Solution<T> {
    /// The probability that each variable is true, `(batch, n)`. Inputs keep theirs.
    pub z: Array2<T>,
    /// The unit vectors, as columns, `(batch, rank, 1 + n + aux)`.
    pub vectors: Array3<T>,
    /// The multiplier of each constraint `|v_i| = 1`, `(batch, 1 + n + aux)`. Zero for given vectors.
    pub multipliers: Array2<T>,
    /// How the sweeps ended.
    pub convergence: Convergence,
}

/// What derivatives need of a [`Solution`].
#[derive(Clone, Copy, Debug)]
pub struct Point<'a, T> {
    /// [`Solution::vectors`].
    pub vectors: ArrayView3<'a, T>,
    /// [`Solution::multipliers`].
    pub multipliers: ArrayView2<'a, T>,
}

impl<T> Solution<T> {
    /// The point at which to differentiate.
    pub fn point(&self) -> Point<'_, T> {
        Point { vectors: self.vectors.view(), multipliers: self.multipliers.view() }
    }
}

/// One `T` for each input that has a derivative.
#[derive(Clone, Copy, Debug, Default)]
#[allow(non_snake_case, reason = "the matrix has its name in the paper")]
pub struct Inputs<T> {
    /// For the clauses.
    pub S: T,
    /// For the probabilities.
    pub z: T,
    /// For the evidence.
    pub evidence: T,
}

impl<T: Real> SatNet<'_, T> {
    /// The shape of [`Solution::vectors`].
    fn shape(&self) -> [usize; 3] {
        [self.z.nrows(), self.options.rank, self.S.nrows()]
    }

    /// Whether `row` of `S` belongs to a vector that the instance solves for.
    fn is_free(&self, instance: usize, row: usize) -> bool {
        row > 0 && !self.is_input.get((instance, row - 1)).is_some_and(|&given| given)
    }

    /// The coupling among the rows that any instance solves for. `factor` is `S`.
    fn clauses<'f>(&self, factor: MatRef<'f, T>) -> Result<Clauses<'f, T>> {
        let is_open = |&row: &usize| (0..self.z.nrows()).any(|instance| self.is_free(instance, row));
        Clauses::new(factor, &Vec::from_iter((0..factor.nrows()).filter(is_open)))
    }

    /// Refuses wrong options and shapes.
    fn check_shapes(&self) -> Result<()> {
        let Options { rank, max_iter, eps, prox_lam, .. } = self.options;
        check_rank(rank)?;
        require!(max_iter > 0, "max_iter must be positive");
        for (name, value) in [("eps", eps), ("prox_lam", prox_lam)] {
            require!(
                value.is_finite() && value >= 0.0,
                "{name} must be finite and not negative, not {value}"
            );
        }
        let (rows, n) = (self.S.nrows(), self.z.ncols());
        require!(rows > n, "S has {rows} rows, but needs one more than the {n} variables of z");
        same_shape("is_input", self.is_input.shape(), self.z.shape())?;
        self.evidence.map_or(Ok(()), |evidence| same_shape("evidence", evidence.shape(), self.z.shape()))?;
        entries("S", self.S.shape())?;
        entries("the array of vectors", &[self.z.nrows(), rank, rows.max(self.S.ncols())]).map(drop)
    }

    /// Refuses numbers that have no meaning, or whose products would vanish in this precision.
    fn check_values(&self) -> Result<()> {
        each("z", self.z, "a probability from 0 to 1", |z| (0.0..=1.0).contains(&z.wide()))?;
        each("S", self.S, "finite", T::is_finite)?;
        self.evidence.map_or(Ok(()), |evidence| each("evidence", evidence, "finite", T::is_finite))?;
        // A field is quadratic in S, and the method squares it.
        let least = T::min_positive_value().sqrt().sqrt() * T::of(30.0);
        require!(
            self.S.iter().any(|entry| entry.abs() >= least) || self.S.iter().all(|entry| entry.is_zero()),
            "every entry of S is below {least:.0e}, too small for its precision; scale S up"
        );
        Ok(())
    }
}

fn same_shape(name: &str, shape: &[usize], expected: &[usize]) -> Result<()> {
    require!(shape == expected, "{name} must have shape {}, not {}", Tuple(expected), Tuple(shape));
    Ok(())
}

/// Names the first entry of `array` that is not `valid`.
fn each<T: Real>(name: &str, array: ArrayView2<'_, T>, what: &str, valid: impl Fn(T) -> bool) -> Result<()> {
    require!(array.fold(true, |all, &entry| all & valid(entry)), "{}", {
        let ((i, j), entry) = array.indexed_iter().find(|(_, entry)| !valid(**entry)).expect("one is not");
        format!("{name}[{i}, {j}] is {entry}, but must be {what}")
    });
    Ok(())
}
