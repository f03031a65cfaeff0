//! One instance, from the caller's form to the canonical one and back.

use karush_core::batch::Items;
use karush_core::dense::transpose;

use super::data::{Data, Dims};
use super::dependence::made_exact;
use super::structure::{Bound, Gather, Structure};
use super::{Parts, contact};
use crate::canonical::{Answer, Contact, Matrix, Settings, Vectors};

/// Reads the instances of one batch.
#[derive(Clone, Copy)]
pub struct Loader<'a> {
    pub dims: Dims,
    pub structure: &'a Structure,
    pub items: &'a Parts<Items<'a>>,
    /// See [`Settings::noise`].
    pub noise: f64,
}

/// Why an instance needs no solver.
#[derive(Clone, Copy, Debug)]
pub enum Defect {
    /// It holds a NaN, a misplaced infinity or a negative penalty.
    Invalid,
    /// These multiples of two sides add up to a contradiction.
    Contradiction([(usize, f64); 2]),
}

/// The side that sets one of a variable's limits, and its coefficient.
#[derive(Clone, Copy, Debug, Default)]
pub struct Owner {
    side: usize,
    coefficient: f64,
}

/// For each variable, the owners of its lower and upper limits. Unspecified where the limit is infinite.
pub type Owners = Vec<[Owner; 2]>;

/// One instance's outputs that run over the sides.
pub struct Sides<'a> {
    pub multipliers: &'a mut [f64],
    pub contact: &'a mut [i8],
    pub violation: &'a mut [f64],
}

impl<'a> Loader<'a> {
    /// For a batch with these `items`.
    pub fn new(
        data: &Data<'_>,
        structure: &'a Structure,
        items: &'a Parts<Items<'a>>,
        settings: &Settings,
    ) -> Self {
        Self { dims: data.dims, structure, items, noise: settings.noise() }
    }

    /// `Q` and `C`, each if the whole batch shares it.
    pub fn shared(&self) -> (Option<Matrix>, Option<Matrix>) {
        let (mut cost, mut rows) = (None, None);
        if self.items.Q.is_shared() {
            self.cost(0, cost.insert(Matrix::default()));
        }
        if self.items.G.is_shared() && self.items.A.is_shared() {
            self.rows(0, &self.structure.general, rows.insert(Matrix::default()));
        }
        (cost, rows)
    }

    /// Writes the symmetric part of `Q`.
    #[inline]
    pub fn cost(&self, instance: usize, out: &mut Matrix) {
        let (entries, n) = (self.items.Q.get(instance), self.dims.variables);
        if let Some(gather) = &self.structure.cost {
            return gather.fill([entries; 2], 0.5, out);
        }
        let table = out.make_dense();
        transpose(table, n, n, |i| &entries[i * n..][..n]);
        for (i, row) in entries.chunks_exact(n).enumerate() {
            table
                .row_mut(i)
                .iter_mut()
                .zip(row)
                .for_each(|(mirrored, entry)| *mirrored = 0.5 * (*mirrored + entry));
        }
    }

    /// Writes `C`. If it is dense, it takes only the `general` rows of `G`.
    #[inline]
    pub fn rows(&self, instance: usize, general: &[usize], out: &mut Matrix) {
        let (inequalities, equalities) = (self.items.G.get(instance), self.items.A.get(instance));
        if let Some(gather) = &self.structure.rows {
            return gather.fill([inequalities, equalities], 1.0, out);
        }
        let (n, count) = (self.dims.variables, self.structure.true_equalities);
        let (held, others) = equalities.split_at(count * n);
        let exact = (self.noise > 0.0 && count > 1).then(|| made_exact(held, n, self.noise)).flatten();
        let exact = exact.map(|held| [&held, others].concat());
        let equalities = exact.as_deref().unwrap_or(equalities);
        transpose(out.make_dense(), general.len() + self.dims.equalities, n, |i| match general.get(i) {
            Some(row) => &inequalities[row * n..][..n],
            None => &equalities[(i - general.len()) * n..][..n],
        });
    }

    /// Writes the vectors, and which side owns each limit of a variable.
    #[inline]
    pub fn vectors(
        &self,
        instance: usize,
        tol: f64,
        out: &mut Vectors,
        owners: &mut Owners,
    ) -> Option<Defect> {
        let (items, sizes, general) = (self.items, self.structure.sizes, &self.structure.general);
        let (q, h, b, soft) =
            (items.q.get(instance), items.h.get(instance), items.b.get(instance), items.soft.get(instance));
        let valid = every(q, f64::is_finite) & every(b, f64::is_finite) & every(soft, |price| price >= 0.0);
        if !(valid
            && [h, items.lb.get(instance), items.ub.get(instance)].iter().all(|v| every(v, |v| !v.is_nan())))
        {
            return Some(Defect::Invalid);
        }
        out.reset(sizes);
        out.q[..q.len()].copy_from_slice(q);
        out.upper[sizes.first_row()..].iter_mut().zip(general).for_each(|(upper, &row)| *upper = h[row]);
        if !soft.is_empty() {
            out.penalty[sizes.first_row()..]
                .iter_mut()
                .zip(general)
                .for_each(|(price, &row)| *price = soft[row]);
        }
        if !b.is_empty() {
            out.lower[sizes.equality_rows()].copy_from_slice(b);
            out.upper[sizes.equality_rows()].copy_from_slice(b);
        }
        if let Some(row) = h.iter().position(|&limit| limit == f64::NEG_INFINITY) {
            return Some(Defect::Contradiction([(row, 1.0); 2]));
        }
        if sizes.bounded { self.bounds(instance, tol, out, owners) } else { None }
    }

    /// Keeps the tightest of each variable's bounds.
    fn bounds(&self, instance: usize, tol: f64, out: &mut Vectors, owners: &mut Owners) -> Option<Defect> {
        owners.resize(self.dims.variables, Default::default());
        let (lower, upper, side_of) = (&mut out.lower[..], &mut out.upper[..], self.bound_reader(instance));
        for bound in &self.structure.bounds {
            let ((coefficient, limit), i) = (side_of(bound), bound.variable);
            if !coefficient.is_finite() {
                return Some(Defect::Invalid);
            }
            if limit == f64::NEG_INFINITY
                || (coefficient == 0.0 && limit < 0.0 && -limit > self.negligible_limit(instance, tol))
            {
                return Some(Defect::Contradiction([(bound.side, 1.0); 2]));
            }
            let (value, owner) = (limit / coefficient, Owner { side: bound.side, coefficient });
            if coefficient < 0.0 && value > lower[i] {
                (lower[i], owners[i][0]) = (value, owner);
            } else if coefficient > 0.0 && value < upper[i] {
                (upper[i], owners[i][1]) = (value, owner);
            }
        }
        for i in 0..self.dims.variables {
            if lower[i] > upper[i] {
                if lower[i] - upper[i] > tol * lower[i].abs().min(upper[i].abs()) {
                    return Some(Defect::Contradiction(
                        owners[i].map(|o| (o.side, 1.0 / o.coefficient.abs())),
                    ));
                }
                lower[i] = upper[i];
            }
        }
        None
    }

    /// A row of zeros has no scale of its own, so its limit is rounding if it is this small:
    /// `tol` times the median of the instance's limits.
    #[cold]
    fn negligible_limit(&self, instance: usize, tol: f64) -> f64 {
        let limits = self.items.h.get(instance).iter().chain(self.items.b.get(instance));
        let mut sizes = limits
            .map(|limit| limit.abs())
            .filter(|size| (f64::MIN_POSITIVE..1e19).contains(size))
            .collect::<Vec<_>>();
        sizes.sort_unstable_by(f64::total_cmp);
        sizes.get(sizes.len() / 2).map_or(0.0, |median| tol * median)
    }

    /// Meets the rows of zeros that miss their limit only by rounding, such as `0 <= -1e-17`.
    /// Returns whether there were any.
    #[cold]
    pub fn forgive_empty_rows(
        &self,
        instance: usize,
        tol: f64,
        rows: &Matrix,
        vectors: &mut Vectors,
    ) -> bool {
        let (sizes, negligible) = (self.structure.sizes, self.negligible_limit(instance, tol));
        let mut empty = vec![true; sizes.rows()];
        rows.for_each(|i, _, entry| empty[i] &= entry == 0.0);
        let mut forgiven = false;
        for (j, _) in (sizes.first_row()..).zip(empty).filter(|(_, empty)| *empty) {
            let miss = vectors.lower[j].max(-vectors.upper[j]);
            if miss > 0.0 && miss <= negligible {
                if sizes.equality_rows().contains(&j) {
                    vectors.lower[j] = 0.0;
                }
                (vectors.upper[j], forgiven) = (0.0, true);
            }
        }
        forgiven
    }

    /// Gives the coefficient and the limit of any bound of `instance`.
    #[inline]
    pub fn bound_reader(&self, instance: usize) -> impl Fn(&Bound) -> (f64, f64) {
        let (items, upper_sides) = (self.items, self.dims.upper_sides());
        let [rows, h, lb, ub] = [&items.G, &items.h, &items.lb, &items.ub].map(|items| items.get(instance));
        move |bound| match h.get(bound.side) {
            Some(&limit) => (rows[bound.entry], limit),
            None if upper_sides.contains(&bound.side) => (1.0, ub[bound.variable]),
            None => (-1.0, -lb[bound.variable]),
        }
    }

    /// Writes the starting contacts that the sides in `warm` stand for.
    pub fn warm(&self, instance: usize, warm: &[i8], out: &mut Vec<Contact>) {
        let (sizes, side_of) = (self.structure.sizes, self.bound_reader(instance));
        out.clear();
        out.resize(sizes.constraints(), Contact::Free);
        out[sizes.equality_rows()].fill(Contact::Upper);
        for (out, &row) in out[sizes.first_row()..].iter_mut().zip(&self.structure.general) {
            *out = match warm[row] {
                contact::ACTIVE => Contact::Upper,
                contact::VIOLATED => Contact::Beyond,
                _ => Contact::Free,
            };
        }
        for bound in self.structure.bounds.iter().filter(|bound| warm[bound.side] == contact::ACTIVE) {
            out[bound.variable] = if side_of(bound).0 > 0.0 { Contact::Upper } else { Contact::Lower };
        }
    }

    /// Writes each side's multiplier over zeros. A variable's goes to the side that owns the limit.
    #[inline]
    pub fn multipliers(&self, y: &[f64], owners: &Owners, out: &mut [f64]) {
        let (sizes, general) = (self.structure.sizes, &self.structure.general);
        general.iter().zip(&y[sizes.first_row()..]).for_each(|(&row, &y)| out[row] = y);
        if sizes.bounded {
            for (&y, owners) in y.iter().zip(owners).filter(|(y, _)| **y != 0.0) {
                let owner = owners[usize::from(y > 0.0)];
                out[owner.side] = y / owner.coefficient;
            }
        }
    }

    /// Writes a solved instance's multipliers, contacts and violations over zeros.
    #[inline]
    pub fn store(
        &self,
        answer: &Answer,
        vectors: &Vectors,
        owners: &Owners,
        settings: &Settings,
        out: Sides<'_>,
    ) {
        self.multipliers(&answer.y, owners, out.multipliers);
        if settings.smooth > 0.0 {
            return self.store_smoothed(answer, vectors, owners, settings.smooth, out);
        }
        let sizes = self.structure.sizes;
        for (j, &row) in (sizes.first_row()..).zip(&self.structure.general) {
            out.contact[row] = i8::from(answer.contact[j] == Contact::Upper) * contact::ACTIVE;
            if answer.contact[j] == Contact::Beyond {
                (out.contact[row], out.violation[row]) =
                    (contact::VIOLATED, answer.values[j] - vectors.upper[j]);
            }
        }
        if sizes.bounded {
            for (&touch, owners) in
                answer.contact.iter().zip(owners).filter(|(touch, _)| **touch != Contact::Free)
            {
                out.contact[owners[usize::from(touch == Contact::Upper)].side] = contact::ACTIVE;
            }
        }
    }

    /// Under a barrier of weight `mu`, every finite side has `multiplier * slack = mu`, and a soft row
    /// has `(penalty - multiplier) * violation = mu`.
    fn store_smoothed(&self, answer: &Answer, vectors: &Vectors, owners: &Owners, mu: f64, out: Sides<'_>) {
        let sizes = self.structure.sizes;
        for (j, &row) in
            (sizes.first_row()..).zip(&self.structure.general).filter(|(j, _)| answer.y[*j] > 0.0)
        {
            let (y, penalty) = (answer.y[j], vectors.penalty[j]);
            out.contact[row] = contact::SMOOTHED;
            // Of two formulas, each loses its digits where the other keeps them.
            out.violation[row] = if 2.0 * y < penalty {
                mu / (penalty - y)
            } else {
                mu / y + answer.values[j] - vectors.upper[j]
            };
        }
        for (i, owners) in owners.iter().enumerate().filter(|_| sizes.bounded) {
            let (slacks, y) = ([answer.x[i] - vectors.lower[i], vectors.upper[i] - answer.x[i]], answer.y[i]);
            if vectors.lower[i] == vectors.upper[i] {
                out.contact[owners[usize::from(y >= 0.0)].side] = contact::ACTIVE;
                continue;
            }
            // The signed multiplier is the difference of the two sides', and the farther side's is accurate.
            let farther = mu / slacks[0].max(slacks[1]);
            for (owner, _) in owners.iter().zip(slacks).filter(|(_, slack)| slack.is_finite()) {
                out.contact[owner.side] = contact::SMOOTHED;
                out.multipliers[owner.side] += farther;
            }
        }
    }
}

/// Whether `test` holds for every entry. It never stops early, which lets it vectorize.
#[inline]
fn every(entries: &[f64], test: impl Fn(f64) -> bool) -> bool {
    entries.iter().fold(true, |all, &entry| all & test(entry))
}

impl Gather {
    fn fill(&self, inputs: [&[f64]; 2], weight: f64, out: &mut Matrix) {
        let values = out.make_sparse(&self.pattern);
        for (moves, entries) in self.moves.iter().zip(inputs) {
            moves.iter().for_each(|&(slot, entry)| values[slot] += weight * entries[entry]);
        }
    }
}
