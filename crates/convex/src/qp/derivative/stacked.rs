//! All the unknowns of the optimality conditions in one row per instance.
//!
//! A row is `z = (x, t, y_eq, y_sides)`, where `t` holds the violations if rows are soft. Cotangents and
//! tangents of the outputs are stacked the same way.

use std::ops::Range;

use karush_core::batch::{Input, Tuple};
use karush_core::{Dual, Result, Status, require, threads};
use ndarray::{ArrayD, ArrayViewD};

use crate::qp::data::{Data, Dims};
use crate::qp::{Outputs, Point};

/// Where each unknown sits in a row.
#[derive(Clone, Debug)]
pub struct Layout {
    pub x: Range<usize>,
    pub violation: Range<usize>,
    pub eq: Range<usize>,
    pub ineq: Range<usize>,
    pub lb: Range<usize>,
    pub ub: Range<usize>,
}

impl Layout {
    pub fn new(dims: Dims) -> Self {
        let mut end = 0;
        let lengths = [dims.variables, dims.soft, dims.equalities, dims.inequalities, dims.lower, dims.upper];
        let [x, violation, eq, ineq, lb, ub] = lengths.map(|len| {
            end += len;
            end - len..end
        });
        Self { x, violation, eq, ineq, lb, ub }
    }

    pub fn sides(&self) -> Range<usize> {
        self.ineq.start..self.ub.end
    }

    pub fn width(&self) -> usize {
        self.ub.end
    }
}

/// One row per instance.
#[derive(Clone, Debug, Default)]
pub struct Stacked {
    pub entries: Vec<f64>,
    pub width: usize,
}

impl Stacked {
    #[inline]
    pub fn row(&self, instance: usize) -> &[f64] {
        &self.entries[instance * self.width..][..self.width]
    }

    #[inline]
    pub fn row_mut(&mut self, instance: usize) -> &mut [f64] {
        &mut self.entries[instance * self.width..][..self.width]
    }

    pub fn negated(&self) -> Self {
        Self { entries: self.entries.iter().map(|entry| -entry).collect(), width: self.width }
    }

    /// Solves a linear system in place if its right side is zero or not finite, and returns whether it was.
    #[inline]
    pub fn settle_trivial(row: &mut [f64]) -> bool {
        let (zero, finite) =
            row.iter().fold((true, true), |(zero, finite), &r| (zero & (r == 0.0), finite & r.is_finite()));
        if zero || !finite {
            // A NaN in a cotangent spreads, as it would through any other operation.
            row.fill(if zero { 0.0 } else { f64::NAN });
        }
        zero || !finite
    }

    /// Adds `weight` times the same row of `other`.
    pub fn add_to_row(&mut self, instance: usize, weight: f64, other: &Self) {
        self.row_mut(instance)
            .iter_mut()
            .zip(other.row(instance))
            .for_each(|(sum, entry)| *sum += weight * entry);
    }
}

/// Runs `work` on each of the `items` of `len` entries, which takes about this many `nanoseconds`, on all threads.
pub fn for_each_item<Space: Default>(
    items: &mut [f64],
    len: usize,
    nanoseconds: usize,
    work: impl Fn(&mut Space, usize, &mut [f64]) + Sync,
) -> Result<()> {
    let (count, len) = (threads::piece_len(nanoseconds), len.max(1));
    threads::for_each(items.chunks_mut(count * len).enumerate(), Space::default, |space, (piece, items)| {
        (piece * count..).zip(items.chunks_mut(len)).for_each(|(i, item)| work(space, i, item));
        Ok(())
    })
}

/// A solved batch, with its shapes checked, at which to differentiate.
pub struct Site<'a> {
    pub data: Data<'a>,
    pub layout: Layout,
    /// Whether each instance was solved.
    pub solved: Vec<bool>,
    /// Each instance's contacts, side by side.
    contact: Vec<i8>,
}

impl<'a> Site<'a> {
    pub fn new(data: Data<'a>, point: &Point<'_>) -> Result<Self> {
        let fits =
            point.status.shape() == data.batch && point.contact.shape() == data.shape(&[data.dims.sides()]);
        require!(fits, "the solution does not come from this problem");
        let solved = point.status.iter().map(|status| *status == Status::Solved).collect();
        let contact = point.contact.flatten().to_vec();
        Ok(Self { layout: Layout::new(data.dims), data, solved, contact })
    }

    /// The instances that were solved.
    pub fn instances(&self) -> impl Iterator<Item = usize> {
        (0..self.data.count).filter(|&instance| self.solved[instance])
    }

    /// An instance's contacts.
    #[inline]
    pub fn contact(&self, instance: usize) -> &[i8] {
        let sides = self.data.dims.sides();
        &self.contact[instance * sides..][..sides]
    }

    /// A row of zeros for each instance.
    pub fn zeros(&self) -> Stacked {
        Stacked { entries: vec![0.0; self.data.count * self.layout.width()], width: self.layout.width() }
    }

    /// Stacks arrays in the outputs' shapes, the value aside. Failed instances get zeros.
    pub fn stack(&self, outputs: &Outputs<Option<ArrayViewD<'_, f64>>>) -> Result<Stacked> {
        let (layout, dims) = (&self.layout, self.data.dims);
        let blocks = [
            ("x", &outputs.x, dims.variables, &layout.x),
            ("violation", &outputs.violation, dims.inequalities, &layout.violation),
            ("dual.eq", &outputs.dual.eq, dims.equalities, &layout.eq),
            ("dual.ineq", &outputs.dual.ineq, dims.inequalities, &layout.ineq),
            ("dual.lb", &outputs.dual.lb, dims.variables, &layout.lb),
            ("dual.ub", &outputs.dual.ub, dims.variables, &layout.ub),
        ];
        let mut inputs = Vec::new();
        for (name, array, len, columns) in blocks {
            let input = array.as_ref().map(|array| self.output(name, array, &[len])).transpose()?;
            inputs.extend(input.filter(|_| !columns.is_empty()).map(|input| (input, columns)));
        }
        let items: Vec<_> =
            inputs.iter().map(|(input, columns)| (input.over(&self.data.batch), columns.start)).collect();
        let mut stacked = self.zeros();
        for_each_item(&mut stacked.entries, stacked.width, 4 + stacked.width / 4, |(): &mut (), i, row| {
            for (items, first) in items.iter().filter(|_| self.solved[i]) {
                row[*first..].iter_mut().zip(items.get(i)).for_each(|(to, entry)| *to = *entry);
            }
        })?;
        Ok(stacked)
    }

    /// The inverse of [`Site::stack`], with each solved instance's `value`.
    pub fn unstack(&self, rows: &Stacked, value: impl Fn(usize) -> f64) -> Outputs<ArrayD<f64>> {
        let (layout, dims, count) = (&self.layout, self.data.dims, self.data.count);
        let array = |item: &[usize], entries| {
            ArrayD::from_shape_vec(self.data.shape(item), entries).expect("there is an item per instance")
        };
        let block = |len: usize, columns: &Range<usize>| {
            let mut entries = vec![0.0; count * len];
            (0..count).for_each(|i| {
                entries[i * len..][..columns.len()].copy_from_slice(&rows.row(i)[columns.clone()])
            });
            array(&[len], entries)
        };
        Outputs {
            x: block(dims.variables, &layout.x),
            value: array(&[], (0..count).map(|i| if self.solved[i] { value(i) } else { 0.0 }).collect()),
            dual: Dual {
                eq: block(dims.equalities, &layout.eq),
                ineq: block(dims.inequalities, &layout.ineq),
                lb: block(dims.variables, &layout.lb),
                ub: block(dims.variables, &layout.ub),
            },
            violation: block(dims.inequalities, &layout.violation),
        }
    }

    /// One number per instance. Failed instances get zero.
    pub fn scalars(&self, name: &str, array: &ArrayViewD<'_, f64>) -> Result<Vec<f64>> {
        let input = self.output(name, array, &[])?;
        let items = input.over(&self.data.batch);
        Ok((0..self.data.count).map(|i| if self.solved[i] { items.get(i)[0] } else { 0.0 }).collect())
    }

    fn output<'o>(&self, name: &'o str, array: &'o ArrayViewD<'_, f64>, item: &[usize]) -> Result<Input<'o>> {
        let shape = self.data.shape(item);
        require!(array.shape() == shape, "{name} has shape {}, not {}", Tuple(&shape), Tuple(array.shape()));
        Input::new(name, array.view(), item.len())
    }
}
