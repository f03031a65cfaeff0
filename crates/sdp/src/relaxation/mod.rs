//! The semidefinite relaxation of a sparse quadratic function of signs, with a proven lower bound.

mod certificate;
mod cholesky;
mod descent;
mod parts;
mod quadratic;
mod rounding;

use karush_core::Result;

use self::certificate::Certifier;
use self::cholesky::{PER_MULTIPLY_ADD, ordering_seconds};
use self::descent::Descent;
use self::parts::Parts;
pub use self::quadratic::{Link, Quadratic};
pub use self::rounding::{LANES, Relaxation, Signs};
use crate::search::{Deadline, Search};

/// The relative gap at which the bound is as good as the relaxation allows.
const TIGHT: f64 = 3e-6;
/// The accuracy of a relaxation whose own optimum is not to be proven.
const LOOSE: f64 = 1e-3;
/// The seconds that a factorization may take if there is no time limit.
const UNTIMED_FACTORIZATION: f64 = 2.0;

/// The relaxation of `quadratic`, and a number that `quadratic` is proven never to fall below.
pub fn relax(quadratic: &Quadratic, search: &Search, deadline: Deadline) -> Result<(Relaxation, f64)> {
    let seconds = if deadline.left().is_finite() { 0.15 * deadline.left() } else { UNTIMED_FACTORIZATION };
    let mut descent = Descent::new(quadratic, search)?;
    let bound = if quadratic.entries() == 0 {
        descent.measure();
        f64::NEG_INFINITY
    } else if let Some(certifier) = Certifier::new(quadratic, seconds)? {
        descent.certify(certifier, TIGHT, deadline.share(0.7))?
    } else {
        descent.approach(deadline.share(0.2))?;
        bound_by_parts(quadratic, search, seconds, deadline.share(0.4))?
    };
    Ok((descent.finish(), bound.max(quadratic.termwise_bound())))
}

/// Only the relaxation, to the accuracy that rounding needs.
pub fn relax_roughly(quadratic: &Quadratic, search: &Search, deadline: Deadline) -> Result<Relaxation> {
    let mut descent = Descent::new(quadratic, search)?;
    descent.approach(deadline.share(0.2))?;
    Ok(descent.finish())
}

/// A weaker bound for a matrix that is too costly to factor, from parts that would not be even if dense.
fn bound_by_parts(quadratic: &Quadratic, search: &Search, seconds: f64, deadline: Deadline) -> Result<f64> {
    if ordering_seconds(quadratic) > seconds {
        return Ok(f64::NEG_INFINITY);
    }
    let size = (3.0 * seconds.min(UNTIMED_FACTORIZATION) / PER_MULTIPLY_ADD / quadratic.len() as f64).sqrt();
    let parts = Parts::new(quadratic, size as usize);
    // Each cycle can tighten the bound by a term or so.
    if parts.cycles(quadratic) as f64 <= LOOSE * quadratic.entries() as f64 {
        return Ok(f64::NEG_INFINITY);
    }
    let inner = quadratic.within(&parts.labels)?;
    let Some(certifier) = Certifier::new(&inner, seconds)? else { return Ok(f64::NEG_INFINITY) };
    Descent::new(&inner, search)?.certify(certifier, LOOSE, deadline)
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::random::Stream;

    /// A square lattice with couplings of random sign.
    fn lattice(side: u32) -> Quadratic {
        let mut random = Stream::Start.of(1);
        let edges = (0..side * side).flat_map(|i| [1, side].map(|step| (i, (i + step) % (side * side))));
        let terms = Vec::from_iter(edges.map(|(i, j)| (i, j, if random.random() { 1.0 } else { -1.0 })));
        Quadratic::new((side * side) as usize, terms.into_iter()).unwrap()
    }

    #[test]
    fn parts_give_a_bound_between_the_termwise_one_and_the_relaxation() {
        let (quadratic, search) = (lattice(40), Search { sweeps: Some(0), ..Search::default() });
        let (relaxation, whole) = relax(&quadratic, &search, search.start().unwrap()).unwrap();
        let by_parts = bound_by_parts(&quadratic, &search, 1e-3, search.start().unwrap()).unwrap();
        assert!(whole <= relaxation.value && relaxation.value - whole < 1e-5 * whole.abs());
        assert!(0.9 * quadratic.termwise_bound() < by_parts && by_parts < whole, "{by_parts} {whole}");
    }

    #[test]
    fn multipliers_that_are_too_small_prove_nothing() {
        let quadratic = lattice(10);
        let mut certifier = Certifier::new(&quadratic, 1.0).unwrap().unwrap();
        assert_eq!(certifier.prove(&[1.0; 100], 0.0).unwrap(), None);
        let dominant = certifier.prove(&[4.0; 100], 1e-9).unwrap().unwrap();
        assert!((-200.001..-200.0).contains(&dominant), "{dominant}");
    }
}
