//! Which variables the network gives, and which the equalities then decide.

use faer::Mat;
use karush_core::dense::Table;
use karush_core::{Result, require};
use karush_expr::{Family, Instances, Probe};

use crate::constants::Constants;
use crate::probing::move_to_start;

pub const ROWS: &str = "completion.rows";
pub const COMPLETED: &str = "completion.variables";
/// A pivot below this, in rows of length 1, shows that the remaining equalities depend on the others.
const DEPENDENT: f64 = 1e-9;
/// The range that counts for a variable with no bounds.
const WIDEST: f64 = 1e3;
/// The most entries in the Jacobian, which is held as a dense matrix.
const MAX_JACOBIAN: usize = 1 << 22;

/// A square, regular block of the equalities' Jacobian, and the variables outside it.
pub struct Partition {
    /// Independent equalities. The others are left to the correction.
    pub rows: Vec<usize>,
    /// The variables that they decide.
    pub completed: Vec<usize>,
    /// The others, unless their bounds fix them.
    pub free: Vec<Free>,
}

/// A variable that the network gives.
pub struct Free {
    pub index: usize,
    pub lb: f64,
    pub ub: f64,
    /// The unit in which it is measured: half its range, or 1 if that is less.
    pub width: f64,
}

impl Partition {
    /// Chooses by pivoted QR at the start of `instance`. Columns are weighed by their variables' ranges, so
    /// that what is completed has room to move, and a fixed variable is never chosen.
    pub fn choose(instances: &Instances, instance: usize, constants: &mut Constants) -> Result<()> {
        let matrix = weighed_jacobian(instances, instance)?;
        let mut completed = independent_columns(&matrix);
        let block = Mat::from_fn(completed.len(), matrix.nrows(), |j, i| matrix[(i, completed[j])]);
        let mut rows = independent_columns(&block);
        completed.truncate(rows.len());
        rows.sort_unstable();
        completed.sort_unstable();
        constants.insert_indices(ROWS, &rows);
        constants.insert_indices(COMPLETED, &completed);
        Ok(())
    }

    pub fn new(family: &Family, constants: &Constants) -> Result<Self> {
        let rows = constants.indices(ROWS, family.equalities())?;
        let completed = constants.indices(COMPLETED, family.variables())?;
        require!(rows.len() == completed.len(), "the model's {ROWS} and {COMPLETED} differ in length");
        let (lb, ub) = family.bounds();
        let variables = (0..).zip(lb.iter().zip(ub));
        let free = variables
            .map(|(index, (&lb, &ub))| Free { index, lb, ub, width: ((ub - lb) / 2.0).min(1.0) })
            .filter(|free| free.width > 0.0 && completed.binary_search(&free.index).is_err())
            .collect();
        Ok(Self { rows, completed, free })
    }
}

/// Refuses a family whose Jacobian is needed and too large.
pub fn check_jacobian(family: &Family) -> Result<()> {
    let (rows, columns) = (family.constraints(), family.variables());
    require!(
        family.equalities() == 0 || rows <= MAX_JACOBIAN / columns,
        "dc3 holds a dense Jacobian: {rows} constraints by {columns} variables are past the limit of \
         {MAX_JACOBIAN} entries"
    );
    Ok(())
}

/// The equalities' rows, of length 1.
fn weighed_jacobian(instances: &Instances, instance: usize) -> Result<Mat<f64>> {
    let family = instances.family();
    if family.equalities() == 0 {
        return Ok(Mat::new());
    }
    let (mut probe, (lb, ub)) = (Probe::new(family), family.bounds());
    let mut jacobian = Table::zeros(family.constraints(), family.variables());
    move_to_start(&mut probe, instances, &[instance]);
    probe.jacobian(&mut jacobian)?;
    let weighed = |i: usize, j: usize| jacobian.row(i)[j] * (ub[j] - lb[j]).min(WIDEST);
    let mut matrix = Mat::from_fn(family.equalities(), family.variables(), weighed);
    require!(
        matrix.is_all_finite(),
        "the equalities' derivatives are not finite at the start of instance {instance}"
    );
    for mut row in matrix.row_iter_mut() {
        row /= row.norm_l2().max(f64::MIN_POSITIVE);
    }
    Ok(matrix)
}

/// In the order of their pivots.
fn independent_columns(matrix: &Mat<f64>) -> Vec<usize> {
    if matrix.nrows() == 0 {
        return Vec::new();
    }
    let qr = matrix.col_piv_qr();
    let rank = qr.R().diagonal().column_vector().iter().take_while(|pivot| pivot.abs() > DEPENDENT).count();
    qr.P().arrays().0[..rank].to_vec()
}
