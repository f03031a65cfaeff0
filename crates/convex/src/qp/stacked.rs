//! All the unknowns of the optimality conditions in one row per instance.
//!
//! A row is `z = (x, t, y_eq, y_sides)`, where `t` holds the violations if rows are soft. Cotangents and
//! tangents of the outputs are stacked the same way.

use std::ops::Range;

use karush_core::batch::{Input, Tuple};
use karush_core::{Result, Status, require};
use ndarray::ArrayViewD;

use super::data::{Data, Dims};
use super::{Outputs, Point, contact};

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
#[derive(Clone, Debug)]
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

    /// The envelope theorem holds for the value with its barrier, `f - mu sum log(slack) - mu sum log(t)`,
    /// and the value that is reported is `f`. Visits the difference's derivative by each column of `point`,
    /// where `slack = mu / y`.
    pub fn barrier_slopes(
        &self,
        point: &Stacked,
        mu: f64,
        instance: usize,
        mut visit: impl FnMut(usize, f64),
    ) {
        let z = point.row(instance);
        for (k, _) in self
            .layout
            .sides()
            .zip(self.contact(instance))
            .filter(|(k, side)| **side == contact::SMOOTHED && z[*k] > 0.0)
        {
            visit(k, -mu / z[k]);
        }
        self.layout.violation.clone().filter(|&k| z[k] > 0.0).for_each(|k| visit(k, mu / z[k]));
    }

    /// Stacks arrays in the outputs' shapes, the value aside. Failed instances get zeros.
    pub fn stack(&self, outputs: &Outputs<Option<ArrayViewD<'_, f64>>>) -> Result<Stacked> {
        let (layout, dims) = (&self.layout, self.data.dims);
        let mut stacked =
            Stacked { entries: vec![0.0; self.data.count * layout.width()], width: layout.width() };
        let blocks = [
            ("x", &outputs.x, dims.variables, &layout.x),
            ("violation", &outputs.violation, dims.inequalities, &layout.violation),
            ("dual.eq", &outputs.dual.eq, dims.equalities, &layout.eq),
            ("dual.ineq", &outputs.dual.ineq, dims.inequalities, &layout.ineq),
            ("dual.lb", &outputs.dual.lb, dims.variables, &layout.lb),
            ("dual.ub", &outputs.dual.ub, dims.variables, &layout.ub),
        ];
        for (name, array, len, columns) in blocks {
            let Some(array) = array else { continue };
            let input = self.output(name, array, &[len])?;
            if !columns.is_empty() {
                let items = input.over(&self.data.batch);
                self.instances()
                    .for_each(|i| stacked.row_mut(i)[columns.clone()].copy_from_slice(items.get(i)));
            }
        }
        Ok(stacked)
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
