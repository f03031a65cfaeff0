//! The caller's arrays, with their shapes checked against each other.

use std::ops::Range;

use karush_core::batch::{Input, Items, Tuple, broadcast, entries};
use karush_core::{Error, Result, require};
use ndarray::ArrayViewD;

use super::{Coordinates, Operand, Parts, Qp};

/// The most variables or rows in one problem.
const MAX_LENGTH: usize = 100_000_000;

/// The sizes of the caller's problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dims {
    pub variables: usize,
    pub inequalities: usize,
    pub equalities: usize,
    /// The number of lower bounds: zero if `lb` is absent, else one per variable.
    pub lower: usize,
    /// The number of upper bounds.
    pub upper: usize,
    /// The number of penalties: zero if `soft` is absent, else one per inequality row.
    pub soft: usize,
}

impl Dims {
    /// A *side* is a one-sided constraint: the inequality rows, then the lower bounds, then the upper ones.
    pub fn sides(self) -> usize {
        self.inequalities + self.lower + self.upper
    }

    pub fn lower_sides(self) -> Range<usize> {
        self.inequalities..self.inequalities + self.lower
    }

    pub fn upper_sides(self) -> Range<usize> {
        self.inequalities + self.lower..self.sides()
    }
}

/// A matrix input. An item of `values` holds its entries in row-major order, or those of its pattern.
#[derive(Clone, Debug)]
pub struct MatrixInput<'a> {
    pub values: Input<'a>,
    pub shape: [usize; 2],
    pub pattern: Option<Coordinates<'a>>,
}

impl<'a> MatrixInput<'a> {
    fn new(name: &'a str, operand: &'a Operand<'_>, variables: usize) -> Result<Self> {
        let matrix = match operand {
            Operand::Dense(array) => {
                let values = Input::new(name, array.view(), 2)?;
                Self { shape: [values.item_shape()[0], values.item_shape()[1]], values, pattern: None }
            }
            Operand::Sparse(pattern, values) => {
                let Coordinates { shape, rows, columns } = *pattern;
                let inside = rows.iter().all(|&i| i < shape[0]) && columns.iter().all(|&j| j < shape[1]);
                require!(
                    rows.len() == columns.len() && inside,
                    "{name} has indices outside {}",
                    Tuple(&shape)
                );
                Self {
                    values: Input::of_shape(name, values.view(), &[rows.len()])?,
                    shape,
                    pattern: Some(*pattern),
                }
            }
        };
        let shape = Tuple(&matrix.shape);
        require!(
            matrix.shape[1] == variables,
            "{name} is {shape}, but q has {variables} entries: one per column"
        );
        require!(matrix.shape[0] <= MAX_LENGTH, "{name} is {shape}, past the limit of {MAX_LENGTH} rows");
        Ok(matrix)
    }

    /// The row and column of entry `k` of an item.
    #[inline]
    pub fn position(&self, k: usize) -> (usize, usize) {
        match self.pattern {
            Some(pattern) => (pattern.rows[k], pattern.columns[k]),
            None => (k / self.shape[1], k % self.shape[1]),
        }
    }
}

/// A checked batch of problems.
#[derive(Debug)]
pub struct Data<'a> {
    pub parts: Parts<Option<MatrixInput<'a>>, Option<Input<'a>>>,
    pub dims: Dims,
    pub batch: Vec<usize>,
    /// The number of instances.
    pub count: usize,
}

impl<'a> Data<'a> {
    pub fn new(qp: &'a Qp<'_>) -> Result<Self> {
        let given = &qp.parts;
        let q =
            Input::new("q", given.q.as_ref().ok_or_else(|| Error::Input("q is required".into()))?.view(), 1)?;
        let variables = q.item_shape()[0];
        require!(
            (1..=MAX_LENGTH).contains(&variables),
            "q must have 1 to {MAX_LENGTH} entries, not {variables}"
        );
        let matrix = |name, operand: &'a Option<_>| {
            operand.as_ref().map(|o| MatrixInput::new(name, o, variables)).transpose()
        };
        let (cost, inequalities, equalities) =
            (matrix("Q", &given.Q)?, matrix("G", &given.G)?, matrix("A", &given.A)?);
        if let Some(cost) = &cost {
            require!(cost.shape[0] == variables, "Q must be square, but is {}", Tuple(&cost.shape));
        }
        require!(given.soft.is_none() || given.G.is_some(), "soft prices the rows of G, which is not given");
        let rows = |matrix: &Option<MatrixInput<'_>>| matrix.as_ref().map_or(0, |matrix| matrix.shape[0]);
        let parts = Parts {
            q: Some(q),
            h: right_side("h", &given.h, "G", &inequalities)?,
            b: right_side("b", &given.b, "A", &equalities)?,
            lb: per_entry("lb", &given.lb, variables)?,
            ub: per_entry("ub", &given.ub, variables)?,
            soft: per_entry("soft", &given.soft, rows(&inequalities))?,
            Q: cost,
            G: inequalities,
            A: equalities,
        };
        let len = |input: &Option<Input<'_>>| input.as_ref().map_or(0, |input| input.item_shape()[0]);
        let (lower, upper, soft) = (len(&parts.lb), len(&parts.ub), len(&parts.soft));
        let dims =
            Dims { variables, inequalities: rows(&parts.G), equalities: rows(&parts.A), lower, upper, soft };
        let batch = broadcast(inputs(&parts).into_iter().flatten())?;
        let count = batch.iter().product();
        entries("the solution", &[count, 3 * variables + 2 * dims.inequalities + dims.equalities])?;
        Ok(Self { parts, dims, batch, count })
    }

    /// `Q`, `G` and `A`.
    pub fn matrices(&self) -> [Option<&MatrixInput<'a>>; 3] {
        [&self.parts.Q, &self.parts.G, &self.parts.A].map(Option::as_ref)
    }

    /// Each input's values, in the order of [`Parts`].
    pub fn inputs(&self) -> [Option<&Input<'a>>; 9] {
        inputs(&self.parts)
    }

    /// Each input by instance. An absent one has no entries.
    pub fn items(&self) -> Parts<Items<'_>> {
        self.inputs().map(|input| input.map_or_else(Items::default, |input| input.over(&self.batch))).into()
    }

    /// Whether no instance may violate this side.
    pub fn is_hard(&self, side: usize) -> bool {
        side >= self.dims.soft
            || self.parts.soft.iter().flat_map(Input::items).all(|prices| prices[side] == f64::INFINITY)
    }

    /// The batch's shape followed by `item`.
    pub fn shape(&self, item: &[usize]) -> Vec<usize> {
        [&self.batch, item].concat()
    }
}

fn inputs<'p, 'a>(
    parts: &'p Parts<Option<MatrixInput<'a>>, Option<Input<'a>>>,
) -> [Option<&'p Input<'a>>; 9] {
    let [cost, inequalities, equalities] =
        [&parts.Q, &parts.G, &parts.A].map(|m| m.as_ref().map(|m| &m.values));
    let [q, h, b, lb, ub, soft] =
        [&parts.q, &parts.h, &parts.b, &parts.lb, &parts.ub, &parts.soft].map(Option::as_ref);
    [cost, q, inequalities, h, equalities, b, lb, ub, soft]
}

/// A vector with one entry per row of its matrix.
fn right_side<'a>(
    name: &'a str,
    vector: &'a Option<ArrayViewD<'_, f64>>,
    matrix_name: &str,
    matrix: &Option<MatrixInput<'_>>,
) -> Result<Option<Input<'a>>> {
    require!(vector.is_some() == matrix.is_some(), "{matrix_name} and {name} must be given together");
    let (Some(vector), Some(matrix)) = (vector, matrix) else { return Ok(None) };
    require!(
        vector.shape().last() == Some(&matrix.shape[0]),
        "{name} has shape {}, but {matrix_name} is {}: its last axis needs one entry per row",
        Tuple(vector.shape()),
        Tuple(&matrix.shape)
    );
    Input::new(name, vector.view(), 1).map(Some)
}

/// A vector of `len` entries, for which a scalar may stand.
pub fn per_entry<'a>(
    name: &'a str,
    vector: &'a Option<ArrayViewD<'_, f64>>,
    len: usize,
) -> Result<Option<Input<'a>>> {
    let Some(vector) = vector else { return Ok(None) };
    let repeated = if vector.ndim() == 0 { vector.broadcast(vec![len]) } else { None };
    Input::of_shape(name, repeated.unwrap_or_else(|| vector.view()), &[len]).map(Some)
}
