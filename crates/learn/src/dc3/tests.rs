//! The gradient through completion and correction, against finite differences.

use karush_expr::Products;
use ndarray::Array2;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::{Method, testing};

#[test]
fn the_gradient_in_the_weights_matches_finite_differences() -> Result<()> {
    testing::check_gradient(&Method::Dc3(Dc3 { width: 4, unroll: 2, ..Dc3::default() }), 0.3)
}

/// The nonlinear equality completes a variable without bounds, one with bounds, or nothing.
#[test]
fn the_gradient_in_the_outputs_matches_finite_differences() -> Result<()> {
    const SHIFT: f32 = 1.0 / (1 << 18) as f32;
    let (family, mut rng) = (testing::family()?, ChaCha8Rng::seed_from_u64(2));
    let data = Array2::from_shape_simple_fn((60, 6), || rng.random_range(-0.6..0.1));
    let instances = Instances::new(&family, &[("x", data.view().into_dyn())])?;
    let (products, settings) = (Products::new(&family)?, Dc3 { unroll: 4, slack: 1e-6, ..Dc3::default() });
    for completed in [&[3][..], &[0], &[]] {
        let mut constants = Constants::default();
        constants.insert_indices(partition::ROWS, &[0][..completed.len()]);
        constants.insert_indices(partition::COMPLETED, completed);
        let partition = Partition::new(&family, &constants)?;
        let (mut completion, mut corrected) = (Completion::new(&family, &partition), 0);
        for instance in 0..instances.count() {
            let outputs: Vec<_> =
                partition.free.iter().map(|free| rng.random_range(-0.55..0.55) / free.width as f32).collect();
            let path = Head::new(&mut completion, &instances, instance, &outputs)?
                .path(&mut completion, &settings)?;
            corrected += usize::from(path.len() > 4);
            let mut loss = |outputs: &[f32]| {
                let head = Head::new(&mut completion, &instances, instance, outputs)?;
                head.loss(&mut completion, &mut products.probe(&instances, &[instance]), &settings, 0.7)
            };
            for (k, ours) in loss(&outputs)?.1.into_iter().enumerate() {
                let mut at =
                    |shift: f32| loss(&[&outputs[..k], &[outputs[k] + shift], &outputs[k + 1..]].concat());
                let span = f64::from(outputs[k] + SHIFT) - f64::from(outputs[k] - SHIFT);
                let theirs = (at(SHIFT)?.0 - at(-SHIFT)?.0) / span;
                assert!(
                    (ours - theirs).abs() < 1e-4 * (1.0 + theirs.abs()),
                    "{completed:?}, instance {instance}: {ours} against {theirs}"
                );
            }
        }
        assert!(corrected >= 4, "only {corrected} cases take every step of the correction");
    }
    Ok(())
}
