//! Per-instance gradients, summed into the shape of the input that they belong to.

use std::ops::Range;

use faer::{MatMut, MatRef};
use karush_core::Result;
use karush_core::batch::{Input, Spread, zeros};
use karush_core::dense::{BLOCK, WHOLE, add_product, vectorized};
use ndarray::{ArrayD, ArrayViewD, arr0};

use super::Gradients;
use super::stacked::{Site, Stacked, for_each_item};
use crate::kkt::accumulate;
use crate::qp::data::{Data, MatrixInput};
use crate::qp::{Parts, Qp};

/// The gradients of first order at `z`, given the adjoint `a` and any `weights` `v` on the value:
/// those in `d` of `-(a - v z / 2)'M(d)z - c(d)'(a - v z)`.
pub fn first_gradients(
    qp: &Qp<'_>,
    site: &Site<'_>,
    wanted: Parts<bool>,
    z: &Stacked,
    adjoint: &Stacked,
    weights: Option<&[f64]>,
) -> Result<Gradients> {
    let shifted = |share: f64| {
        let (weights, mut shifted) = (weights?, adjoint.clone());
        site.instances().for_each(|i| shifted.add_to_row(i, -share * weights[i], z));
        Some(shifted)
    };
    let (linear, bilinear) = (shifted(1.0), shifted(0.5));
    gradients(
        qp,
        site,
        wanted,
        linear.as_ref().unwrap_or(adjoint),
        &[(bilinear.as_ref().unwrap_or(adjoint), z)],
    )
}

/// The gradient in `d` of `-c(d)'linear - sum a'M(d)b` over the `pairs`, for each wanted input.
pub fn gradients(
    qp: &Qp<'_>,
    site: &Site<'_>,
    wanted: Parts<bool>,
    linear: &Stacked,
    pairs: &[(&Stacked, &Stacked)],
) -> Result<Gradients> {
    let (data, layout, parts) = (&site.data, &site.layout, &site.data.parts);
    let vector = |wanted: bool, input: &Option<_>, columns: &Range<usize>, factor: f64| {
        let block = Block { rows: linear, columns: columns.clone(), factor };
        input.as_ref().filter(|_| wanted).map(|input| sum_vectors(data, input, &block)).transpose()
    };
    let matrix = |wanted: bool, input: &Option<_>, rows: &Range<usize>, factor: f64| {
        let term = |left, right| {
            [
                Block { rows: left, columns: rows.clone(), factor },
                Block { rows: right, columns: layout.x.clone(), factor: 1.0 },
            ]
        };
        let terms = || pairs.iter().flat_map(|&(a, b)| [term(a, b), term(b, a)]).collect::<Vec<_>>();
        input.as_ref().filter(|_| wanted).map(|input| sum_outer_products(data, input, &terms())).transpose()
    };
    // A scalar stood for a whole vector, and gets its sum.
    let fold = |given: &Option<ArrayViewD<'_, f64>>, gradient: Option<ArrayD<f64>>| {
        let scalar = given.as_ref().is_some_and(|given| given.ndim() == 0);
        gradient.map(|gradient| if scalar { arr0(gradient.sum()).into_dyn() } else { gradient })
    };
    Ok(Parts {
        Q: matrix(wanted.Q, &parts.Q, &layout.x, -0.5)?,
        q: vector(wanted.q, &parts.q, &layout.x, -1.0)?,
        G: matrix(wanted.G, &parts.G, &layout.ineq, -1.0)?,
        h: vector(wanted.h, &parts.h, &layout.ineq, 1.0)?,
        A: matrix(wanted.A, &parts.A, &layout.eq, -1.0)?,
        b: vector(wanted.b, &parts.b, &layout.eq, 1.0)?,
        lb: fold(&qp.parts.lb, vector(wanted.lb, &parts.lb, &layout.lb, -1.0)?),
        ub: fold(&qp.parts.ub, vector(wanted.ub, &parts.ub, &layout.ub, 1.0)?),
        soft: fold(&qp.parts.soft, vector(wanted.soft, &parts.soft, &layout.violation, -1.0)?),
    })
}

/// A vector for each instance: some columns of its row, times a factor.
#[derive(Clone)]
struct Block<'a> {
    rows: &'a Stacked,
    columns: Range<usize>,
    factor: f64,
}

impl Block<'_> {
    #[inline]
    fn get(&self, instance: usize) -> &[f64] {
        &self.rows.row(instance)[self.columns.clone()]
    }

    fn as_faer(&self) -> MatRef<'_, f64> {
        let (entries, width) = (&self.rows.entries, self.rows.width);
        MatRef::from_row_major_slice(entries, entries.len() / width, width)
            .subcols(self.columns.start, self.columns.len())
    }
}

/// The gradient of `input`, given a way to `add` each instance's to an item.
fn sum_items(
    data: &Data<'_>,
    input: &Input<'_>,
    add: impl Fn(usize, &mut [f64]) + Sync,
) -> Result<ArrayD<f64>> {
    let mut gradient = zeros(input.name(), input.shape(), &[])?;
    let (out, len) = (flat(&mut gradient), input.item_shape().iter().product::<usize>());
    match Spread::new(input.batch_shape(), &data.batch) {
        Spread::Each => for_each_item(out, len, 4 + len / 2, |(): &mut (), i, item| add(i, item))?,
        spread => (0..data.count).for_each(|i| add(i, &mut out[spread.item(i) * len..][..len])),
    }
    Ok(gradient)
}

/// The gradient of a vector input, given each instance's.
fn sum_vectors(data: &Data<'_>, input: &Input<'_>, block: &Block<'_>) -> Result<ArrayD<f64>> {
    sum_items(data, input, |i, item| accumulate(item, block.factor, block.get(i)))
}

/// The gradient of a matrix input, where each instance's is a sum of outer products `left right'`.
fn sum_outer_products(
    data: &Data<'_>,
    matrix: &MatrixInput<'_>,
    terms: &[[Block<'_>; 2]],
) -> Result<ArrayD<f64>> {
    let input = &matrix.values;
    if matrix.pattern.is_some() || input.batch_shape().iter().any(|&len| len != 1) {
        return sum_items(data, input, |i, item| add_instance(item, matrix, terms, i));
    }
    let mut gradient = zeros(input.name(), input.shape(), &[])?;
    let mut out = MatMut::from_row_major_slice_mut(flat(&mut gradient), matrix.shape[0], matrix.shape[1]);
    for [left, right] in terms {
        let factors = [left.as_faer().transpose(), right.as_faer()];
        add_product(out.as_mut(), left.factor * right.factor, factors, |_| [WHOLE; 2])?;
    }
    Ok(gradient)
}

#[inline]
fn add_instance(item: &mut [f64], matrix: &MatrixInput<'_>, terms: &[[Block<'_>; 2]], instance: usize) {
    for [left, right] in terms {
        let (factor, left, right) = (left.factor * right.factor, left.get(instance), right.get(instance));
        if let Some(pattern) = matrix.pattern {
            let positions = pattern.rows.iter().zip(pattern.columns);
            item.iter_mut().zip(positions).for_each(|(sum, (&i, &j))| *sum += factor * left[i] * right[j]);
            continue;
        }
        vectorized(
            #[inline(always)]
            || {
                for (row, &left) in item.chunks_exact_mut(right.len()).zip(left) {
                    // Short rows are cheaper to add than to mispredict.
                    if right.len() < BLOCK || left != 0.0 {
                        accumulate(row, factor * left, right);
                    }
                }
            },
        );
    }
}

fn flat(array: &mut ArrayD<f64>) -> &mut [f64] {
    array.as_slice_mut().expect("a new array is contiguous")
}
