//! The linear part of a prediction, and the size of what it leaves to the network.
//!
//! ```text
//! target = mean + deviation * ((1, features) map + spread * output)    with the map and spread of one basin
//! ```

use faer::{Mat, MatRef};
use karush_core::{Result, require};

use super::basins::{Sample, rows};
use crate::constants::Constants;
use crate::statistics::{largest, mean};

const MEANS: &str = "baseline.means";
const DEVIATIONS: &str = "baseline.deviations";
const MAPS: &str = "baseline.maps";
const SPREADS: &str = "baseline.spreads";
/// With more features than this, a map is only a constant.
const MAX_FEATURES: usize = 1000;

pub struct Baseline<'c> {
    means: &'c [f64],
    deviations: &'c [f64],
    /// For each basin, a column-major matrix with a column per target.
    maps: &'c [f64],
    spreads: &'c [f64],
    features: usize,
}

/// The features and the targets of some instances, a row each.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub features: &'a [f32],
    pub targets: &'a [f64],
    pub count: usize,
    /// The first targets, which belong to the variables. They alone tell basins apart.
    pub variables: usize,
}

impl<'c> Baseline<'c> {
    /// Adds at most `basins` maps to `constants`.
    pub fn fit(given: Rows, basins: usize, constants: &mut Constants) -> Result<()> {
        let (count, width) = (given.count, given.targets.len() / given.count);
        let raw = MatRef::from_row_major_slice(given.targets, count, width);
        let means: Vec<_> = raw.col_iter().map(|column| mean(column.iter().copied())).collect();
        let deviation = |j: usize| mean(raw.col(j).iter().map(|entry| (entry - means[j]).powi(2))).sqrt();
        // A target that moves only by rounding must not be blown up to unit size.
        let least = 1e-6 * largest((0..given.variables).map(deviation)) + f64::MIN_POSITIVE.sqrt();
        let deviations: Vec<_> =
            (0..width).map(|j| deviation(j).max(least + 1e-9 * means[j].abs())).collect();

        let (features, targets) = (design(given.features, count), standardized(given, &means, &deviations));
        let sample = Sample { features: features.as_ref(), targets: targets.as_ref() };
        let (mut maps, mut spreads) = (Vec::new(), Vec::new());
        for members in (Sample { targets: targets.subcols(0, given.variables), ..sample }).basins(basins)? {
            let map = sample.fit(&members);
            let misses = rows(sample.features, &members) * &map - rows(sample.targets, &members);
            let spread = |j: usize| misses.col(j).norm_l2() / (members.len().max(1) as f64).sqrt();
            let least = 0.3 * mean((0..width).map(spread)) + 1e-9;
            spreads.extend((0..width).map(|j| spread(j).max(least)));
            maps.extend(map.col_iter().flat_map(|column| column.iter().copied()));
        }
        for (name, entries) in [(MEANS, means), (DEVIATIONS, deviations), (MAPS, maps), (SPREADS, spreads)] {
            constants.insert(name, entries);
        }
        Ok(())
    }

    pub fn new(features: usize, targets: usize, constants: &'c Constants) -> Result<Self> {
        let basins = constants.any(SPREADS)?.len() / targets;
        require!(basins > 0, "the model has no basin");
        Ok(Self {
            means: constants.get(MEANS, targets)?,
            deviations: constants.get(DEVIATIONS, targets)?,
            maps: constants.get(MAPS, basins * targets * (1 + used(features)))?,
            spreads: constants.get(SPREADS, basins * targets)?,
            features: used(features),
        })
    }

    pub fn basins(&self) -> usize {
        self.spreads.len() / self.means.len()
    }

    fn map(&self, basin: usize) -> MatRef<'c, f64> {
        let (height, width) = (1 + self.features, self.means.len());
        MatRef::from_column_major_slice(&self.maps[basin * height * width..][..height * width], height, width)
    }

    fn spreads(&self, basin: usize) -> &[f64] {
        &self.spreads[basin * self.means.len()..][..self.means.len()]
    }

    /// A column for each instance: the map of its basin, applied to its row of `design`.
    fn apply(&self, design: &Mat<f64>, basins: &[usize]) -> Mat<f64> {
        if basins.iter().all(|&basin| basin == basins[0]) {
            return self.map(basins[0]).transpose() * design.transpose();
        }
        let mut linear = Mat::zeros(self.means.len(), basins.len());
        for basin in 0..self.basins() {
            let members: Vec<_> = (0..basins.len()).filter(|&row| basins[row] == basin).collect();
            let own = self.map(basin).transpose() * rows(design.as_ref(), &members).transpose();
            members.iter().zip(own.col_iter()).for_each(|(&row, own)| linear.col_mut(row).copy_from(own));
        }
        linear
    }

    /// For each instance its basin, and the output that would give its target.
    pub fn outputs(&self, given: Rows) -> Vec<(usize, Vec<f32>)> {
        let (features, targets) =
            (design(given.features, given.count), standardized(given, self.means, self.deviations));
        let sample = Sample { features: features.as_ref(), targets: targets.subcols(0, given.variables) };
        let nearest =
            sample.nearest((0..self.basins()).map(|basin| self.map(basin).subcols(0, given.variables)));
        let basins: Vec<_> = nearest.iter().map(|&(basin, _)| basin).collect();
        let misses = targets.transpose() - self.apply(&features, &basins);
        let output = |(row, &basin): (usize, &usize)| {
            let pairs = misses.col_as_slice(row).iter().zip(self.spreads(basin));
            (basin, pairs.map(|(miss, spread)| (miss / spread) as f32).collect())
        };
        basins.iter().enumerate().map(output).collect()
    }

    /// A column for each instance: its target, given its basin and its output.
    pub fn targets(&self, features: &[f32], chosen: &[(usize, &[f32])]) -> Mat<f64> {
        let basins: Vec<_> = chosen.iter().map(|&(basin, _)| basin).collect();
        let mut targets = self.apply(&design(features, chosen.len()), &basins);
        for (row, &(basin, outputs)) in chosen.iter().enumerate() {
            let rests =
                outputs.iter().zip(self.spreads(basin)).map(|(&output, spread)| spread * f64::from(output));
            let units = self.means.iter().zip(self.deviations);
            for ((target, rest), (mean, deviation)) in
                targets.col_as_slice_mut(row).iter_mut().zip(rests).zip(units)
            {
                *target = mean + deviation * (*target + rest);
            }
        }
        targets
    }
}

/// How many of the features a map uses.
fn used(features: usize) -> usize {
    if features <= MAX_FEATURES { features } else { 0 }
}

/// `(1, features)`, a row for each instance.
fn design(features: &[f32], count: usize) -> Mat<f64> {
    let width = features.len() / count;
    Mat::from_fn(count, 1 + used(width), |i, k| if k == 0 { 1.0 } else { features[i * width + k - 1].into() })
}

fn standardized(given: Rows, means: &[f64], deviations: &[f64]) -> Mat<f64> {
    Mat::from_fn(given.count, means.len(), |i, j| {
        (given.targets[i * means.len() + j] - means[j]) / deviations[j]
    })
}
