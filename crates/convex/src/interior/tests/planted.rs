//! Random problems built around a known outcome, then put in awkward units.

use std::sync::OnceLock;

use faer::Mat;
use karush_core::Status;
use karush_core::dense::Table;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::canonical::{Answer, Contact, Instance, Matrix, Scaling, Settings, Sizes, Vectors};
use crate::interior::InteriorPoint;
use crate::kkt::Analysis;

pub const SETTINGS: Settings = Settings { tol: 1e-8, max_iter: None, smooth: 0.0 };

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn signed(&mut self) -> f64 {
        self.0.random_range(-1.0..1.0)
    }

    pub fn positive(&mut self) -> f64 {
        self.0.random_range(0.1..2.0)
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// Ten to a power of at most `digits` either way.
    pub fn magnitude(&mut self, digits: f64) -> f64 {
        10_f64.powf(digits * self.signed())
    }

    pub fn matrix(&mut self, rows: usize, columns: usize, density: f64) -> Mat<f64> {
        Mat::from_fn(rows, columns, |_, _| if self.chance(density) { self.signed() } else { 0.0 })
    }
}

/// A problem with a solution `(x, y)`, until it is changed to have none.
#[derive(Clone, Debug)]
pub struct Planted {
    pub sizes: Sizes,
    pub cost: Mat<f64>,
    pub rows: Mat<f64>,
    pub vectors: Vectors,
    pub x: Vec<f64>,
    pub sparse: bool,
}

/// Units for the cost, and for each variable and row as a vector over all constraints.
pub struct Units {
    pub cost: f64,
    pub values: Vec<f64>,
}

/// A problem's matrices as the solvers take them.
pub struct Stored<'a> {
    planted: &'a Planted,
    cost: Matrix,
    rows: Matrix,
    scaling: OnceLock<Scaling>,
}

impl Stored<'_> {
    pub fn instance(&self) -> Instance<'_> {
        let Self { planted, cost, rows, scaling } = self;
        Instance { sizes: planted.sizes, cost, rows, vectors: &planted.vectors, scaling }
    }
}

impl Planted {
    /// A problem of up to `most` variables with this outcome.
    pub fn new(random: &mut Random, most: usize, outcome: Status) -> Self {
        let mut planted = Self::matrices(random, most, outcome);
        let ray = (outcome == Status::Unbounded).then(|| planted.open_a_ray(random));
        planted.place_limits(random, ray.as_deref());
        if let Some(ray) = ray {
            let slope = (0..ray.len()).map(|j| planted.vectors.q[j] * ray[j]).sum::<f64>();
            planted.vectors.q[0] -= slope + random.pick(&[1.0, 1e-3]);
        }
        if outcome == Status::Infeasible {
            planted.contradict(random);
        }
        planted
    }

    /// `Q` of any rank and a condition up to 1e10, and rows of which some are zero, repeated or opposed.
    fn matrices(random: &mut Random, most: usize, outcome: Status) -> Self {
        let n = 1 + random.below(most);
        let inequalities = random.below(2 * n + 1) + usize::from(outcome == Status::Infeasible);
        let equalities = random.below(n) * random.below(2);
        let sizes = Sizes { variables: n, inequalities, equalities, bounded: random.chance(0.6) };
        let (density, digits) =
            (random.pick(&[1.0, 0.5, 3.0 / (n as f64 + 3.0)]), random.pick(&[0.0, 0.0, 2.0, 5.0]));
        let rank = random.pick(&[0, n / 2, n, 2 * n]);
        let mut root = random.matrix(rank, n, density);
        for (i, mut row) in root.row_iter_mut().enumerate() {
            row *= 10_f64.powf(-digits * i as f64 / rank as f64);
        }
        let (mut rows, dependent) = (random.matrix(sizes.rows(), n, density), random.pick(&[0.0, 0.2]));
        for i in 1..sizes.rows() {
            if random.chance(dependent) {
                let copy = random.pick(&[0.0, 1.0, -1.0]) * rows.row(random.below(i));
                rows.row_mut(i).copy_from(copy);
            }
        }
        let mut vectors = Vectors::default();
        vectors.reset(sizes);
        let x = (0..n).map(|_| if random.chance(0.2) { 0.0 } else { random.signed() }).collect();
        Self { sizes, cost: root.transpose() * &root, rows, vectors, x, sparse: random.chance(0.5) }
    }

    /// Takes a direction out of `Q`, and out of every row that it would cross.
    fn open_a_ray(&mut self, random: &mut Random) -> Vec<f64> {
        let n = self.sizes.variables;
        let mut ray = random.matrix(n, 1, 0.5);
        ray[(0, 0)] = 1.0;
        let flatten = Mat::from_fn(n, n, |i, j| f64::from(i == j) - if j == 0 { ray[(i, 0)] } else { 0.0 });
        let cost = flatten.transpose() * &self.cost * &flatten;
        self.cost = 0.5 * (&cost + cost.transpose());
        self.rows = &self.rows * flatten;
        (0..self.sizes.inequalities).filter(|_| random.chance(0.5)).for_each(|i| self.rows[(i, 0)] -= 1.0);
        ray.col(0).iter().copied().collect()
    }

    /// Gives each constraint a contact and a multiplier, some of them zero, and chooses `q` to balance them.
    fn place_limits(&mut self, random: &mut Random, ray: Option<&[f64]>) {
        let (sizes, values) = (self.sizes, self.values(&self.x));
        let (weak, soft, loose) =
            (random.pick(&[0.0, 0.3]), random.pick(&[0.0, 0.0, 0.3]), random.pick(&[1.0, 1.0, 1e9, 1e21]));
        let (touching, mut y) = (random.pick(&[0.2, 0.5, 0.8]), vec![0.0; values.len()]);
        let Vectors { lower, upper, penalty, .. } = &mut self.vectors;
        for j in sizes.present().filter(|j| sizes.limited().contains(j)) {
            let (touches, force) =
                (random.chance(touching), random.positive() * f64::from(!random.chance(weak)));
            let slack = random.positive() * random.pick(&[1.0, loose]);
            if ray.and_then(|ray| ray.get(j)).is_some_and(|step| *step != 0.0) {
                continue;
            } else if sizes.equality_rows().contains(&j) || (j < sizes.variables && random.chance(0.05)) {
                (lower[j], upper[j], y[j]) = (values[j], values[j], force * random.signed());
            } else if j < sizes.variables && random.chance(0.6) {
                (lower[j], y[j]) = if touches { (values[j], -force) } else { (values[j] - slack, 0.0) };
                upper[j] = values[j] + random.pick(&[slack, f64::INFINITY]);
            } else {
                (upper[j], y[j]) = if touches { (values[j], force) } else { (values[j] + slack, 0.0) };
                if j >= sizes.first_row() && random.chance(soft) {
                    penalty[j] = y[j] + random.positive() * random.pick(&[1.0, 1e6]);
                    if touches && force > 0.0 && random.chance(0.5) {
                        (upper[j], penalty[j]) = (values[j] - random.positive(), force);
                    }
                }
            }
        }
        let gradient = self.gradient(&self.x, &y);
        gradient.iter().enumerate().for_each(|(j, entry)| self.vectors.q[j] = -entry);
    }

    /// Makes the first row deny a positive combination of other constraints.
    fn contradict(&mut self, random: &mut Random) {
        let (first, Vectors { upper, penalty, .. }) = (self.sizes.first_row(), &mut self.vectors);
        self.rows.row_mut(0).fill(0.0);
        (upper[first], penalty[first]) = (-random.pick(&[1.0, 1e-4]), f64::INFINITY);
        for j in self.sizes.present().filter(|&j| j != first) {
            if upper[j] < 1e3 && penalty[j].is_infinite() && random.chance(0.4) {
                let weight = random.positive();
                upper[first] -= weight * upper[j];
                for k in 0..self.sizes.variables {
                    self.rows[(0, k)] -=
                        weight * if j < first { f64::from(j == k) } else { self.rows[(j - first, k)] };
                }
            }
        }
    }

    /// The same problem in random units.
    pub fn rescaled(&self, random: &mut Random) -> (Self, Units) {
        let (first, digits) = (self.sizes.first_row(), [random.pick(&[0.0, 3.0]), random.pick(&[0.0, 8.0])]);
        let common = random.magnitude(4.0);
        let values =
            (0..self.sizes.constraints()).map(|j| common * random.magnitude(digits[usize::from(j >= first)]));
        let units = Units { values: values.collect(), cost: random.magnitude(10.0) };

        let (unit, n, mut scaled) = (&units.values, self.sizes.variables, self.clone());
        scaled.cost = Mat::from_fn(n, n, |i, j| units.cost * self.cost[(i, j)] / (unit[i] * unit[j]));
        scaled.rows =
            Mat::from_fn(self.sizes.rows(), n, |i, j| unit[first + i] * self.rows[(i, j)] / unit[j]);
        for (j, unit) in unit[..n].iter().enumerate() {
            scaled.vectors.q[j] *= units.cost / unit;
            scaled.x[j] *= unit;
        }
        let Vectors { lower, upper, penalty, .. } = &mut scaled.vectors;
        for (j, unit) in unit.iter().enumerate() {
            [&mut lower[j], &mut upper[j]]
                .into_iter()
                .filter(|limit| limit.abs() < 1e20)
                .for_each(|limit| *limit *= unit);
            penalty[j] *= units.cost / unit;
        }
        (scaled, units)
    }

    /// `(x, Cx)`.
    pub fn values(&self, x: &[f64]) -> Vec<f64> {
        let (n, mut values) = (self.sizes.variables, vec![0.0; self.sizes.constraints()]);
        values[..n].copy_from_slice(&x[..n]);
        for i in 0..self.sizes.rows() {
            values[self.sizes.first_row() + i] = (0..n).map(|j| self.rows[(i, j)] * x[j]).sum();
        }
        values
    }

    /// `Qx + y_bounds + C'y_rows`.
    pub fn gradient(&self, x: &[f64], y: &[f64]) -> Vec<f64> {
        let (n, rows) = (self.sizes.variables, &y[self.sizes.first_row()..]);
        let pull = |j: usize| (0..self.sizes.rows()).map(|i| self.rows[(i, j)] * rows[i]).sum::<f64>();
        (0..n).map(|j| (0..n).map(|i| self.cost[(i, j)] * x[i]).sum::<f64>() + y[j] + pull(j)).collect()
    }

    pub fn objective(&self, x: &[f64]) -> f64 {
        let (values, curvature) = (self.values(x), self.gradient(x, &vec![0.0; self.sizes.constraints()]));
        let Vectors { q, upper, penalty, .. } = &self.vectors;
        let paid = (0..values.len())
            .filter(|&j| penalty[j].is_finite())
            .map(|j| penalty[j] * (values[j] - upper[j]).max(0.0));
        (0..self.sizes.variables).map(|j| x[j] * (q[j] + 0.5 * curvature[j])).chain(paid).sum()
    }

    pub fn stored(&self) -> Stored<'_> {
        Stored {
            planted: self,
            cost: store(&self.cost, self.sparse),
            rows: store(&self.rows, self.sparse),
            scaling: OnceLock::new(),
        }
    }

    pub fn solve(&self, solver: &mut InteriorPoint, settings: &Settings, warm: Option<&[Contact]>) -> Answer {
        let mut answer = Answer::default();
        solver.solve(&self.stored().instance(), settings, &Analysis::default(), warm, &mut answer).unwrap();
        answer
    }
}

/// `matrix` as the solvers take it.
pub fn store(matrix: &Mat<f64>, sparse: bool) -> Matrix {
    let dense = Matrix::Dense(Table::from_faer(matrix.transpose()));
    if !sparse {
        return dense;
    }
    Matrix::from_columns(matrix.ncols(), |j, column| dense.for_each_in(j, |i, entry| column.push((i, entry))))
}
