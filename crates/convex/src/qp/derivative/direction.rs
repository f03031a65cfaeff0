//! How the optimality conditions change along a direction `d` of the inputs.

use karush_core::batch::{Input, Items, Tuple, broadcast};
use karush_core::dense::vectorized;
use karush_core::{Result, require};

use super::Tangent;
use super::stacked::{Site, Stacked, for_each_item};
use crate::kkt::inner;
use crate::qp::Parts;
use crate::qp::data::{MatrixInput, per_entry};

/// A tangent, with its shapes checked against the inputs'.
pub struct Direction<'a> {
    site: &'a Site<'a>,
    parts: [Option<Input<'a>>; 9],
}

impl<'a> Direction<'a> {
    pub fn new(site: &'a Site<'a>, tangent: &'a Tangent<'_>) -> Result<Self> {
        let Parts { Q, q, G, h, A, b, lb, ub, soft } = tangent;
        let (mut parts, given) = (<[_; 9]>::default(), [Q, q, G, h, A, b, lb, ub, soft]);
        for ((part, given), input) in parts.iter_mut().zip(given).zip(site.data.inputs()) {
            require!(given.is_none() || input.is_some(), "a tangent is given for an input that is not");
            let (Some(array), Some(input)) = (given, input) else { continue };
            *part = match *input.item_shape() {
                [len] => per_entry(input.name(), given, len)?,
                ref item => Some(Input::of_shape(input.name(), array.view(), item)?),
            };
        }
        let batch = broadcast(site.data.inputs().into_iter().flatten().chain(parts.iter().flatten()))?;
        let own = &site.data.batch;
        require!(batch == *own, "the tangents have batch axes {}, not {}", Tuple(&batch), Tuple(own));
        Ok(Self { site, parts })
    }

    fn items(&self) -> Parts<Items<'_>> {
        let batch = &self.site.data.batch;
        self.parts.each_ref().map(|part| part.as_ref().map_or_else(Items::default, |p| p.over(batch))).into()
    }

    /// `c(d) = (q, soft, -b, -h, lb, -ub)`.
    pub fn constant(&self) -> Stacked {
        let (layout, d, mut rows) = (&self.site.layout, self.items(), self.site.zeros());
        let blocks = [
            (&d.q, &layout.x, 1.0),
            (&d.soft, &layout.violation, 1.0),
            (&d.b, &layout.eq, -1.0),
            (&d.h, &layout.ineq, -1.0),
            (&d.lb, &layout.lb, 1.0),
            (&d.ub, &layout.ub, -1.0),
        ];
        for (items, columns, sign) in blocks {
            for i in self.site.instances() {
                let out = &mut rows.row_mut(i)[columns.clone()];
                out.iter_mut().zip(items.get(i)).for_each(|(out, entry)| *out = sign * entry);
            }
        }
        rows
    }

    /// `r(d) = M(d) z + c(d)`.
    pub fn forcing(&self, z: &Stacked) -> Result<Stacked> {
        let mut forcing = self.constant();
        self.add_product(1.0, z, &mut forcing)?;
        Ok(forcing)
    }

    /// The change of each instance's Lagrangian, `1/2 z'(r + c)`.
    pub fn value<'s>(&self, z: &'s Stacked, forcing: &'s Stacked) -> impl Fn(usize) -> f64 + use<'s> {
        let constant = self.constant();
        move |i| 0.5 * (inner(z.row(i), forcing.row(i)) + inner(z.row(i), constant.row(i)))
    }

    /// `out += factor M(d) z`, where `M(d) z = ((Q + Q')x / 2 + G'y_ineq + A'y_eq, 0, Ax, Gx, 0, 0)`.
    pub fn add_product(&self, factor: f64, z: &Stacked, out: &mut Stacked) -> Result<()> {
        let (Site { data, layout, solved, .. }, d) = (self.site, self.items());
        let blocks = [(&d.Q, 0.5, 0), (&d.G, 1.0, layout.ineq.start), (&d.A, 1.0, layout.eq.start)];
        let entries =
            data.matrices().iter().flatten().map(|m| m.values.item_shape().iter().product::<usize>()).sum();
        for_each_item(&mut out.entries, out.width, entries, |values: &mut Vec<f64>, i, row| {
            for (matrix, (items, share, first)) in data.matrices().into_iter().zip(blocks) {
                let Some(matrix) = matrix.filter(|_| solved[i]) else { continue };
                add_both_ways(
                    matrix,
                    items.get(i),
                    share * factor,
                    [z.row(i), &z.row(i)[first..]],
                    row,
                    values,
                );
                row[first..].iter_mut().zip(&*values).for_each(|(out, value)| *out += value);
            }
        })
    }
}

/// For a matrix `D` of these `entries`, `slopes += factor D'y` and `values = factor D x`.
fn add_both_ways(
    matrix: &MatrixInput<'_>,
    entries: &[f64],
    factor: f64,
    [x, y]: [&[f64]; 2],
    slopes: &mut [f64],
    values: &mut Vec<f64>,
) {
    values.clear();
    values.resize(matrix.shape[0], 0.0);
    if let Some(pattern) = matrix.pattern {
        for ((&i, &j), entry) in pattern.rows.iter().zip(pattern.columns).zip(entries) {
            slopes[j] += factor * entry * y[i];
            values[i] += factor * entry * x[j];
        }
        return;
    }
    vectorized(
        #[inline(always)]
        || {
            for ((row, y), value) in entries.chunks_exact(matrix.shape[1]).zip(y).zip(values) {
                slopes.iter_mut().zip(row).for_each(|(slope, entry)| *slope += factor * y * entry);
                *value = factor * inner(row, x);
            }
        },
    );
}
