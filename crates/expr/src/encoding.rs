//! A family as plain data: what the Python tracer writes, and what a model file holds.

use karush_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::{Family, Graph, Op, Problem};

/// A family without its derivatives.
#[derive(Clone, Debug)]
pub struct Encoded {
    /// JSON: the operations, and the parts that their nodes play.
    pub text: String,
    /// The pool that constants read.
    pub numbers: Vec<f64>,
    /// The pool that gathers and scatters read.
    pub indices: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    problem: Problem,
    ops: Vec<Op>,
}

impl Family {
    /// The family as it was given.
    pub fn encode(&self) -> Encoded {
        let (graph, [ops, numbers, indices]) = (&self.graph, self.given);
        let document = Document { problem: self.problem.clone(), ops: graph.ops[..ops].to_vec() };
        Encoded {
            text: serde_json::to_string(&document).expect("a document holds only names and counts"),
            numbers: graph.numbers[..numbers].to_vec(),
            indices: graph.indices[..indices].to_vec(),
        }
    }

    /// Rebuilds a family. Nothing in `encoded` is trusted.
    pub fn decode(encoded: Encoded) -> Result<Self> {
        let Document { problem, ops } = serde_json::from_str(&encoded.text)
            .map_err(|error| Error::Input(format!("the family is malformed: {error}")))?;
        Self::new(Graph::restore(ops, encoded.numbers, encoded.indices)?, problem)
    }
}
