//! The interior-point method and its linear algebra, against planted answers.

mod linearized;
mod outcomes;
mod planted;
mod smooth;
