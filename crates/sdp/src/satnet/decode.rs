//! Decoding by decimation: fix the variables that the relaxation is surest of, and solve for the others.

use karush_core::{Result, require};
use ndarray::{Array2, ArrayViewMut1};

use super::SatNet;
use super::products::matrix;
use crate::Real;

/// The most rounds of decoding.
const MAX_ROUNDS: usize = 1 << 16;

impl<T: Real> SatNet<'_, T> {
    /// Solves, and `rounds` times fixes a share of the variables at 0 or 1 and solves again.
    ///
    /// Returns the probabilities of the last solve, in which the fixed variables are inputs.
    pub fn decode(&self, rounds: usize) -> Result<Array2<T>> {
        require!(rounds <= MAX_ROUNDS, "rounds must be at most {MAX_ROUNDS}, not {rounds}");
        self.check_shapes()?;
        self.check_values()?;
        let factor = self.S.as_standard_layout();
        let (factor, mut fixed) = (matrix(&factor), self.is_input.to_owned());
        let clauses = self.clauses(factor)?;
        let mut z = self.solve_with(factor, &clauses)?.z;
        for left in (1..=rounds).rev() {
            z.outer_iter_mut()
                .zip(fixed.outer_iter_mut())
                .for_each(|(z, fixed)| fix_surest(z, fixed, left + 1));
            let evidence = self.evidence.as_ref().map(|evidence| evidence.view());
            let rest = SatNet {
                S: self.S.view(),
                z: z.view(),
                is_input: fixed.view(),
                evidence,
                options: self.options,
            };
            z = rest.solve_with(factor, &clauses)?.z;
        }
        Ok(z)
    }
}

/// Fixes the surest of `shares` equal parts of the open variables.
fn fix_surest<T: Real>(mut z: ArrayViewMut1<'_, T>, mut fixed: ArrayViewMut1<'_, bool>, shares: usize) {
    let mut open = Vec::from_iter((0..z.len()).filter(|&i| !fixed[i]));
    let doubt = |i: usize| z[i].wide().min(1.0 - z[i].wide());
    open.sort_by(|&i, &j| doubt(i).total_cmp(&doubt(j)));
    for &i in &open[..open.len().div_ceil(shares)] {
        (z[i], fixed[i]) = (z[i].round(), true);
    }
}
