//! Batches of convex quadratic programs: solved, certified and differentiated.

pub mod canonical;
