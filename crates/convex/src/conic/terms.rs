//! The size of the terms in each optimality condition at a point, and the units that those suggest.

use karush_core::dense::Vector;

use crate::canonical::ConeInstance;

/// Units in which slacks and multipliers are about as large as each other. Those of the variables and the
/// rows are the instance's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Units {
    /// The factor on the cost.
    pub cost: f64,
    /// The size of a typical slack, and so of a typical multiplier.
    pub length: f64,
}

#[derive(Default)]
pub struct Terms {
    /// `Qx + A'dual` and `Ax`, in the caller's units.
    pub gradient: Vector,
    pub values: Vector,
    /// The balanced size of each equation's terms, its constant among them, with a factor of one on the cost.
    pub gradient_sizes: Vector,
    pub row_sizes: Vector,
    pub units: Units,
}

impl Terms {
    /// `x` and `dual` must be padded.
    pub fn measure(&mut self, instance: &ConeInstance<'_>, x: &[f64], dual: &[f64]) {
        let Self { gradient, values, gradient_sizes, row_sizes, .. } = self;
        let scaling = instance.scaling();
        for (vector, len) in [
            (&mut *gradient, x.len()),
            (gradient_sizes, x.len()),
            (values, dual.len()),
            (row_sizes, dual.len()),
        ] {
            vector.reset(len, 0.0);
        }
        instance.cost.multiply(x, &mut self.gradient, &mut self.gradient_sizes);
        instance.rows.multiply_transposed(dual, &mut self.gradient, &mut self.gradient_sizes);
        instance.rows.multiply(x, &mut self.values, &mut self.row_sizes);
        for (j, size) in self.gradient_sizes[..instance.variables()].iter_mut().enumerate() {
            *size = (*size + instance.q[j].abs()) * scaling.variables[j];
        }
        for (i, size) in self.row_sizes[..instance.cones.rows()].iter_mut().enumerate() {
            *size =
                if instance.is_unlimited(i) { 0.0 } else { (*size + instance.b[i].abs()) * scaling.rows[i] };
        }
        self.units = self.choose_units(instance, x, dual);
    }

    /// Each row counts as much as its multiplier, and each gradient as much as its variable. So neither a
    /// loose limit nor a high price that is never paid has a say. Where all is zero, the data's least entry
    /// stands in.
    fn choose_units(&self, instance: &ConeInstance<'_>, x: &[f64], dual: &[f64]) -> Units {
        let (scaling, n, m) = (instance.scaling(), instance.variables(), instance.cones.rows());
        let force = weighted_mean((0..n).map(|j| (x[j] / scaling.variables[j], self.gradient_sizes[j])));
        let length = weighted_mean((0..m).map(|i| (dual[i] / scaling.rows[i], self.row_sizes[i])));
        let least_force = least((0..n).map(|j| instance.q[j] * scaling.variables[j]));
        let least_length =
            least((0..m).filter(|&i| !instance.is_unlimited(i)).map(|i| instance.b[i] * scaling.rows[i]));
        let (force, length) = (force.max(least_force), length.max(least_length));
        let (force, length) = (
            if least_force > 0.0 { force } else { force.max(length / scaling.cost) },
            if least_length > 0.0 { length } else { length.max(force * scaling.cost) },
        );
        if (length / force).is_normal() {
            Units { cost: length / force, length }
        } else {
            Units { cost: scaling.cost, length: 1.0 }
        }
    }
}

/// The mean of `(weight, value)` pairs, by the size of the weights. Zero if there are none.
fn weighted_mean(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, total) =
        pairs.fold((0.0, 0.0), |(sum, total), (w, value)| (sum + w.abs() * value, total + w.abs()));
    if total > 0.0 { sum / total } else { 0.0 }
}

/// The least magnitude that is not zero, if there is one.
fn least(entries: impl Iterator<Item = f64>) -> f64 {
    entries.filter(|entry| *entry != 0.0).map(f64::abs).reduce(f64::min).unwrap_or(0.0)
}
