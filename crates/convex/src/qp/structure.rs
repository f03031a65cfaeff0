//! What a batch's matrices have in common: rows that are really bounds, and sparsity.
//!
//! An entry counts as zero only if it is zero in every instance, so one structure serves the whole batch.

use std::sync::Arc;

use karush_core::dense::vectorized;

use super::data::{Data, MatrixInput};
use crate::canonical::{Pattern, Sizes};

/// A matrix is kept sparse if at most one entry in this many is nonzero.
const SPARSE: usize = 8;

/// A side that bounds one variable: `coefficient * x[variable] <= limit`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub side: usize,
    pub variable: usize,
    /// Where the coefficient is among the entries of `G`. It is -1 for `lb` and 1 for `ub`.
    pub entry: usize,
}

/// Builds a sparse matrix from up to two inputs: `values[slot] += inputs[source][entry]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Gather {
    pub pattern: Arc<Pattern>,
    /// For each input, `(slot, entry)`.
    pub moves: [Vec<(usize, usize)>; 2],
}

/// How the caller's problem maps to the canonical one.
#[derive(Clone, Debug, PartialEq)]
pub struct Structure {
    pub sizes: Sizes,
    /// The rows of `G` that are the inequality rows of `C`.
    pub general: Vec<usize>,
    /// How many rows of `A`, from the first, are equalities. Only a cone program has others.
    pub true_equalities: usize,
    /// Every other side.
    pub bounds: Vec<Bound>,
    /// `Q + Q'` from `Q` as both inputs, or none if it is dense.
    pub cost: Option<Gather>,
    /// `C` from `G` and `A`, or none if it is dense.
    pub rows: Option<Gather>,
}

impl Structure {
    /// With `smoothed`, rows stay rows: two bounds on a variable would merge, but their barriers would not.
    pub fn new(data: &Data<'_>, smoothed: bool) -> Self {
        let (dims, parts) = (data.dims, &data.parts);
        let mut bounds = parts.G.as_ref().filter(|_| !smoothed).map_or_else(Vec::new, single_entry_rows);
        bounds.retain(|bound| data.is_hard(bound.side));
        let mut place = vec![Some(0); dims.inequalities];
        bounds.iter().for_each(|bound| place[bound.side] = None);
        let general = (0..dims.inequalities).filter(|&row| place[row].is_some()).collect::<Vec<_>>();
        general.iter().enumerate().for_each(|(k, &row)| place[row] = Some(k));
        for sides in [dims.lower_sides(), dims.upper_sides()] {
            bounds.extend(sides.enumerate().map(|(variable, side)| Bound { side, variable, entry: 0 }));
        }
        let sizes = Sizes {
            variables: dims.variables,
            inequalities: general.len(),
            equalities: dims.equalities,
            bounded: !bounds.is_empty(),
        };
        Self {
            sizes,
            true_equalities: dims.equalities,
            cost: sparse_cost(data),
            rows: sparse_rows(data, sizes, &place),
            general,
            bounds,
        }
    }
}

/// The rows that have exactly one entry.
fn single_entry_rows(matrix: &MatrixInput<'_>) -> Vec<Bound> {
    let [rows, columns] = matrix.shape;
    let bound = |entry| {
        let (side, variable) = matrix.position(entry);
        Bound { side, variable, entry }
    };
    if let Some(pattern) = matrix.pattern {
        let mut counts = vec![0usize; rows];
        pattern.rows.iter().for_each(|&row| counts[row] += 1);
        return (0..pattern.rows.len())
            .filter(|&entry| counts[pattern.rows[entry]] == 1)
            .map(bound)
            .collect();
    }
    let only_entry = |row: usize| {
        let mut only = None;
        for item in matrix.values.items() {
            let nonzero = item[row * columns..][..columns].iter().enumerate().filter(|(_, v)| **v != 0.0);
            for (column, _) in nonzero {
                if *only.get_or_insert(column) != column {
                    return None;
                }
            }
        }
        only.map(|column| row * columns + column)
    };
    (0..rows).filter_map(only_entry).map(bound).collect()
}

/// The entries that are nonzero in some instance, or none if a dense input has more than `most`.
fn nonzero_entries(matrix: Option<&MatrixInput<'_>>, most: usize) -> Option<Vec<usize>> {
    let Some(matrix) = matrix else { return Some(Vec::new()) };
    if let Some(pattern) = matrix.pattern {
        return Some((0..pattern.rows.len()).collect());
    }
    let first = matrix.values.items().next().unwrap_or_default();
    if first.iter().filter(|value| **value != 0.0).nth(most).is_some() {
        return None;
    }
    let mut bits = vec![0u64; first.len()];
    vectorized(
        #[inline(always)]
        || {
            for item in matrix.values.items() {
                // The shift drops the sign, which a zero may have.
                bits.iter_mut().zip(item).for_each(|(seen, value)| *seen |= value.to_bits() << 1);
            }
        },
    );
    let entries = (0..first.len()).filter(|&entry| bits[entry] != 0).collect::<Vec<_>>();
    (entries.len() <= most).then_some(entries)
}

fn sparse_cost(data: &Data<'_>) -> Option<Gather> {
    let (cost, n) = (data.parts.Q.as_ref(), data.dims.variables);
    let entries = nonzero_entries(cost, n.max(n.saturating_mul(n) / SPARSE))?;
    let placed = entries.iter().filter_map(|&entry| Some((cost?.position(entry), entry)));
    Some(Gather::new(n, placed.flat_map(|((i, j), entry)| [(j, i, 0, entry), (i, j, 1, entry)]).collect()))
}

/// `place` gives the row of `C` for each row of `G`.
fn sparse_rows(data: &Data<'_>, sizes: Sizes, place: &[Option<usize>]) -> Option<Gather> {
    let matrices = [data.parts.G.as_ref(), data.parts.A.as_ref()];
    let any_sparse = matrices.iter().flatten().any(|matrix| matrix.pattern.is_some());
    let bounds = data.dims.inequalities - sizes.inequalities;
    let most = if any_sparse { usize::MAX } else { bounds + sizes.rows() * sizes.variables / SPARSE };
    let found = [nonzero_entries(matrices[0], most)?, nonzero_entries(matrices[1], most)?];
    if found[0].len() + found[1].len() > most {
        return None;
    }
    let mut placed = Vec::new();
    for (source, matrix) in matrices.iter().enumerate() {
        placed.extend(found[source].iter().filter_map(|&entry| {
            let (row, column) = matrix.as_ref()?.position(entry);
            Some((column, if source == 0 { place[row]? } else { sizes.inequalities + row }, source, entry))
        }));
    }
    Some(Gather::new(sizes.variables, placed))
}

impl Gather {
    /// From `(column, row, source, entry)` in any order.
    fn new(columns: usize, mut placed: Vec<(usize, usize, usize, usize)>) -> Self {
        placed.sort_unstable();
        let mut pattern = Pattern { starts: vec![0; columns + 1], rows: Vec::new() };
        let mut moves = [Vec::new(), Vec::new()];
        for position in placed.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            position
                .iter()
                .for_each(|&(_, _, source, entry)| moves[source].push((pattern.rows.len(), entry)));
            pattern.starts[position[0].0 + 1] += 1;
            pattern.rows.push(position[0].1);
        }
        (0..columns).for_each(|j| pattern.starts[j + 1] += pattern.starts[j]);
        Self { pattern: Arc::new(pattern), moves }
    }
}
