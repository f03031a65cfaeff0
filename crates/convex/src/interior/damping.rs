//! The regularization of the steps, steered by the errors that it causes.
//!
//! Added stiffness leaves an error in the dual equations, and added compliance one in the primal ones. The
//! side with the larger error gets less. But the factorization is stable only while their product stays
//! above the rounding unit (Saunders), so when pivots are lost the other side gets more, and if that
//! happens again the factorization changes to twice the digits.

use crate::kkt::{Regularization, System};

/// The range of each share of a unit.
const LEAST: f64 = 1e-18;
const MOST: f64 = 1e-6;

#[derive(Debug)]
pub struct Damping {
    /// The shares of a unit of stiffness and of compliance.
    shares: [f64; 2],
    /// The steps that were inaccurate for lack of digits.
    unstable: u32,
}

impl Default for Damping {
    fn default() -> Self {
        Self { shares: [1e-10, 1e-8], unstable: 0 }
    }
}

impl Damping {
    pub fn regularization(&self, balance: f64) -> Regularization {
        Regularization { stiffness: self.shares[0] * balance, compliance: self.shares[1] / balance, balance }
    }

    /// Learns from a step whose dual and primal errors were these multiples of what is harmless.
    pub fn adapt(&mut self, errors: [f64; 2], stable: bool, system: &mut System) {
        let worse = usize::from(errors[1] > errors[0]);
        if errors[worse] <= 10.0 {
            return;
        }
        self.shares[worse] = (self.shares[worse] / 10.0).max(LEAST);
        if !stable {
            self.shares[1 - worse] = (10.0 * self.shares[1 - worse]).min(MOST);
            self.unstable += 1;
            if self.unstable == 3 && system.sharpen() {
                self.shares = [1e-13; 2];
            }
        }
    }
}
