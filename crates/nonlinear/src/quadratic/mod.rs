//! A family that is a QP, handed to the QP solver.

mod layout;
mod reader;

use std::sync::OnceLock;

use karush_convex::{Cache, Operand, Parts, Qp, QpSolution, Reuse};
use karush_core::{OnFailure, Result, threads};
use karush_expr::{Family, Instances};
use ndarray::{Array2, ArrayView2, Axis, aview1, s};

use crate::Options;
use crate::answer::Answer;
use crate::certificate::Residual;
use crate::plan::{Plan, get_or_make};
use crate::warm::Guesses;
use layout::Layout;
use reader::Reader;

/// About the most entries that are gathered for one call of the QP solver.
const GATHERED: usize = 1 << 23;

/// The matrices of a batch's first instance.
#[derive(Debug)]
struct First {
    layout: Layout,
    entries: Vec<f64>,
}

impl First {
    fn read(instances: &Instances, guesses: &Guesses, plan: &Plan) -> Result<Self> {
        let mut reader = Reader::new(instances.family(), plan);
        reader.read(instances, guesses, 0, true)?;
        let layout = Layout::new(instances.family(), &reader);
        let mut entries = vec![0.0; layout.width()];
        layout.write(&reader, &mut entries);
        Ok(Self { layout, entries })
    }
}

/// What is kept of matrices that no parameter changes: themselves, and the QP solver's work on them.
#[derive(Debug)]
pub struct Constant {
    first: OnceLock<First>,
    cache: Cache,
}

impl Constant {
    pub fn new() -> Self {
        Self { first: OnceLock::new(), cache: Cache::new(Reuse::Constant) }
    }
}

/// Writes the answer of every instance. One whose cost is not convex is left as `Invalid`.
pub fn solve(
    instances: &Instances,
    guesses: &Guesses,
    options: &Options,
    answers: &mut [Answer],
) -> Result<()> {
    let (family, shared) = (instances.family(), instances.share_matrices());
    let (plan, once) = (Plan::of(family)?, OnceLock::new());
    let (first, cache) =
        plan.constant.as_ref().map_or((&once, None), |kept| (&kept.first, Some(&kept.cache)));
    let First { layout, entries } = get_or_make(first, || First::read(instances, guesses, plan))?;
    let own = Reader::width(family);
    let width = own + if shared { 0 } else { layout.width() };
    let count = (GATHERED / width).max(1);
    for (piece, answers) in answers.chunks_mut(count).enumerate() {
        let mut table = Array2::zeros((answers.len(), width));
        let rows = table.as_slice_mut().expect("zeros are contiguous").chunks_mut(width);
        threads::for_each(
            rows.enumerate(),
            || Reader::new(family, plan),
            |reader, (k, row)| {
                reader.read(instances, guesses, piece * count + k, !shared)?;
                row[..own].copy_from_slice(&reader.vectors);
                if !shared {
                    layout.write(reader, &mut row[own..]);
                }
                Ok(())
            },
        )?;
        let matrices = match shared {
            true => layout.operands(entries, 1, 0),
            false => {
                layout.operands(&table.as_slice().expect("zeros are contiguous")[own..], answers.len(), width)
            }
        };
        let reached = table.slice(s![.., 1 + family.variables() + family.constraints()..own]);
        let contacts = instances.point(0).map(|_| reached.mapv(|contact| contact as i8).into_dyn());
        let warm = contacts.as_ref().map(|contacts| contacts.view());
        let base = Qp { warm, cache, options: qp_options(options), ..Qp::default() };
        let solution = solve_gathered(family, base, table.view(), matrices)?;
        for (k, answer) in answers.iter_mut().enumerate() {
            *answer = unpack(&solution, k, table[[k, 0]]);
        }
    }
    Ok(())
}

fn qp_options(&Options { tol, max_iter, .. }: &Options) -> karush_convex::Options {
    karush_convex::Options { tol: tol.unwrap_or(1e-9), max_iter, on_failure: OnFailure::Zero, smooth: 0.0 }
}

/// Each row of `vectors` is as in [`Reader::vectors`], and `matrices` are `Q`, `A` and `G`.
#[expect(non_snake_case, reason = "the letters of the mathematics")]
fn solve_gathered<'a>(
    family: &'a Family,
    base: Qp<'a>,
    vectors: ArrayView2<'a, f64>,
    matrices: [Operand<'a>; 3],
) -> Result<QpSolution> {
    let (n, equalities, rows) = (family.variables(), family.equalities(), family.constraints());
    let columns = |from: usize, len: usize| Some(vectors.slice_move(s![.., from..from + len]).into_dyn());
    let (lb, ub) = family.bounds();
    let side = |bounds| Some(aview1(bounds).into_dyn());
    let [Q, A, G] = matrices.map(Some);
    let (q, b, h) =
        (columns(1, n), columns(1 + n, equalities), columns(1 + n + equalities, rows - equalities));
    let parts = Parts { Q, q, A, b, G, h, lb: side(lb), ub: side(ub), soft: None };
    Qp { parts, ..base }.solve()
}

/// Instance `k` of `solution`, whose objective lacks `constant`.
fn unpack(solution: &QpSolution, k: usize, constant: f64) -> Answer {
    let row = |array: &ndarray::ArrayD<f64>| array.index_axis(Axis(0), k).iter().copied().collect::<Vec<_>>();
    let dual = solution.dual.as_ref().map(row);
    Answer {
        cold: false,
        status: solution.status[k],
        y: row(&solution.x),
        objective: solution.value[k] + constant,
        multipliers: [dual.eq, dual.ineq].concat(),
        bound_multipliers: dual.ub.iter().zip(&dual.lb).map(|(upper, lower)| upper - lower).collect(),
        residual: Residual { relative: solution.residual[k], absolute: 0.0 },
        iterations: solution.iterations[k],
        method: solution.method,
    }
}
