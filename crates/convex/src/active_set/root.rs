//! A root of the inverse cost: `J` with `J H J' = I`, where `H` is `Q`, made definite if it is singular.

use std::ops::Range;

use karush_core::Result;
use karush_core::dense::{
    Rows, Table, Vector, WHOLE, add_column_norms, add_product, combine, combine_sparse, dots, vectorized,
};

use super::cholesky::{PANEL, invert_root};
use crate::canonical::{Matrix, Settings};

/// A pivot below this share of its diagonal entry makes `Q` singular.
const SINGULAR: f64 = 1e-11;
/// The share of its diagonal by which a singular `Q` is stiffened.
const PROXIMAL: f64 = 1e-6;

/// What factoring showed about `Q`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Curvature {
    /// `H = Q`.
    #[default]
    Definite,
    /// `H` is `Q` plus a small diagonal.
    Singular,
    /// `Q = 0`, and `H` is a small multiple of the identity.
    Flat,
    /// `Q` has a negative eigenvalue, or is not finite. There is no root.
    Nonconvex,
}

/// How `J` is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Form {
    Diagonal,
    #[default]
    Triangular,
    Full,
}

/// `J`, with a row for each direction in which `x` may move.
#[derive(Clone, Debug, Default)]
pub struct Root {
    pub curvature: Curvature,
    form: Form,
    dimension: usize,
    /// `J`, unless it is diagonal.
    table: Table,
    /// `J'` if it is full: the vectors that it multiplies are often sparse.
    columns: Table,
    /// `J` if it is diagonal. While factoring, the diagonal of `H`.
    diagonal: Vector,
    spare: Table,
}

impl Root {
    /// The root whose rows are those of `table`.
    pub fn full(table: Table, curvature: Curvature) -> Self {
        let columns = Table::from_faer(table.rows().as_faer().transpose());
        Self { curvature, form: Form::Full, dimension: table.rows().len(), table, columns, ..Self::default() }
    }

    /// The number of rows.
    #[inline]
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// Becomes the root of `cost`.
    pub fn factor(&mut self, cost: &Matrix, settings: &Settings) -> Result<()> {
        let diagonal = matches!(cost, Matrix::Sparse(pattern, _) if pattern.is_diagonal());
        (self.form, self.dimension) =
            (if diagonal { Form::Diagonal } else { Form::Triangular }, cost.columns());
        self.curvature = Curvature::Definite;
        if self.factor_shifted(cost, |_| 0.0)? {
            return Ok(());
        }
        self.read(cost);
        let entries = &self.diagonal[..self.dimension];
        let largest = entries.iter().fold(0.0, |a: f64, &b| a.max(b));
        let typical = if largest > 0.0 { entries.iter().sum::<f64>() / entries.len() as f64 } else { 1.0 };
        let allowance = |entry| settings.convexity_allowance(entry, largest);
        let proximal = |entry| PROXIMAL * if entry > SINGULAR * largest { entry } else { typical };
        let convex = self.factor_shifted(cost, allowance)?
            && self.factor_shifted(cost, |entry| proximal(entry) + 2.0 * allowance(entry))?;
        self.curvature = match (convex, largest > 0.0) {
            (false, _) => Curvature::Nonconvex,
            (true, true) => Curvature::Singular,
            (true, false) => Curvature::Flat,
        };
        Ok(())
    }

    /// `out += J vector`.
    #[inline]
    pub fn project(&self, out: &mut [f64], vector: &[f64]) {
        match self.form {
            Form::Diagonal => self.add_diagonal_times(out, vector),
            Form::Full => combine_sparse(out, self.columns.rows(), vector),
            Form::Triangular => self.panels().for_each(|(first, rows)| dots(&mut out[first..], rows, vector)),
        }
    }

    /// `out += J' weights`.
    #[inline]
    pub fn lift(&self, out: &mut [f64], weights: &[f64]) {
        match self.form {
            Form::Diagonal => self.add_diagonal_times(out, weights),
            Form::Full => combine_sparse(out, self.table.rows(), weights),
            Form::Triangular => self.panels().for_each(|(first, rows)| combine(out, rows, &weights[first..])),
        }
    }

    /// Writes column `j` of `J` over zeros.
    #[inline]
    pub fn column(&self, j: usize, out: &mut [f64]) {
        match self.form {
            Form::Diagonal => out[j] = self.diagonal[j],
            _ => out.iter_mut().zip(self.table.rows().column(j)).for_each(|(out, entry)| *out = entry),
        }
    }

    /// `out[j] +=` the squared length of column `j`.
    pub fn add_column_norms(&self, out: &mut [f64]) {
        match self.form {
            Form::Diagonal => self.add_diagonal_times(out, &self.diagonal),
            _ => add_column_norms(out, self.table.rows()),
        }
    }

    /// `out = J right`.
    pub fn times(&self, right: Rows<'_>, out: &mut Table) -> Result<()> {
        out.reset(self.dimension, right.width());
        if self.form == Form::Diagonal {
            for i in 0..self.dimension {
                out.row_mut(i)
                    .iter_mut()
                    .zip(right.row(i))
                    .for_each(|(out, entry)| *out = self.diagonal[i] * entry);
            }
            return Ok(());
        }
        let triangular = self.form == Form::Triangular;
        let reach = |rows: Range<usize>| [WHOLE, if triangular { 0..rows.end } else { WHOLE }];
        add_product(out.rows_mut().as_faer(), 1.0, [self.table.rows().as_faer(), right.as_faer()], reach)
    }

    /// The rows of `J` that have entries in these columns.
    pub fn rows_in(&self, columns: Range<usize>) -> Range<usize> {
        match self.form {
            Form::Diagonal => columns,
            Form::Triangular => columns.start..self.dimension,
            Form::Full => WHOLE,
        }
    }

    /// `J`, with every entry stored.
    pub fn to_table(&self) -> Table {
        if self.form != Form::Diagonal {
            return self.table.clone();
        }
        let mut table = Table::zeros(self.dimension, self.dimension);
        (0..self.dimension).for_each(|i| table.row_mut(i)[i] = self.diagonal[i]);
        table
    }

    /// Bands of rows with the index of the first, each cut short of the zeros above the diagonal.
    #[inline]
    fn panels(&self) -> impl Iterator<Item = (usize, Rows<'_>)> {
        let (rows, triangular) = (self.table.rows(), self.form == Form::Triangular);
        let height = if triangular { PANEL } else { rows.len().max(1) };
        (0..rows.len()).step_by(height).map(move |first| {
            let end = rows.len().min(first + height);
            (first, if triangular { rows.slice(first..end).narrow(end) } else { rows })
        })
    }

    #[inline]
    fn add_diagonal_times(&self, out: &mut [f64], vector: &[f64]) {
        vectorized(
            #[inline(always)]
            || out.iter_mut().zip(vector).zip(self.diagonal.iter()).for_each(|((out, v), d)| *out += d * v),
        );
    }

    /// Copies `cost` into the table, and its diagonal into `diagonal`.
    #[inline]
    fn read(&mut self, cost: &Matrix) {
        self.diagonal.reset(self.dimension, 0.0);
        if self.form == Form::Diagonal {
            return cost.for_each(|i, _, entry| self.diagonal[i] = entry);
        }
        cost.write_table(self.dimension, &mut self.table);
        (0..self.dimension).for_each(|i| self.diagonal[i] = self.table.row(i)[i]);
    }

    /// Factors `cost` with `shift(entry)` added to each diagonal entry. False if that is not definite.
    #[inline]
    fn factor_shifted(&mut self, cost: &Matrix, shift: impl Fn(f64) -> f64) -> Result<bool> {
        self.read(cost);
        let diagonal = &mut self.diagonal[..self.dimension];
        diagonal.iter_mut().for_each(|entry| *entry += shift(*entry));
        if self.form == Form::Diagonal {
            diagonal.iter_mut().for_each(|entry| *entry = 1.0 / entry.sqrt());
            return Ok(diagonal.iter().all(|entry| entry.is_normal()));
        }
        (0..self.dimension).for_each(|i| self.table.row_mut(i)[i] = self.diagonal[i]);
        let least = |i: usize| SINGULAR * self.diagonal[i].abs();
        Ok(invert_root(&mut self.table, least, &mut self.spare)? == self.dimension)
    }
}
