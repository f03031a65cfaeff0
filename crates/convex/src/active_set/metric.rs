//! The constraints as the cost measures them.
//!
//! With `J` a [`Root`], constraint `j` has the normal `n_j = J c_j`. Raising its multiplier by one lowers
//! every constraint's value by a row of the Gram matrix `K_ij = n_i . n_j`, so pivots need nothing else.

use std::ops::Range;

use karush_core::Result;
use karush_core::dense::{
    Table, Vector, WHOLE, add_column_norms, add_product, combine, dots, padded, vectorized,
};

use super::elimination::Elimination;
use super::root::Root;
use crate::canonical::{Matrix, Sizes};

/// The share of its length before elimination that a normal keeps as its size, to cover rounding.
const ELIMINATED_SHARE: f64 = 1e-12;
/// The Gram matrix of a shared problem is stored whole up to this many constraints (32 MB).
const SHARED_GRAM: usize = 2048;
/// Normals with more entries than this leave the first-level cache, and a row at a time gets slow.
const CACHED_NORMALS: usize = 1 << 12;

/// The normals, indexed from the first constraint of `range`.
#[derive(Clone, Debug, Default)]
pub struct Normals {
    /// The constraints that pivots choose from.
    pub range: Range<usize>,
    /// How many of them, padding included, are bounds.
    bounds: usize,
    /// `J C'`.
    rows: Table,
    /// `K_jj`.
    pub squares: Vector,
    /// What rounding in `K_jj` is relative to.
    pub sizes: Vector,
    /// `1 / sqrt(sizes)`, which turns a violation into a distance.
    pub weights: Vector,
    /// `K`, or no rows if each is computed when needed.
    gram: Table,
    /// The equalities, if the root has been confined to their null space.
    pub elimination: Option<Elimination>,
    spare: Table,
}

impl Normals {
    /// Becomes the normals of a problem that is solved once.
    pub fn build(&mut self, sizes: Sizes, root: &Root, rows: &Matrix) -> Result<()> {
        self.project(sizes, root, rows)?;
        if root.dimension() * self.range.len() > CACHED_NORMALS && self.range.len() <= 3 * root.dimension() {
            self.store_gram(root)?;
        }
        Ok(())
    }

    /// The root and normals of a problem that is solved many times: its equalities are eliminated,
    /// and its Gram matrix is stored.
    pub fn prepare(sizes: Sizes, root: &Root, rows: &Matrix, noise: f64) -> Result<(Root, Self)> {
        let mut normals = Self::default();
        normals.project(sizes, root, rows)?;
        normals.spare = Table::default();
        let root = if sizes.equalities > 0 { normals.eliminate(sizes, root, noise) } else { root.clone() };
        if normals.range.len() <= SHARED_GRAM.min(16 * sizes.variables) {
            normals.store_gram(&root)?;
        }
        Ok((root, normals))
    }

    fn project(&mut self, sizes: Sizes, root: &Root, rows: &Matrix) -> Result<()> {
        self.range = sizes.limited();
        self.bounds = sizes.first_row() - self.range.start;
        root.times(rows.as_table(sizes.rows(), &mut self.spare).rows(), &mut self.rows)?;
        self.sizes.reset(self.range.len(), 0.0);
        self.measure(root);
        self.gram.resize(0, 0);
        Ok(())
    }

    fn eliminate(&mut self, sizes: Sizes, root: &Root, noise: f64) -> Root {
        let (elimination, null_root, rows) = Elimination::new(sizes, &root.to_table(), &self.rows, noise);
        (self.elimination, self.rows) = (Some(elimination), rows);
        self.range.end = sizes.first_row() + padded(sizes.inequalities);
        self.sizes.resize(self.range.len());
        self.sizes.iter_mut().for_each(|size| *size *= ELIMINATED_SHARE);
        let null_root = Root::full(null_root, root.curvature);
        self.measure(&null_root);
        null_root
    }

    /// Sets `squares`, and adds them to `sizes`.
    #[inline]
    fn measure(&mut self, root: &Root) {
        self.squares.reset(self.range.len(), 0.0);
        self.weights.resize(self.range.len());
        let (bounds, rows) = self.squares.split_at_mut(self.bounds);
        if !bounds.is_empty() {
            root.add_column_norms(bounds);
        }
        add_column_norms(rows, self.rows.rows());
        let all = self.sizes.iter_mut().zip(self.weights.iter_mut()).zip(self.squares.iter());
        vectorized(
            #[inline(always)]
            || {
                for ((size, weight), square) in all {
                    *size += square + f64::MIN_POSITIVE;
                    *weight = 1.0 / size.sqrt();
                }
            },
        );
    }

    /// `K = [J'J, J'N; N'J, N'N]` for the rows' normals `N`, from its upper triangle.
    fn store_gram(&mut self, root: &Root) -> Result<()> {
        self.gram.reset(self.range.len(), self.range.len());
        let (mut gram, rows) = (self.gram.rows_mut(), self.rows.rows().as_faer());
        let (corner, beside, _, last) = gram.as_faer().split_at_mut(self.bounds, self.bounds);
        if self.bounds > 0 {
            let table = root.to_table();
            let bounds = table.rows().as_faer();
            let reach = |band: Range<usize>| [band.start..WHOLE.end, root.rows_in(band)];
            add_product(corner, 1.0, [bounds.transpose(), bounds], reach)?;
            add_product(beside, 1.0, [bounds.transpose(), rows], |band| [WHOLE, root.rows_in(band)])?;
        }
        add_product(last, 1.0, [rows.transpose(), rows], |band| [band.start..WHOLE.end, WHOLE])?;
        self.gram.mirror();
        Ok(())
    }
}

/// A root with the normals that were built on it.
#[derive(Clone, Copy)]
pub struct Metric<'a> {
    pub root: &'a Root,
    pub normals: &'a Normals,
}

impl Metric<'_> {
    /// `values[j] += n_j . direction`.
    #[inline]
    pub fn add_values(&self, values: &mut [f64], direction: &[f64]) {
        let (bounds, rows) = values.split_at_mut(self.normals.bounds);
        if !bounds.is_empty() {
            self.root.lift(bounds, direction);
        }
        combine(rows, self.normals.rows.rows(), direction);
    }

    /// `direction += sum_j weights[j] n_j`.
    #[inline]
    pub fn add_normals(&self, direction: &mut [f64], weights: &[f64]) {
        let (bounds, rows) = weights.split_at(self.normals.bounds);
        if !bounds.is_empty() {
            self.root.project(direction, bounds);
        }
        if !rows.is_empty() {
            dots(direction, self.normals.rows.rows(), rows);
        }
    }

    /// Writes row `j` of the Gram matrix.
    #[inline]
    pub fn gram_row(&self, j: usize, out: &mut [f64], normal: &mut Vector) {
        if !self.normals.gram.rows().is_empty() {
            return out.copy_from_slice(self.normals.gram.row(j));
        }
        normal.reset(self.root.dimension(), 0.0);
        match j.checked_sub(self.normals.bounds) {
            Some(row) => {
                normal.iter_mut().zip(self.normals.rows.rows().column(row)).for_each(|(to, v)| *to = v)
            }
            None => self.root.column(j, normal),
        }
        out.fill(0.0);
        self.add_values(out, normal);
    }
}
