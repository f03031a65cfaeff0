//! Optimization inside machine learning: differentiate through a solver, or learn one.
//!
//! # Solving and differentiating a QP
//!
//! ```
#![doc = include_str!("../examples/qp.rs")]
//! ```
//!
//! # Where to start
//!
//! | Task | Start at |
//! | --- | --- |
//! | Linear and quadratic programs | [`Qp`], with [`Qp::vjp`] and [`Qp::jvp`] for derivatives |
//! | Cone programs | [`ConeProgram`] and [`Cones`] |
//! | Smooth nonlinear problems | A [`Family`] written in [`expr`], and [`nonlinear::solve`] |
//! | Training a solver for a family | [`learn`] |
//! | Running a solver that Python or the command line saved | [`Solver::load`] |
//! | Reading MPS, QPS, CBF and SDPA files | [`read::Mps`] and [`read::Conic`] |
//! | A differentiable MAXSAT layer | [`SatNet`] |
//! | MaxCut and MAXSAT, with a proven bound | [`maxcut`] and [`maxsat`] |
//!
//! # Conventions
//!
//! - Arrays are those of [`ndarray`], which is re-exported so that its version matches. Leading axes are
//!   batch axes and broadcast. An input without them is shared, and its gradient is the sum over the batch.
//! - An answer is checked on the caller's own data before it is called [`Status::Solved`]. By default any
//!   other status is an [`Error::Unsolved`]; [`OnFailure`] asks for a status per instance instead.
//! - A batch is spread over [`num_threads`] threads, whose number changes no answer. [`interrupt`] stops a
//!   call early.
//! - Vector instructions are chosen at run time, so no `target-cpu` flag is needed. Build with `--release`.

pub use karush_convex::{
    Cache, Certificate, ConeOutputs, ConeParts, ConePoint, ConeProgram, ConeSolution, Cones, Coordinates,
    Cotangent, Gradients, Operand, Options, Outputs, Parts, Point, Qp, QpSolution, Reuse, Tangent,
    parameters,
};
pub use karush_core::threads::{self, num_threads, set_num_threads};
pub use karush_core::{Dual, Error, Failure, OnFailure, Result, Solution, Status, batch, interrupt};
pub use karush_expr::{Family, Instances};
pub use karush_learn::{Method, Report, Solver, Training, learn};
pub use karush_sdp::{Answer, Formula, Graph, SatNet, Search, maxcut, maxsat};
pub use ndarray;

#[doc(inline)]
pub use {
    karush_expr as expr, karush_learn as learned, karush_nonlinear as nonlinear, karush_read as read,
    karush_sdp as sdp,
};

/// The manual's Rust examples, as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/qp.md")]
struct QpPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/cones.md")]
struct ConePage;
