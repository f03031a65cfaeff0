//! Proving a bound. If `A = C + diag(y)` is positive semidefinite, then for any signs or unit vectors
//!
//! ```text
//! sum_{i < j} C_ij x_i x_j = (x'A x - sum y) / 2 >= -sum y / 2.
//! ```
//!
//! The relaxation suggests `y`, and a Cholesky factorization proves the condition. One that succeeds in
//! floating point is exact for some `A + E`, where `|E_ij| <= (n + 1) u sqrt(A_ii A_jj)` to first order in
//! the unit roundoff `u` (Demmel, 1989). The bound gives that much away, twice over.

use std::time::Instant;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::perm::PermRef;
use faer::sparse::linalg::amd;
use faer::sparse::linalg::cholesky::{SymbolicCholesky, SymmetricOrdering, factorize_symbolic_cholesky};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Par, Side};
use karush_core::{Result, interrupt};

use super::Quadratic;
use super::parts::separator;
use crate::search::Deadline;

/// The entries of the largest factor: 800 MB.
const MAX_ENTRIES: f64 = 1e8;
/// Rough costs on one core, in seconds. They decide what is tried, so no clock may enter them.
const PER_LINK: f64 = 6e-8;
const PER_SQUARED_SEPARATOR: f64 = 1e-9;
const PER_ENTRY: f64 = 4e-9;
pub const PER_MULTIPLY_ADD: f64 = 4e-11;

/// Factors `C + diag(y)` for any `y`.
pub struct Certifier<'a> {
    quadratic: &'a Quadratic,
    /// The upper triangle by columns, each ending with its diagonal entry.
    starts: Vec<u32>,
    rows: Vec<u32>,
    values: Vec<f64>,
    /// `values` is scaled by this power of two, to keep clear of underflow.
    scale: f64,
    symbolic: SymbolicCholesky<u32>,
    factor: Vec<f64>,
    scratch: MemBuffer,
    /// The seconds that the last factorization took, or at first the expected ones.
    pub measured: f64,
}

impl<'a> Certifier<'a> {
    /// Orders the matrix, unless that or one factorization should take more than `seconds`.
    pub fn new(quadratic: &'a Quadratic, seconds: f64) -> Option<Self> {
        let (n, ordering) = (quadratic.len(), Self::ordering_seconds(quadratic));
        if ordering > seconds
            || ordering + PER_SQUARED_SEPARATOR * (separator(quadratic) as f64).powi(2) > seconds
        {
            return None;
        }
        let largest = (0..n).map(|i| quadratic.reach(i)).fold(f64::MIN_POSITIVE, f64::max);
        let scale = (-largest.log2().ceil()).exp2();
        let (mut starts, mut rows, mut values) = (vec![0], Vec::new(), Vec::new());
        for j in 0..n {
            for (i, weight) in quadratic.row(j).take_while(|&(i, _)| i < j).chain([(j, 0.0)]) {
                rows.push(i as u32);
                values.push(scale * weight);
            }
            starts.push(rows.len() as u32);
        }
        let pattern = SymbolicSparseColMatRef::new_checked(n, n, &starts, None, &rows);
        let (mut order, mut places) = (vec![0; n], vec![0; n]);
        let mut scratch = MemBuffer::try_new(amd::order_scratch::<u32>(n, rows.len())).ok()?;
        let work =
            amd::order(&mut order, &mut places, pattern, Default::default(), MemStack::new(&mut scratch))
                .ok()?;
        let expected = PER_MULTIPLY_ADD * work.n_mult_subs_ldl + PER_ENTRY * work.n_div + ordering;
        if expected > seconds || work.n_div > MAX_ENTRIES {
            return None;
        }
        let ordering = SymmetricOrdering::Custom(PermRef::new_checked(&order, &places, n));
        let symbolic =
            factorize_symbolic_cholesky(pattern, Side::Upper, ordering, Default::default()).ok()?;
        let scratch =
            MemBuffer::try_new(symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default()))
                .ok()?;
        let factor = vec![0.0; symbolic.len_val()];
        Some(Self { quadratic, starts, rows, values, scale, symbolic, factor, scratch, measured: expected })
    }

    /// The least that ordering the matrix takes.
    pub fn ordering_seconds(quadratic: &Quadratic) -> f64 {
        PER_LINK * (quadratic.entries() / 2 + quadratic.len()) as f64
    }

    /// The best bound from a shift above `failed`, in the time that is left. It tries at least one.
    pub fn bisect(&mut self, multipliers: &[f64], mut failed: f64, deadline: Deadline) -> Result<f64> {
        // This shift makes the matrix diagonally dominant.
        let (mut proven, mut bound) = (2.0, f64::NEG_INFINITY);
        loop {
            interrupt::check()?;
            let middle = (failed * proven).sqrt();
            match self.prove(multipliers, middle) {
                Some(better) => (proven, bound) = (middle, better),
                None => failed = middle,
            }
            if proven < 1.2 * failed || deadline.left() < self.measured {
                return Ok(bound);
            }
        }
    }

    /// The bound that `y = multipliers + shift * reach` proves, if it does.
    pub fn prove(&mut self, multipliers: &[f64], shift: f64) -> Option<f64> {
        let (began, n) = (Instant::now(), multipliers.len());
        let (mut trace, mut largest) = (0.0, 0.0);
        for (i, multiplier) in multipliers.iter().enumerate() {
            let reach = self.quadratic.reach(i);
            let y = multiplier + shift * reach;
            (trace, largest) = (trace + y, y.max(largest));
            // A variable in no term is a block of its own, with nothing to prove.
            self.values[self.starts[i + 1] as usize - 1] = if reach > 0.0 { self.scale * y } else { 1.0 };
        }
        let pattern = SymbolicSparseColMatRef::new_checked(n, n, &self.starts, None, &self.rows);
        let factored = self.symbolic.factorize_numeric_llt(
            &mut self.factor,
            SparseColMatRef::new(pattern, &self.values),
            Side::Upper,
            Default::default(),
            Par::Seq,
            MemStack::new(&mut self.scratch),
            Default::default(),
        );
        self.measured = began.elapsed().as_secs_f64();
        factored.ok()?;
        // |x'E x| is at most the sum of |E_ij|, and E has the pattern of the factor and its transpose.
        let sizes = (n as f64 * trace).min(2.0 * self.factor.len() as f64 * largest);
        let rounding = (n + 2) as f64 * f64::EPSILON * sizes;
        Some(self.quadratic.constant - 0.5 * (trace + rounding) - self.quadratic.error)
    }
}
