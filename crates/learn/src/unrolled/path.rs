//! The iterates of a few instances, as an LSTM moves them. Bounds hold exactly: every step is projected.

use karush_expr::{Family, Instances, Probe};

use super::{OUTPUT_SCALE, Window};
use crate::probing::move_to_start;

/// How often a step that leaves the functions' domain is halved, before it is dropped.
const HALVINGS: i32 = 8;

pub struct Path<'f> {
    pub family: &'f Family,
    pub probe: Probe<'f>,
    /// One point per instance, end to end.
    pub points: Vec<f64>,
    previous: Vec<f64>,
    /// For each instance, the share of the last step that it took.
    shares: Vec<f64>,
}

impl<'f> Path<'f> {
    /// Begins at the family's start.
    pub fn new(instances: &Instances<'f>, chosen: &[usize]) -> Self {
        let family = instances.family();
        let mut probe = Probe::new(family);
        let points = move_to_start(&mut probe, instances, chosen);
        Self { family, probe, previous: points.clone(), points, shares: vec![1.0; chosen.len()] }
    }

    /// `y <- project(y + share * OUTPUT_SCALE * output)`, where the share is 1 unless that leaves the domain.
    /// `observe` sees each point that is tried, and tells for each instance whether all is finite there.
    pub fn advance(&mut self, outputs: &[f32], mut observe: impl FnMut(&mut Probe) -> Vec<bool>) {
        std::mem::swap(&mut self.points, &mut self.previous);
        self.shares.fill(1.0);
        let variables = self.family.variables();
        for halving in 0..=HALVINGS + 1 {
            let lanes = self.points.chunks_mut(variables).zip(self.previous.chunks(variables));
            for (((point, previous), outputs), share) in
                lanes.zip(outputs.chunks(variables)).zip(&self.shares)
            {
                for ((y, before), &output) in point.iter_mut().zip(previous).zip(outputs) {
                    *y = before + share * OUTPUT_SCALE * f64::from(output);
                }
            }
            self.family.project(&mut self.points);
            self.probe.move_to(&self.points);
            let defined = observe(&mut self.probe);
            if defined.iter().all(|&defined| defined) {
                return;
            }
            for (share, _) in self.shares.iter_mut().zip(defined).filter(|(_, defined)| !defined) {
                *share = if halving < HALVINGS { *share / 2.0 } else { 0.0 };
            }
        }
    }

    /// Records the last step, given the loss's derivative in the points that it reached.
    pub fn record(&self, derivatives: &[f32], window: &mut Window) {
        let (lb, ub) = self.family.bounds();
        window.derivatives.extend(derivatives);
        for (point, share) in self.points.chunks(lb.len()).zip(&self.shares) {
            let gain = (share * OUTPUT_SCALE) as f32;
            let inside = point.iter().zip(lb).zip(ub).map(|((y, low), high)| low < y && y < high);
            window.gains.extend(inside.map(|inside| inside.then_some(gain)));
        }
    }
}

/// Zeroes `inputs` unless they are all finite, and tells whether they were.
pub fn keep_finite(inputs: &mut [f32]) -> bool {
    let finite = inputs.iter().all(|input| input.is_finite());
    if !finite {
        inputs.fill(0.0);
    }
    finite
}
