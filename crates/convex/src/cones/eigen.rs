//! The eigendecomposition of a symmetric matrix.
//!
//! faer takes the large ones. On a small one its checks and its care for overflow cost several times the
//! arithmetic, so that is scaled once, made tridiagonal by reflections, and finished by implicit QL steps.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::{MatMut, MatRef, Par};
use karush_core::dense::{BLOCK, Table, Vector, add_scaled, combine, dot, vectorized};

use crate::kkt::{largest, refill};

/// The largest order that is not faer's.
const SMALL: usize = 64;
/// An entry that is this share of the largest counts as zero.
const NOTHING: f64 = 1e-18;
/// The most QL steps for one eigenvalue.
const MAX_STEPS: usize = 50;

/// A decomposition, and the space to find the next.
#[derive(Debug, Default)]
pub struct Eigen {
    /// The eigenvalues, ascending.
    pub values: Vec<f64>,
    /// The eigenvectors, one in each row.
    vectors: Table,
    matrix: Table,
    /// The entries beside the diagonal.
    couplings: Vec<f64>,
    mirror: Vector,
    image: Vector,
}

impl Eigen {
    /// The eigenvectors, as columns.
    pub fn vectors(&mut self) -> MatMut<'_, f64> {
        let (order, stride) = (self.values.len(), self.vectors.rows().width());
        MatMut::from_column_major_slice_with_stride_mut(self.vectors.entries_mut(), order, order, stride)
    }

    /// Decomposes a matrix that has both its triangles. Returns whether that worked: it must be finite.
    pub fn decompose(&mut self, matrix: MatRef<'_, f64>) -> bool {
        let order = matrix.nrows();
        refill(&mut self.values, order, 0.0);
        self.vectors.reset(order, order);
        if order > SMALL {
            return matrix.is_all_finite() && self.decompose_large(matrix);
        }
        self.matrix.reset(order, order);
        for j in 0..order {
            self.vectors.row_mut(j)[j] = 1.0;
            (0..=j)
                .for_each(|i| [self.matrix.row_mut(j)[i], self.matrix.row_mut(i)[j]] = [matrix[(j, i)]; 2]);
        }
        let size = largest(self.matrix.entries_mut()).max(f64::MIN_POSITIVE);
        let converged = vectorized(
            #[inline(always)]
            || {
                self.matrix.entries_mut().iter_mut().for_each(|entry| *entry *= 1.0 / size);
                self.tridiagonalize();
                let mut converged = true;
                for first in 0..order {
                    converged &= self.isolate(first);
                }
                converged
            },
        );
        self.values.iter_mut().for_each(|value| *value *= size);
        self.sort();
        converged && self.values.iter().all(|value| value.is_finite())
    }

    fn decompose_large(&mut self, matrix: MatRef<'_, f64>) -> bool {
        let (order, stride, wanted) = (matrix.nrows(), self.vectors.rows().width(), ComputeEigenvectors::Yes);
        let mut memory =
            MemBuffer::new(self_adjoint_evd_scratch::<f64>(order, wanted, Par::Seq, Default::default()));
        let vectors =
            MatMut::from_column_major_slice_with_stride_mut(self.vectors.entries_mut(), order, order, stride);
        let (values, stack) = (DiagMut::from_slice_mut(&mut self.values), MemStack::new(&mut memory));
        self_adjoint_evd(matrix, values, Some(vectors), Par::Seq, stack, Default::default()).is_ok()
    }

    /// Clears each row past its coupling with a reflection `I - u u'`, which the vectors gather.
    #[inline(always)]
    fn tridiagonalize(&mut self) {
        let Self { values, vectors, matrix, couplings, mirror, image } = self;
        let order = values.len();
        refill(couplings, order, 0.0);
        for next in 1..order {
            (values[next - 1], couplings[next - 1]) =
                (matrix.row(next - 1)[next - 1], matrix.row(next - 1)[next]);
            mirror.assign(matrix.row(next - 1));
            mirror[..=next].fill(0.0);
            let (head, tail) = (couplings[next - 1], dot(mirror, mirror));
            if tail <= NOTHING * NOTHING {
                continue;
            }
            let length = (head * head + tail).sqrt().copysign(head);
            (couplings[next - 1], mirror[next]) = (-length, head + length);
            let shrink = 1.0 / (length * (head + length)).sqrt();
            mirror.iter_mut().for_each(|entry| *entry *= shrink);

            image.reset(order, 0.0);
            combine(image, matrix.rows().slice(next..order), &mirror[next..]);
            let overlap = dot(image, mirror);
            add_scaled(image, -0.5 * overlap, mirror);
            for i in next..order {
                add_scaled(matrix.row_mut(i), -mirror[i], image);
                add_scaled(matrix.row_mut(i), -image[i], mirror);
            }
            image.fill(0.0);
            combine(image, vectors.rows().slice(next..order), &mirror[next..]);
            (next..order).for_each(|i| add_scaled(vectors.row_mut(i), -mirror[i], image));
        }
        values[order - 1] = matrix.row(order - 1)[order - 1];
    }

    /// Takes steps until entry `first` of the diagonal is an eigenvalue. Returns whether it became one.
    #[inline(always)]
    fn isolate(&mut self, first: usize) -> bool {
        for _ in 0..MAX_STEPS {
            let (values, order) = (&self.values, self.values.len());
            let is_cut = |&i: &usize| {
                self.couplings[i].abs()
                    <= 0.5 * f64::EPSILON * (values[i].abs() + values[i + 1].abs()) + NOTHING
            };
            match (first..order - 1).find(is_cut).unwrap_or(order - 1) {
                last if last == first => return true,
                last => self.chase(first, last),
            }
        }
        false
    }

    /// One QL step with Wilkinson's shift: plane rotations chase a bulge from row `last` up to row `first`.
    #[inline(always)]
    fn chase(&mut self, first: usize, last: usize) {
        let (values, couplings) = (&mut self.values[..], &mut self.couplings[..]);
        let half = 0.5 * (values[first + 1] - values[first]);
        let square = couplings[first] * couplings[first];
        let mut pivot =
            values[last] - values[first] + square / (half + (half * half + square).sqrt().copysign(half));
        let (mut sine, mut cosine, mut moved) = (1.0, 1.0, 0.0);
        for i in (first..last).rev() {
            let (bulge, kept) = (sine * couplings[i], cosine * couplings[i]);
            let radius = (bulge * bulge + pivot * pivot).sqrt();
            (sine, cosine) = if radius > 0.0 { (bulge / radius, pivot / radius) } else { (0.0, 1.0) };
            let lower = values[i + 1] - moved;
            let mixed = (values[i] - lower) * sine + 2.0 * cosine * kept;
            (moved, pivot) = (sine * mixed, cosine * mixed - kept);
            (values[i + 1], couplings[i + 1]) = (lower + moved, radius);
            let [upper, lower] = pair(&mut self.vectors, i, i + 1);
            for (a, b) in upper.as_chunks_mut::<BLOCK>().0.iter_mut().zip(lower.as_chunks_mut::<BLOCK>().0) {
                let (old_a, old_b) = (*a, *b);
                for lane in 0..BLOCK {
                    a[lane] = cosine * old_a[lane] - sine * old_b[lane];
                    b[lane] = sine * old_a[lane] + cosine * old_b[lane];
                }
            }
        }
        (values[first], couplings[first], couplings[last]) = (values[first] - moved, pivot, 0.0);
    }

    fn sort(&mut self) {
        for i in 0..self.values.len() {
            let lesser = |best: usize, j: usize| if self.values[j] < self.values[best] { j } else { best };
            let least = (i..self.values.len()).fold(i, lesser);
            if least > i {
                self.values.swap(i, least);
                let [upper, lower] = pair(&mut self.vectors, i, least);
                upper.swap_with_slice(lower);
            }
        }
    }
}

/// Two rows, of which `upper` comes first.
#[inline(always)]
fn pair(table: &mut Table, upper: usize, lower: usize) -> [&mut [f64]; 2] {
    let width = table.rows().width();
    let (before, after) = table.entries_mut().split_at_mut(lower * width);
    [&mut before[upper * width..][..width], &mut after[..width]]
}

#[cfg(test)]
mod tests {
    use faer::Mat;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn matrices_are_rebuilt_from_orthonormal_vectors_at_every_scale() {
        let (mut rng, mut eigen) = (ChaCha8Rng::seed_from_u64(0), Eigen::default());
        for order in [1, 2, 3, 8, 9, 17, SMALL, SMALL + 1] {
            for (size, spread, density) in
                [(1.0, 1e-9, 1.0), (1e150, 9.0, 1.0), (1e-150, 20.0, 0.3), (1.0, 1e-15, 0.1)]
            {
                let mut entry =
                    |_, _| f64::from(rng.random_bool(density)) * 10f64.powf(-rng.random_range(0.0..spread));
                let half = Mat::from_fn(order, order, &mut entry);
                let matrix = (&half + half.transpose()) * size;
                assert!(eigen.decompose(matrix.as_ref()) && eigen.values.is_sorted());
                let vectors = eigen.vectors().to_owned();
                let stretched = Mat::from_fn(order, order, |i, j| vectors[(i, j)] * eigen.values[j]);
                assert!((stretched * vectors.transpose() - &matrix).norm_max() <= 1e-12 * matrix.norm_max());
                assert!(
                    (vectors.transpose() * &vectors - Mat::<f64>::identity(order, order)).norm_max() < 1e-13
                );
            }
            for wrong in [f64::NAN, f64::INFINITY] {
                assert!(!eigen.decompose(Mat::full(order, order, wrong).as_ref()));
            }
        }
    }
}
