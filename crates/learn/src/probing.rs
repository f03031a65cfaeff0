//! Readying a family's probes, as every method does.

use std::sync::OnceLock;

use karush_core::Result;
use karush_expr::{Family, Instances, Probe, Products};

/// Loads the `chosen` instances and moves to their starts, which it returns end to end.
pub fn move_to_start(probe: &mut Probe, instances: &Instances, chosen: &[usize]) -> Vec<f64> {
    let mut points = vec![0.0; chosen.len() * instances.family().variables()];
    probe.load(instances, chosen);
    probe.start(&mut points);
    probe.move_to(&points);
    points
}

/// A family's second derivatives, made when training first needs them. Prediction never does.
#[derive(Default)]
pub struct LazyProducts(OnceLock<Products>);

impl LazyProducts {
    pub fn of(&self, family: &Family) -> Result<&Products> {
        match self.0.get() {
            Some(known) => Ok(known),
            None => Products::new(family).map(|made| self.0.get_or_init(|| made)),
        }
    }
}
