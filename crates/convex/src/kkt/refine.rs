//! Solving the system itself, with its regularized factorization as a preconditioner.
//!
//! Plain refinement crawls along each eigenvector whose eigenvalue is below the regularization. There are
//! usually few, so a handful of conjugate residual steps (Eisenstat, Elman and Schultz) removes them.

use karush_core::dense::{Table, Vector, add_scaled, dot};
use karush_core::{Result, interrupt};

use super::{System, fold_pairs, larger, largest};

/// The share of the largest equation of its block that every other counts as.
pub const FLOOR: f64 = 1e-4;
/// Likewise for the largest of the other block, for a block whose unknowns are all zero.
const CROSS_FLOOR: f64 = 1e-10;
/// The relative error that rounding alone causes.
const ROUNDING: f64 = 4.0 * f64::EPSILON;
const MAX_DIRECTIONS: usize = 12;
const MAX_CYCLES: usize = 8;

#[derive(Debug, Default)]
pub struct Refiner {
    /// `(Qu + C'w, Cu)` at the last point measured.
    pub product: Vector,
    /// The size of the terms in each equation there, floors included.
    pub sizes: Vector,
    /// Each equation's error there.
    pub residual: Vector,
    directions: Table,
    /// The matrix times each direction, over `sizes`. They are orthonormal.
    images: Table,
    previous: Vector,
}

impl Refiner {
    /// The largest relative error of `point`, or infinity. A dropped unknown counts as a constant.
    pub fn measure(&mut self, system: &System, rhs: &[f64], point: &[f64], balance: f64) -> f64 {
        for vector in [&mut self.product, &mut self.sizes, &mut self.residual] {
            vector.resize(point.len());
        }
        let (product, sizes, residual) = (&mut self.product[..], &mut self.sizes[..], &mut self.residual[..]);
        system.multiply_with_sizes(point, product, sizes);
        let (gradient, values) = sizes.split_at_mut(system.sizes.first_row());
        let (force, length) = (largest(gradient), largest(values));
        let floor = |own: f64, other: f64| FLOOR * own + CROSS_FLOOR * other + f64::MIN_POSITIVE.sqrt();
        gradient.iter_mut().for_each(|size| *size += floor(force, length * balance));
        values.iter_mut().for_each(|size| *size += floor(length, force / balance));
        system.subtract_from(rhs, point, product, residual);
        for ((size, rhs), diagonal) in sizes.iter_mut().zip(rhs).zip(system.diagonal.iter()) {
            *size += if diagonal.is_finite() { rhs.abs() } else { 0.0 };
        }
        let worst = fold_pairs(residual, sizes, |error, size| error.abs() / size, larger);
        let poison =
            fold_pairs(residual, sizes, |error, size| 0.0 * error + 0.0 * size, |sum, term| sum + term);
        if poison == 0.0 { worst } else { f64::INFINITY }
    }

    /// Takes one step of plain refinement from a point that was not measured.
    pub fn step(&mut self, system: &mut System, rhs: &[f64], point: &mut [f64]) {
        self.residual.resize(point.len());
        self.product.resize(point.len());
        system.multiply(point, &mut self.product);
        system.subtract_from(rhs, point, &self.product, &mut self.residual);
        self.correct(system, point);
    }

    /// Adds the regularized solution for the residual last measured.
    pub fn correct(&mut self, system: &mut System, point: &mut [f64]) {
        system.solve(&mut self.residual);
        add_scaled(point, 1.0, &self.residual);
    }

    /// Improves `point`, which was last measured with this `error`, for as long as that pays.
    /// Returns the new error, and leaves the point measured.
    pub fn refine(
        &mut self,
        system: &mut System,
        rhs: &[f64],
        point: &mut [f64],
        balance: f64,
        mut error: f64,
    ) -> Result<f64> {
        for _ in 0..MAX_CYCLES {
            if error <= ROUNDING || !error.is_finite() {
                break;
            }
            self.previous.assign(point);
            self.cycle(system, point)?;
            let before = std::mem::replace(&mut error, self.measure(system, rhs, point, balance));
            if error > 2.0 * before {
                point.copy_from_slice(&self.previous);
                return Ok(self.measure(system, rhs, point, balance));
            }
            if error > 0.25 * before || error <= 8.0 * ROUNDING {
                break;
            }
        }
        Ok(error)
    }

    /// Minimizes the relative residual over a growing set of preconditioned directions.
    fn cycle(&mut self, system: &mut System, point: &mut [f64]) -> Result<()> {
        let (residual, sizes) = (&mut self.residual[..], &self.sizes[..]);
        residual.iter_mut().zip(sizes).for_each(|(error, size)| *error /= size);
        let (target, mut idle) = ((1e-10 * largest(residual)).max(0.25 * ROUNDING), 0);
        for k in 0..MAX_DIRECTIONS {
            interrupt::check()?;
            self.directions.resize(k + 1, point.len());
            self.images.resize(k + 1, point.len());
            let ((directions, mut direction), (images, mut image)) =
                (self.directions.split(k..k + 1), self.images.split(k..k + 1));
            let (direction, image) = (direction.row(0), image.row(0));
            (0..point.len()).for_each(|j| direction[j] = residual[j] * sizes[j]);
            system.solve(direction);
            system.multiply(direction, image);
            for j in 0..point.len() {
                let entry = (image[j] + system.diagonal_term(j, direction[j])) / sizes[j];
                image[j] = if system.diagonal[j].is_finite() { entry } else { 0.0 };
            }
            for i in 0..k {
                let overlap = dot(image, images.row(i));
                add_scaled(image, -overlap, images.row(i));
                add_scaled(direction, -overlap, directions.row(i));
            }
            let (norm, remaining) = (dot(image, image).sqrt(), dot(residual, residual).sqrt());
            // The matrix all but annihilates this direction: following it would only amplify rounding.
            if norm.is_nan() || norm <= 1e-6 * remaining {
                break;
            }
            image.iter_mut().chain(direction.iter_mut()).for_each(|entry| *entry /= norm);
            let length = dot(image, residual);
            add_scaled(point, length, direction);
            add_scaled(residual, -length, image);
            idle = if length.abs() < 0.3 * remaining { idle + 1 } else { 0 };
            if idle == 2 || largest(residual) <= target {
                break;
            }
        }
        Ok(())
    }
}
