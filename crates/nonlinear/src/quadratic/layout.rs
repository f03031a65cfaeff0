//! How the entries of `Q`, `A` and `G` lie end to end in a row of a table.

use karush_convex::canonical::Matrix;
use karush_convex::{Coordinates, Operand};
use karush_expr::Family;
use ndarray::{ArrayViewD, ShapeBuilder};

use super::reader::Reader;

/// Matrices of up to this many entries together are passed as dense ones, whatever their pattern.
const SMALL: usize = 2500;

#[derive(Debug)]
pub struct Layout {
    heights: [usize; 3],
    lens: [usize; 3],
    /// The rows and the columns of the entries of each matrix that is sparse.
    patterns: [Option<(Vec<usize>, Vec<usize>)>; 3],
}

impl Layout {
    pub fn new(family: &Family, reader: &Reader) -> Self {
        let (n, equalities, rows) = (family.variables(), family.equalities(), family.constraints());
        let sparse = n * (n + rows) > SMALL && matches!(reader.rows, Matrix::Sparse(..));
        let mut patterns = [(); 3].map(|()| sparse.then(<(Vec<_>, Vec<_>)>::default));
        if matches!(reader.cost, Matrix::Sparse(..)) && n * n > 100 * SMALL {
            patterns[0].get_or_insert_default();
        }
        reader.for_each_entry(|part, i, j, _| {
            patterns[part].iter_mut().for_each(|pattern| pattern.extend([(i, j)]))
        });
        let heights = [n, equalities, rows - equalities];
        let lens = [0, 1, 2]
            .map(|part| patterns[part].as_ref().map_or(heights[part] * n, |pattern| pattern.0.len()));
        Self { heights, lens, patterns }
    }

    pub fn width(&self) -> usize {
        self.lens.iter().sum()
    }

    /// `out` must hold zeros.
    pub fn write(&self, reader: &Reader, out: &mut [f64]) {
        let (firsts, mut counts) = ([0, self.lens[0], self.lens[0] + self.lens[1]], [0; 3]);
        reader.for_each_entry(|part, i, j, entry| {
            let place = if self.patterns[part].is_some() { counts[part] } else { i * self.heights[0] + j };
            out[firsts[part] + place] = entry;
            counts[part] += 1;
        });
    }

    /// The matrices of `count` instances, which lie `stride` apart in `entries`.
    pub fn operands<'a>(&'a self, mut entries: &'a [f64], count: usize, stride: usize) -> [Operand<'a>; 3] {
        [0, 1, 2].map(|part| {
            let (own, shape) = (entries, [self.heights[part], self.heights[0]]);
            entries = &entries[self.lens[part]..];
            let view = |shape: Vec<usize>, strides: Vec<usize>| {
                let strides = if self.lens[part] == 0 { vec![0; shape.len()] } else { strides };
                ArrayViewD::from_shape(shape.strides(strides), own).expect("the table holds every matrix")
            };
            match &self.patterns[part] {
                Some((rows, columns)) => Operand::Sparse(
                    Coordinates { shape, rows, columns },
                    view(vec![count, rows.len()], vec![stride, 1]),
                ),
                None => Operand::Dense(view(vec![count, shape[0], shape[1]], vec![stride, shape[1], 1])),
            }
        })
    }
}
