//! Small problems, eight at a time: one instance in each SIMD lane.
//!
//! With few variables there is little to vectorize within an instance, and loops cost more than
//! arithmetic. This is a shortcut for the plain case: a definite `Q` and a strictly complementary answer
//! that is exact at the first try. It accepts nothing else, and the general methods take every other lane.

mod cholesky;
mod tableau;

use karush_core::dense::vectorized;

use crate::canonical::{BLURRED, Settings, TOUCHING};
use crate::lanes::{Lanes, Mask, across_lanes_only, dot};
use tableau::Tableau;

/// A pivot below this share of its diagonal entry makes `Q` too near singular.
const DEFINITE: f64 = 1e-10;
/// A violation below this share of the unconstrained step is rounding.
const ROUNDING: f64 = 1e-14;
/// So is a minimizer below this share.
const COLLAPSED: f64 = 1e-12;

/// A rough time for a group, if this size is faster in lockstep. Every group factors its matrices, so the other
/// method overtakes it sooner if they are `shared`.
pub fn nanoseconds(variables: usize, rows: usize, shared: bool) -> Option<usize> {
    let most = if shared { 16 } else { 32 };
    (variables <= most && 2 * rows <= 3 * most).then(|| 300 + (variables + rows).pow(3) / 4)
}

/// Eight problems: minimize `1/2 x'Qx + q'x` subject to `Cx <= limits`, with equality in some rows.
#[derive(Clone, Debug, Default)]
pub struct Group {
    /// `Q`, row by row. Only its symmetric part counts.
    pub cost: Vec<Lanes>,
    pub q: Vec<Lanes>,
    /// `C`, row by row.
    pub rows: Vec<Lanes>,
    pub limits: Vec<Lanes>,
    /// The rows that are equalities.
    pub equality: Vec<Mask>,
    /// The rows to hold from the start.
    pub warm: Vec<Mask>,
    /// `(row, variable)` for each row that has one entry. A variable lands exactly on such a bound.
    pub bounds: Vec<(usize, usize)>,

    pub x: Vec<Lanes>,
    pub y: Vec<Lanes>,
    pub objective: Lanes,
    pub residual: Lanes,
    pub iterations: Lanes,
    /// The lanes whose answer is certified.
    pub solved: Mask,

    /// `L` with `Q = LL'` and its diagonal inverted, then the normal `L^-1 c_j` of each row, and last `L^-1 q`.
    factor: Vec<Lanes>,
    tableau: Tableau,
}

impl Group {
    /// Zeros for problems of this size.
    pub fn new(variables: usize, rows: usize) -> Self {
        let (zeros, clear) = (|len| vec![Lanes::ZERO; len], vec![Mask::default(); rows]);
        Self {
            cost: zeros(variables * variables),
            q: zeros(variables),
            rows: zeros(rows * variables),
            limits: zeros(rows),
            equality: clear.clone(),
            warm: clear,
            x: zeros(variables),
            y: zeros(rows),
            factor: cholesky::zeros(variables + rows + cholesky::BAND, variables),
            tableau: Tableau::new(rows),
            ..Self::default()
        }
    }

    /// Solves the lanes that it can.
    pub fn solve(&mut self, settings: &Settings) {
        let most =
            (2 * self.limits.len() + 2).min(settings.max_iter.map_or(usize::MAX, |most| most as usize));
        self.solve_by(
            settings,
            #[inline(always)]
            |tableau, distance| tableau.run(Lanes::all(ROUNDING) * distance, most),
        );
    }

    /// The same with only the rows that are equalities.
    pub fn solve_equalities(&mut self, settings: &Settings) {
        for (limit, equality) in self.limits.iter_mut().zip(&self.equality) {
            *limit = equality.select(*limit, Lanes::all(f64::INFINITY));
        }
        self.solve_by(
            settings,
            #[inline(always)]
            |tableau, _| tableau.hold_at_once(),
        );
    }

    /// `find_multipliers` is given the length of the unconstrained step, and returns the steps that it took.
    fn solve_by(&mut self, settings: &Settings, find_multipliers: impl FnOnce(&mut Tableau, Lanes) -> Lanes) {
        vectorized(
            #[inline(always)]
            || {
                let definite = self.factorize();
                let distance = self.measure();
                self.iterations = find_multipliers(&mut self.tableau, distance);
                self.recover(distance);
                self.solved = definite & self.certify() & !self.residual.exceeds(Lanes::all(settings.goal()));
            },
        );
    }

    /// Symmetrizes `Q`, and finds its Cholesky factor and the normals.
    #[inline(always)]
    fn factorize(&mut self) -> Mask {
        let (n, mut definite) = (self.q.len(), Mask::ALL);
        for i in 0..n {
            for j in 0..=i {
                across_lanes_only();
                let entry = Lanes::all(0.5) * (self.cost[i * n + j] + self.cost[j * n + i]);
                (self.cost[i * n + j], self.cost[j * n + i], self.factor[i * n + j]) = (entry, entry, entry);
            }
        }
        let (normals, gradient) = self.factor[n * n..].split_at_mut(self.rows.len());
        normals.copy_from_slice(&self.rows);
        gradient[..n].copy_from_slice(&self.q);
        cholesky::factor(
            &mut self.factor[..(n + self.limits.len() + 1).next_multiple_of(cholesky::BAND) * n],
            n,
            #[inline(always)]
            |_, pivot, entry| {
                definite = definite & pivot.exceeds(Lanes::all(DEFINITE) * entry.abs());
                Mask::ALL
            },
        );
        definite
    }

    /// Fills the tableau at the unconstrained minimizer, and returns the length of the step to it.
    #[inline(always)]
    fn measure(&mut self) -> Lanes {
        let (n, m) = (self.q.len(), self.limits.len());
        let (normals, gram) = (&self.factor[n * n..], &mut self.tableau.gram);
        cholesky::gram(normals, n, gram, m);
        for (j, row) in self.tableau.rows.iter_mut().enumerate() {
            across_lanes_only();
            row.value = -gram[m * m + j] - self.limits[j];
            row.weight = Lanes::ONE / gram[j * m + j].sqrt();
            (row.held, row.equality) = (Mask::default(), self.equality[j]);
            row.pending =
                (self.equality[j] | self.warm[j]) & Lanes::all(f64::INFINITY).exceeds(self.limits[j]);
        }
        dot(&normals[m * n..][..n], &normals[m * n..]).sqrt()
    }

    /// `x = -L^-T (L^-1 q + sum_j y_j normal_j)`, or zero if that sum is only the rounding of `distance`.
    /// A derivative at a vertex is zero, and no relative test could pass the noise.
    #[inline(always)]
    fn recover(&mut self, distance: Lanes) {
        let (n, m) = (self.q.len(), self.limits.len());
        self.x.copy_from_slice(&self.factor[(n + m) * n..][..n]);
        for (j, (y, row)) in self.y.iter_mut().zip(&self.tableau.rows).enumerate() {
            let multiplier = row.value.only(row.held);
            *y = multiplier;
            for (x, &entry) in self.x.iter_mut().zip(&self.factor[(n + j) * n..]) {
                across_lanes_only();
                *x = *x + multiplier * entry;
            }
        }
        let collapsed = (Lanes::all(COLLAPSED) * distance).exceeds(dot(&self.x, &self.x).sqrt());
        for x in &mut self.x {
            across_lanes_only();
            *x = (-*x).only(!collapsed);
        }
        cholesky::substitute_back(&self.factor, &mut self.x);
        for &(j, i) in &self.bounds {
            self.x[i] = self.tableau.rows[j].held.select(self.limits[j] / self.rows[j * n + i], self.x[i]);
        }
    }

    /// Sets the objective, and the residual of stationarity and of the held rows, each relative to the sum
    /// of its absolute terms. Returns the lanes where all is finite, `x'Qx` is more than rounding, and every
    /// inequality is clearly either slack or priced, so that no other error is left.
    #[inline(always)]
    fn certify(&mut self) -> Mask {
        let (n, tiny) = (self.q.len(), Lanes::all(f64::MIN_POSITIVE));
        let (mut clear, mut residual, mut objective, mut total) =
            (Mask::ALL, Lanes::ZERO, Lanes::ZERO, Lanes::ZERO);
        for (j, row) in self.tableau.rows.iter().enumerate() {
            let (value, size) = dot_with_size(&self.rows[j * n..], &self.x);
            let slack = self.limits[j] - value;
            let priced = row.held & (row.equality | self.y[j].exceeds(Lanes::ZERO));
            clear =
                clear & (priced | (!row.held & !row.equality & slack.exceeds(Lanes::all(TOUCHING) * size)));
            residual = residual.at_least((slack.abs() / (size + tiny)).only(row.held));
            total = total + size;
        }
        let mut blur = Lanes::ZERO;
        for i in 0..n {
            let (curved, size) = dot_with_size(&self.cost[i * n..], &self.x);
            blur = blur + Lanes::all(BLURRED) * self.x[i].abs() * size - self.x[i] * curved;
            let (mut gradient, mut size) = (curved + self.q[i], size + self.q[i].abs());
            for (j, &y) in self.y.iter().enumerate() {
                let term = y * self.rows[j * n + i];
                (gradient, size) = (gradient + term, size + term.abs());
            }
            residual = residual.at_least(gradient.abs() / (size + tiny));
            objective = objective + self.x[i] * (Lanes::all(0.5) * curved + self.q[i]);
            total = total + size;
        }
        (self.residual, self.objective) = (residual, objective);
        clear & !blur.exceeds(Lanes::ZERO) & Lanes::all(f64::INFINITY).exceeds(total + objective.abs())
    }
}

#[inline(always)]
fn dot_with_size(left: &[Lanes], right: &[Lanes]) -> (Lanes, Lanes) {
    let (mut sum, mut size) = (Lanes::ZERO, Lanes::ZERO);
    for (&left, &right) in left.iter().zip(right) {
        (sum, size) = (sum + left * right, size + (left * right).abs());
    }
    (sum, size)
}
