//! The optimality conditions, linearized at a solution. Every derivative is a solve with this system.
//!
//! Write each side as `g_k(x) = c_k'x - limit_k - t_k <= 0`. For a right-hand side `r`, the system is
//!
//! ```text
//! Q u + A'w_eq + sum_k w_k c_k = r_x
//!             kappa_k s_k - w_k = r_t[k]        kappa:  violated 0,  smoothed mu / t^2,  else s_k = 0
//!                           A u = r_eq
//!   c_k'u - s_k - gamma_k w_k   = r_k           gamma:  active or violated 0,  smoothed mu / y^2,  slack w_k = 0
//! ```
//!
//! It is symmetric, so it serves both modes. Unless sides are smoothed it is itself a QP, with the active
//! sides as equalities, and the forward solver answers and certifies it.

use karush_core::dense::Vector;
use karush_core::{Error, Result, Status, threads};

use super::cache::Shared;
use super::contact;
use super::load::Loader;
use super::method::{Solver, nanoseconds};
use super::stacked::{Site, Stacked};
use crate::canonical::{Contact, Settings};

/// The system for a whole batch.
pub struct System<'a> {
    pub site: &'a Site<'a>,
    pub shared: &'a Shared,
    pub settings: Settings,
}

#[derive(Default)]
struct Workspace {
    solver: Solver,
    held: Vec<Contact>,
    /// Each held side, with its constraint and coefficient.
    holders: Vec<(usize, usize, f64)>,
    prices: Vector,
    unused: Vector,
}

impl System<'_> {
    /// Replaces each solved instance's row `r` by `(u, s, w)`.
    pub fn solve(&self, rows: &mut Stacked) -> Result<()> {
        let (data, items) = (&self.site.data, self.site.data.items());
        let loader = Loader { dims: data.dims, structure: &self.shared.structure, items: &items };
        let (len, width) = (threads::piece_len(nanoseconds(self.shared)), rows.width);
        let pieces = rows.entries.chunks_mut(len * width).enumerate();
        threads::for_each(pieces, Workspace::default, |space, (piece, rows)| {
            let instances = (piece * len..).zip(rows.chunks_mut(width));
            instances
                .filter(|(_, row)| row.iter().any(|&r| r != 0.0))
                .try_for_each(|(i, row)| self.solve_one(space, &loader, i, row))
        })
    }

    fn solve_one(
        &self,
        space: &mut Workspace,
        loader: &Loader<'_>,
        instance: usize,
        row: &mut [f64],
    ) -> Result<()> {
        // A NaN in a cotangent spreads, as it would through any other operation.
        if !row.iter().fold(true, |finite, r| finite & r.is_finite()) {
            row.fill(f64::NAN);
            return Ok(());
        }
        let (layout, sizes) = (&self.site.layout, loader.structure.sizes);
        let contact = &self.site.contact[instance * loader.dims.sides()..][..loader.dims.sides()];
        space.solver.load(self.shared, loader, instance);
        self.pose(space, loader, instance, contact, row);
        space.solver.solve(self.shared, &Settings { max_iter: None, ..self.settings }, Some(&space.held))?;
        let answer = &space.solver.answer;
        if answer.status != Status::Solved {
            return Err(Error::Numerical(format!(
                "the derivative of instance {instance} is too ill-conditioned to compute"
            )));
        }
        row[layout.x.clone()].copy_from_slice(&answer.x[..sizes.variables]);
        row[layout.eq.clone()].copy_from_slice(&answer.y[sizes.equality_rows()]);
        let (front, sides) = row.split_at_mut(layout.sides().start);
        let violation = &mut front[layout.violation.clone()];
        for (j, &k) in (sizes.first_row()..).zip(&loader.structure.general).filter(|_| !violation.is_empty())
        {
            space.unused[j] = answer.values[j] - sides[k];
        }
        sides.fill(0.0);
        space.holders.iter().for_each(|&(side, j, coefficient)| sides[side] = answer.y[j] / coefficient);
        if !violation.is_empty() {
            violation.fill(0.0);
            for (j, &k) in (sizes.first_row()..)
                .zip(&loader.structure.general)
                .filter(|(_, k)| contact[**k] == contact::VIOLATED)
            {
                (violation[k], sides[k]) = (space.unused[j], space.prices[j - sizes.first_row()]);
            }
        }
        Ok(())
    }

    /// Writes the QP whose optimality conditions are the system.
    fn pose(&self, space: &mut Workspace, loader: &Loader<'_>, instance: usize, contact: &[i8], row: &[f64]) {
        let (layout, structure, sizes) = (&self.site.layout, loader.structure, loader.structure.sizes);
        let (sides, violation) = (&row[layout.sides()], &row[layout.violation.clone()]);
        let (rows, vectors) = space.solver.rows_and_vectors(self.shared);
        vectors.reset(sizes);
        vectors.q.iter_mut().zip(&row[layout.x.clone()]).for_each(|(q, r)| *q = -r);
        vectors.lower[sizes.equality_rows()].copy_from_slice(&row[layout.eq.clone()]);
        vectors.upper[sizes.equality_rows()].copy_from_slice(&row[layout.eq.clone()]);

        let (side_of, active) =
            (loader.bound_reader(instance), |side: usize| contact[side] == contact::ACTIVE);
        space.holders.clear();
        space.holders.extend(
            (sizes.first_row()..)
                .zip(&structure.general)
                .filter(|(_, k)| active(**k))
                .map(|(j, &k)| (k, j, 1.0)),
        );
        space.holders.extend(
            structure.bounds.iter().filter(|b| active(b.side)).map(|b| (b.side, b.variable, side_of(b).0)),
        );
        space.held.clear();
        space.held.resize(sizes.constraints(), Contact::Free);
        for &(side, j, coefficient) in &space.holders {
            let target = sides[side] / coefficient;
            (vectors.lower[j], vectors.upper[j], space.held[j]) = (target, target, Contact::Upper);
        }
        if !violation.is_empty() {
            space.prices.reset(sizes.rows(), 0.0);
            space.unused.reset(sizes.constraints(), 0.0);
            for (price, &k) in space
                .prices
                .iter_mut()
                .zip(&structure.general)
                .filter(|(_, k)| contact[**k] == contact::VIOLATED)
            {
                *price = -violation[k];
            }
            rows.multiply_transposed(&space.prices, &mut vectors.q, &mut space.unused);
        }
    }
}
