//! A batch's outputs, split among threads.

use karush_core::{Dual, Solution, Status};
use ndarray::ArrayD;

use super::data::Dims;
use super::groups::scatter;
use super::{QpSolution, contact};
use crate::lockstep::Group;

/// The outputs of consecutive instances.
pub struct Piece<'a> {
    pub x: &'a mut [f64],
    pub value: &'a mut [f64],
    pub dual: Dual<&'a mut [f64]>,
    pub violation: &'a mut [f64],
    pub contact: &'a mut [i8],
    pub status: &'a mut [Status],
    pub residual: &'a mut [f64],
    pub iterations: &'a mut [u32],
}

impl<'a> Piece<'a> {
    pub fn all(result: &'a mut QpSolution) -> Self {
        fn flat<T>(array: &mut ArrayD<T>) -> &mut [T] {
            array.as_slice_mut().expect("outputs are contiguous")
        }
        let Solution { x, value, dual: Dual { eq, ineq, lb, ub }, status, residual, iterations, .. } =
            &mut result.solution;
        Self {
            x: flat(x),
            value: flat(value),
            dual: Dual { eq, ineq, lb, ub }.map(flat),
            violation: flat(&mut result.violation),
            contact: flat(&mut result.contact),
            status: flat(status),
            residual: flat(residual),
            iterations: flat(iterations),
        }
    }

    /// Takes up to `count` instances from the front.
    #[inline(always)]
    pub fn split_off(&mut self, count: usize, dims: Dims) -> Self {
        fn front<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
            rest.split_off_mut(..len).expect("outputs have a row per instance")
        }
        let count = count.min(self.status.len());
        Self {
            x: front(&mut self.x, count * dims.variables),
            value: front(&mut self.value, count),
            dual: Dual {
                eq: front(&mut self.dual.eq, count * dims.equalities),
                ineq: front(&mut self.dual.ineq, count * dims.inequalities),
                lb: front(&mut self.dual.lb, count * dims.variables),
                ub: front(&mut self.dual.ub, count * dims.variables),
            },
            violation: front(&mut self.violation, count * dims.inequalities),
            contact: front(&mut self.contact, count * dims.sides()),
            status: front(&mut self.status, count),
            residual: front(&mut self.residual, count),
            iterations: front(&mut self.iterations, count),
        }
    }

    /// Stores one lane of a group as this piece's only instance.
    #[inline]
    pub fn store_lane(self, group: &Group, lane: usize, dims: Dims) {
        let (eq, sides) = group.y.split_at(dims.equalities);
        (self.status[0], self.value[0]) = (Status::Solved, group.objective.0[lane]);
        (self.residual[0], self.iterations[0]) = (group.residual.0[lane], group.iterations.0[lane] as u32);
        scatter(&group.x, lane, self.x);
        scatter(eq, lane, self.dual.eq);
        scatter(sides, lane, self.dual.ineq);
        scatter(&sides[dims.lower_sides()], lane, self.dual.lb);
        scatter(&sides[dims.upper_sides()], lane, self.dual.ub);
        self.contact
            .iter_mut()
            .zip(sides)
            .for_each(|(out, y)| *out = i8::from(y.0[lane] > 0.0) * contact::ACTIVE);
    }
}
