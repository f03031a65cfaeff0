//! Problems in which most variables rest on a bound, solved in the few that do not.
//!
//! Pivots would take a step for every active bound. Instead, most variables are fixed at a bound and the
//! small problem in the others is solved exactly. Fixed variables whose multipliers have the wrong sign are
//! then freed, and free ones that came to rest are fixed. The objective falls at every round.

use std::sync::OnceLock;

use karush_core::dense::Vector;
use karush_core::{Result, Status};

use super::metric::{Metric, Normals};
use super::root::{Curvature, Root};
use super::rounds::Rounds;
use crate::canonical::{Answer, Certifier, Contact, Instance, Matrix, Settings, Sizes, Vectors};

const MAX_ROUNDS: usize = 16;
/// A multiplier of the wrong sign is rounding below this share of its terms.
const ROUNDING: f64 = 1e-14;

#[derive(Debug, Default)]
pub struct Restriction {
    /// The free variables, in order.
    free: Vec<usize>,
    /// Fixed variables that might be freed, with how much they call for it.
    waiting: Vec<(f64, usize)>,
    /// The gradient and the rows' values, and the sizes of their terms.
    gradient: Vector,
    values: Vector,
    sizes: Vector,
    part: Part,
    certifier: Certifier,
}

/// The problem in the free variables.
#[derive(Debug, Default)]
struct Part {
    cost: Matrix,
    rows: Matrix,
    vectors: Vectors,
    root: Root,
    normals: Normals,
    rounds: Rounds,
    answer: Answer,
}

impl Restriction {
    /// With many rows, few variables could not meet them.
    pub fn suits(sizes: Sizes) -> bool {
        sizes.bounded && sizes.variables >= 48 && 8 * sizes.rows() <= sizes.variables
    }

    /// Returns whether it solved the instance. It gives up once three quarters of the variables are free.
    pub fn solve(
        &mut self,
        instance: &Instance<'_>,
        settings: &Settings,
        warm: Option<&[Contact]>,
        answer: &mut Answer,
    ) -> Result<bool> {
        let n = instance.sizes.variables;
        answer.reset(instance.sizes);
        if !self.guess(instance, warm, &mut answer.x) {
            return Ok(false);
        }
        for _ in 0..MAX_ROUNDS {
            if 4 * self.free.len() > 3 * n || settings.max_iter.is_some_and(|most| answer.iterations >= most)
            {
                break;
            }
            if self.solve_part(instance, settings, answer)? {
                self.price(instance, answer);
                if self.waiting.is_empty() {
                    return Ok(self.certifier.accept(instance, settings, answer));
                }
                let vectors = instance.vectors;
                self.free.retain(|&i| vectors.lower[i] < answer.x[i] && answer.x[i] < vectors.upper[i]);
            } else if self.waiting.is_empty() {
                break;
            }
            answer.iterations += 1;
            self.free_most_wanted(self.free.len().max(n / 16));
        }
        Ok(false)
    }

    /// Chooses the first free variables and puts the others on a bound. False if few seem to belong there.
    /// Without `warm`, each variable is judged by its own minimizer, as if `Q` were diagonal.
    fn guess(&mut self, instance: &Instance<'_>, warm: Option<&[Contact]>, x: &mut [f64]) -> bool {
        let (vectors, sizes, mut resting) = (instance.vectors, instance.sizes, 0);
        self.free.clear();
        self.waiting.clear();
        for (i, x) in x[..sizes.variables].iter_mut().enumerate() {
            let (lower, upper, curvature) = (vectors.lower[i], vectors.upper[i], instance.cost.diagonal(i));
            let alone = -vectors.q[i] / curvature;
            let depth = (alone - lower).min(upper - alone) * curvature.sqrt();
            let limit = match warm.map(|contact| contact[i]) {
                Some(Contact::Lower) => lower,
                Some(Contact::Upper) => upper,
                Some(_) => f64::INFINITY,
                None if depth > 0.0 && sizes.rows() == 0 => f64::INFINITY,
                None if alone - lower <= upper - alone => lower,
                None => upper,
            };
            if !limit.is_finite() {
                self.free.push(i);
                continue;
            }
            *x = limit;
            resting += usize::from(warm.is_some() || depth <= 0.0);
            if lower < upper {
                self.waiting.push((depth, i));
            }
        }
        if warm.is_none() && sizes.rows() > 0 {
            self.free_most_wanted(sizes.variables / 8 + sizes.rows());
        }
        4 * resting >= sizes.variables
    }

    fn free_most_wanted(&mut self, count: usize) {
        self.free.extend(super::take_largest(&mut self.waiting, count));
        self.free.sort_unstable();
    }

    /// Solves for the free variables and the rows' multipliers. False if that fails.
    fn solve_part(
        &mut self,
        instance: &Instance<'_>,
        settings: &Settings,
        answer: &mut Answer,
    ) -> Result<bool> {
        if self.free.is_empty() {
            return Ok(instance.sizes.rows() == 0);
        }
        self.free.iter().for_each(|&i| answer.x[i] = 0.0);
        self.evaluate(instance, &answer.x);
        let sizes = Sizes { variables: self.free.len(), ..instance.sizes };
        self.pose_part(instance, sizes);
        let Part { cost, rows, vectors, root, normals, rounds, answer: found } = &mut self.part;
        root.factor(cost, settings)?;
        if root.curvature == Curvature::Nonconvex {
            return Ok(false);
        }
        normals.build(sizes, root, rows)?;
        let part = Instance { sizes, cost, rows, vectors, scaling: &OnceLock::new() };
        rounds.solve(&part, Metric { root, normals }, &settings.after(answer.iterations), None, found)?;
        answer.iterations += found.iterations;
        self.free.iter().zip(found.x.iter()).for_each(|(&i, &x)| answer.x[i] = x);
        answer.y.fill(0.0);
        self.free.iter().zip(found.y.iter()).for_each(|(&i, &y)| answer.y[i] = y);
        answer.y[instance.sizes.first_row()..].copy_from_slice(&found.y[sizes.first_row()..]);
        Ok(found.status == Status::Solved)
    }

    /// Sets `gradient = Qx + q` and `values = Cx`, from the nonzero entries of `x`.
    fn evaluate(&mut self, instance: &Instance<'_>, x: &[f64]) {
        self.gradient.assign(&instance.vectors.q);
        self.values.reset(instance.sizes.rows(), 0.0);
        for (i, &x) in x.iter().enumerate().filter(|(_, x)| **x != 0.0) {
            instance.cost.add_column(i, x, &mut self.gradient);
            instance.rows.add_column(i, x, &mut self.values);
        }
    }

    /// Writes the part, with the fixed variables' terms moved into its vectors.
    fn pose_part(&mut self, instance: &Instance<'_>, sizes: Sizes) {
        let (whole, part) = (instance.vectors, &mut self.part);
        let (cost, rows, vectors) = (part.cost.make_dense(), part.rows.make_dense(), &mut part.vectors);
        cost.reset(sizes.variables, sizes.variables);
        rows.reset(sizes.variables, sizes.rows());
        vectors.reset(sizes);
        for (k, &i) in self.free.iter().enumerate() {
            (vectors.q[k], vectors.lower[k], vectors.upper[k]) =
                (self.gradient[i], whole.lower[i], whole.upper[i]);
            instance.rows.add_column(i, 1.0, rows.row_mut(k));
            let column = cost.row_mut(k);
            match instance.cost {
                Matrix::Dense(table) => {
                    column.iter_mut().zip(&self.free).for_each(|(to, &j)| *to = table.row(i)[j])
                }
                sparse => sparse.for_each_in(i, |j, entry| {
                    self.free.binary_search(&j).into_iter().for_each(|l| column[l] = entry)
                }),
            }
        }
        for (row, value) in self.values[..sizes.rows()].iter().enumerate() {
            let (from, to) = (instance.sizes.first_row() + row, sizes.first_row() + row);
            (vectors.lower[to], vectors.upper[to]) = (whole.lower[from] - value, whole.upper[from] - value);
            vectors.penalty[to] = whole.penalty[from];
        }
    }

    /// Gives each fixed variable the multiplier that stationarity asks for, or lists it as waiting.
    fn price(&mut self, instance: &Instance<'_>, answer: &mut Answer) {
        let (vectors, mut free) = (instance.vectors, 0);
        self.evaluate(instance, &answer.x);
        self.sizes.reset(instance.sizes.variables, 0.0);
        instance.rows.multiply_transposed(
            &answer.y[instance.sizes.first_row()..],
            &mut self.gradient,
            &mut self.sizes,
        );
        self.waiting.clear();
        for i in 0..instance.sizes.variables {
            if self.free.get(free) == Some(&i) {
                free += 1;
                continue;
            }
            let y = -self.gradient[i];
            let supported = answer.x[i] == if y > 0.0 { vectors.upper[i] } else { vectors.lower[i] };
            answer.y[i] = if supported { y } else { 0.0 };
            if !supported && y.abs() > ROUNDING * (self.sizes[i] + vectors.q[i].abs()) {
                self.waiting.push((y * y / instance.cost.diagonal(i), i));
            }
        }
    }
}
