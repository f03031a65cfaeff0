//! Tensor expression graphs, and the families of optimization problems written in them.
//!
//! A [`Graph`] holds operations on flat vectors. Shapes are its author's business: indexing, transposing and
//! broadcasting are all [`Op::Gather`], and sums are [`Op::Scatter`]. The operations are closed under
//! differentiation, so [`Graph::pullback`] gives more graph, and applying it twice gives a Hessian.
//!
//! A [`Family`] names the nodes that are a problem's objective and constraints. A [`Probe`] evaluates them
//! and their derivatives for several instances at once, and finds dense matrices. A [`Program`] is the
//! family compiled for sparse ones.

mod derivative;
mod elementwise;
mod encoding;
mod evaluator;
mod family;
mod graph;
mod instances;
mod op;
mod probe;
mod products;
mod scalar;
mod sensitivity;
mod structure;
mod transcendental;
mod values;

pub use elementwise::{Binary, Unary};
pub use encoding::Encoded;
pub(crate) use evaluator::Evaluator;
pub use evaluator::Lanes;
pub use family::{Family, Parameter, Problem};
pub use graph::{Graph, MAX_GRAPH_ENTRIES};
pub use instances::{Instances, Named};
pub use op::{Factor, Node, Op, Span};
pub use probe::Probe;
pub use products::{ProductProbe, Products};
pub use scalar::{Machine, Program};
pub use sensitivity::{Sensitivity, SensitivityProbe};
pub use values::Values;
