//! Batches of convex quadratic and cone programs: solved, certified and differentiated.

mod active_set;
pub mod canonical;
pub mod cones;
mod conic;
mod interior;
pub mod kkt;
mod lanes;
mod lockstep;
pub mod parameters;
mod qp;

pub use cones::Cones;
pub use conic::{ConeOutputs, ConeParts, ConePoint, ConeProgram, ConeSolution};
pub use qp::{
    Cache, Certificate, Coordinates, Cotangent, Gradients, Operand, Options, Outputs, Parts, Point, Qp,
    QpSolution, Reuse, Tangent,
};
