//! Shared equalities, eliminated once for a whole batch (the null-space method).
//!
//! A pivoted QR factorization `J A' = [W1 W2] [R; 0]` splits the root in two. `Z = W2'J` moves `x` without
//! disturbing the equalities, and becomes the root that pivots use. `X = R^-1 W1'J` meets them: `X A' = I`.
//! A step `d` that corrects an error `e` in the equalities, under a gradient `g`, and its multipliers are
//!
//! ```text
//! d = X'e - Z'Z g,        y_eq = -(X H X') e - X g.
//! ```

use std::ops::Range;

use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::{Mat, Par};
use karush_core::dense::{Table, Vector, add_scaled, combine, combine_sparse, dots};

use crate::canonical::Sizes;

/// An equality whose unit normal lies this close to the span of the others is dependent.
const DEPENDENT: f64 = 1e-10;

/// What is kept of the equalities.
#[derive(Clone, Debug)]
pub struct Elimination {
    /// The constraints that are independent equalities. The others get no multiplier.
    basis: Vec<usize>,
    /// `X`, and `X'`. What either multiplies is often sparse.
    particular: [Table; 2],
    /// `X C'`, for the inequality rows.
    values: Table,
    /// `X H X'`.
    coupling: Table,
}

/// The part of one step that the equalities decide.
#[derive(Clone, Debug, Default)]
pub struct Correction {
    /// `X'e`.
    pub shift: Vector,
    error: Vector,
    /// Where `error` is not zero. Few right-hand sides are, in a dynamical system or a network.
    span: Range<usize>,
    multipliers: Vector,
}

impl Correction {
    /// Drops the error's share in the multipliers, which a Farkas ray does not have.
    pub fn forget_error(&mut self) {
        self.span = 0..0;
    }
}

impl Elimination {
    /// From `J` and `J C'`, gives the elimination, `Z`, and `Z C'` for the inequality rows.
    pub fn new(sizes: Sizes, root: &Table, normals: &Table, noise: f64) -> (Self, Table, Table) {
        let (n, m) = (sizes.variables, sizes.inequalities);
        let (root, normals) = (root.rows().as_faer().subcols(0, n), normals.rows().as_faer());
        let equalities = normals.subcols(m, sizes.equalities);
        let lengths =
            equalities.col_iter().map(|normal| normal.norm_l2().max(f64::MIN_POSITIVE)).collect::<Vec<_>>();
        let qr = Mat::from_fn(n, sizes.equalities, |i, j| equalities[(i, j)] / lengths[j]).col_piv_qr();
        let rank = qr
            .R()
            .diagonal()
            .column_vector()
            .iter()
            .take_while(|pivot| pivot.abs() > DEPENDENT.max(noise))
            .count();
        let mut order = qr.P().arrays().0[..rank].iter().copied().enumerate().collect::<Vec<_>>();
        order.sort_unstable_by_key(|&(_, row)| row);

        let mut inverse = Mat::zeros(rank, rank);
        invert_upper_triangular(inverse.as_mut(), qr.R().submatrix(0, 0, rank, rank), Par::Seq);
        let inverse = Mat::from_fn(rank, rank, |i, j| inverse[(order[i].0, j)] / lengths[order[i].1]);
        let rotation = qr.compute_Q();
        let (range, null) = rotation.transpose().split_at_row(rank);
        let (range, inequalities) = (&inverse * range, normals.subcols(0, m));
        let table = |product: Mat<f64>| Table::from_faer(product.as_ref());
        let particular = &range * root;
        let elimination = Self {
            basis: order.iter().map(|(_, row)| sizes.equality_rows().start + row).collect(),
            particular: [particular.as_ref(), particular.transpose()].map(Table::from_faer),
            values: table(&range * inequalities),
            coupling: table(&inverse * inverse.transpose()),
        };
        (elimination, table(null * root), table(null * inequalities))
    }

    /// The number of independent equalities.
    pub fn rank(&self) -> usize {
        self.basis.len()
    }

    /// Starts a step from constraint `values` that should equal `targets`, and adds its effect on the
    /// values of the `bounds` and inequality `rows`.
    pub fn begin(
        &self,
        step: &mut Correction,
        values: &[f64],
        targets: &[f64],
        bounds: &mut [f64],
        rows: &mut [f64],
    ) {
        step.error.reset(self.basis.len(), 0.0);
        step.error.iter_mut().zip(&self.basis).for_each(|(error, &j)| *error = targets[j] - values[j]);
        let first = step.error.iter().position(|error| *error != 0.0).unwrap_or(0);
        step.span = first..step.error.iter().rposition(|error| *error != 0.0).map_or(0, |last| last + 1);
        step.shift.reset(self.particular[0].rows().width(), 0.0);
        combine(&mut step.shift, self.particular[0].rows().slice(step.span.clone()), &step.error[first..]);
        combine(rows, self.values.rows().slice(step.span.clone()), &step.error[first..]);
        add_scaled(bounds, 1.0, &step.shift);
    }

    /// Ends the step: updates the equalities' entries of `y`, for `g = gradient + C' row_change`.
    pub fn finish(&self, step: &mut Correction, gradient: &[f64], row_change: &[f64], y: &mut [f64]) {
        let multipliers = &mut step.multipliers;
        multipliers.reset(self.basis.len(), 0.0);
        combine(multipliers, self.coupling.rows().slice(step.span.clone()), &step.error[step.span.start..]);
        combine_sparse(multipliers, self.particular[1].rows(), gradient);
        if !row_change.is_empty() {
            dots(multipliers, self.values.rows(), row_change);
        }
        self.basis.iter().zip(multipliers.iter()).for_each(|(&j, change)| y[j] -= change);
    }
}
