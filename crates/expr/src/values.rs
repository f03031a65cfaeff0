//! A family's functions at given points, for a whole batch.

use karush_core::{Result, batch, threads};
use ndarray::{ArrayD, ArrayViewD, Axis, Slice};

use crate::{Family, Instances, Named, Probe};

/// The most instances that are evaluated together.
const LANES: usize = 32;

/// Every array leads with the batch's axes.
#[derive(Clone, Debug)]
pub struct Values {
    /// `f`.
    pub objective: ArrayD<f64>,
    /// The gradient of `f` in the variables.
    pub gradient: ArrayD<f64>,
    /// `c`.
    pub equalities: ArrayD<f64>,
    /// `g`.
    pub inequalities: ArrayD<f64>,
}

impl Family {
    /// The objective, its gradient and the constraints at `y`, which may have batch axes of its own.
    pub fn evaluate<'a>(&'a self, y: ArrayViewD<'a, f64>, data: &Named<'a>) -> Result<Values> {
        let instances = Instances::new(self, data)?.with_points("y", y)?;
        let (variables, lanes) = (self.variables(), self.lanes(LANES));
        let width = 1 + variables + self.constraints();
        let mut table = batch::zeros("the values", instances.shape(), &[width])?;
        let pieces =
            table.as_slice_mut().expect("zeros are contiguous").chunks_mut(lanes * width).enumerate();
        threads::for_each(
            pieces,
            || Probe::new(self),
            |probe, (piece, rows)| {
                let chosen: Vec<_> = (piece * lanes..).take(rows.len() / width).collect();
                probe.load(&instances, &chosen);
                probe.move_to(
                    &chosen
                        .iter()
                        .filter_map(|&instance| instances.point(instance))
                        .collect::<Vec<_>>()
                        .concat(),
                );
                for (lane, row) in rows.chunks_mut(width).enumerate() {
                    row[0] = probe.objective().lane(lane)[0];
                    row[1..=variables].copy_from_slice(probe.objective_gradient().lane(lane));
                    row[1 + variables..].copy_from_slice(probe.constraints().lane(lane));
                }
                Ok(())
            },
        )?;
        let (last, inequalities) = (Axis(table.ndim() - 1), 1 + variables + self.equalities());
        let columns = |from: usize, to: usize| table.slice_axis(last, Slice::from(from..to)).to_owned();
        Ok(Values {
            objective: table.index_axis(last, 0).to_owned(),
            gradient: columns(1, 1 + variables),
            equalities: columns(1 + variables, inequalities),
            inequalities: columns(inequalities, width),
        })
    }
}
