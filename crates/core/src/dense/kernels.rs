//! Matrix-vector products on padded rows, with SIMD chosen at run time.
//!
//! A vector that runs along the rows must be padded at least as far as they are.
//! The `_with_size` kernels also sum absolute values, which bound the rounding error.

use pulp::{Arch, Simd, WithSimd};

use super::{BLOCK, Rows, RowsMut, across_lanes_only, vectorized};

/// `out += sum_i weights[i] * rows[i]`.
#[inline]
pub fn combine(out: &mut [f64], rows: Rows<'_>, weights: &[f64]) {
    Arch::new().dispatch(Combine::<false> { out, size: &mut [], rows, weights });
}

/// [`combine`] for weights that may be mostly zero. It then reads only the other rows.
pub fn combine_sparse(out: &mut [f64], rows: Rows<'_>, weights: &[f64]) {
    let weights = &weights[..rows.len()];
    vectorized(
        #[inline(always)]
        || {
            if 2 * weights.iter().filter(|weight| **weight != 0.0).count() > weights.len() {
                return combine(out, rows, weights);
            }
            for (i, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
                add_scaled(out, weight, rows.row(i));
            }
        },
    );
}

/// [`combine`], and `size += sum_i |weights[i] * rows[i]|`.
#[inline]
pub fn combine_with_size(out: &mut [f64], size: &mut [f64], rows: Rows<'_>, weights: &[f64]) {
    Arch::new().dispatch(Combine::<true> { out, size, rows, weights });
}

/// `out[i] += rows[i] . vector`.
#[inline]
pub fn dots(out: &mut [f64], rows: Rows<'_>, vector: &[f64]) {
    Arch::new().dispatch(Dots::<false> { out, size: &mut [], rows, vector });
}

/// [`dots`], and `size[i] += |rows[i]| . |vector|`.
#[inline]
pub fn dots_with_size(out: &mut [f64], size: &mut [f64], rows: Rows<'_>, vector: &[f64]) {
    Arch::new().dispatch(Dots::<true> { out, size, rows, vector });
}

/// `rows[i] += left[i] * right`.
pub fn rank_one_update(mut rows: RowsMut<'_>, left: &[f64], right: &[f64]) {
    vectorized(
        #[inline(always)]
        || {
            for (i, &weight) in left[..rows.len()].iter().enumerate() {
                add_scaled(rows.row(i), weight, right);
            }
        },
    );
}

/// `out[j] +=` the squared length of column `j`.
#[inline]
pub fn add_column_norms(out: &mut [f64], rows: Rows<'_>) {
    vectorized(
        #[inline(always)]
        move || {
            let out = out.as_chunks_mut::<BLOCK>().0;
            for i in 0..rows.len() {
                for (out, block) in out.iter_mut().zip(rows.row(i).as_chunks::<BLOCK>().0) {
                    across_lanes_only();
                    *out = std::array::from_fn(|lane| out[lane] + block[lane] * block[lane]);
                }
            }
        },
    );
}

/// `out += weight * vector`, over the whole blocks that both have.
#[inline(always)]
pub fn add_scaled(out: &mut [f64], weight: f64, vector: &[f64]) {
    for (out, vector) in out.as_chunks_mut::<BLOCK>().0.iter_mut().zip(vector.as_chunks().0) {
        let vector: &[f64; BLOCK] = vector;
        across_lanes_only();
        *out = std::array::from_fn(|lane| out[lane] + weight * vector[lane]);
    }
}

/// `left . right`, over the whole blocks that both have.
#[inline(always)]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    let mut sums = [0.0; BLOCK];
    for (left, right) in left.as_chunks::<BLOCK>().0.iter().zip(right.as_chunks().0) {
        let right: &[f64; BLOCK] = right;
        sums = std::array::from_fn(|lane| sums[lane] + left[lane] * right[lane]);
    }
    let [a, b, c, d, e, f, g, h] = sums;
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

struct Combine<'a, const SIZE: bool> {
    out: &'a mut [f64],
    size: &'a mut [f64],
    rows: Rows<'a>,
    weights: &'a [f64],
}

impl<const SIZE: bool> Combine<'_, SIZE> {
    /// Sums a strip of `N` registers down all the rows.
    #[inline(always)]
    fn strip<S: Simd, const N: usize>(&mut self, simd: S, start: usize) -> usize {
        let (first, span) = (start * S::F64_LANES, N * S::F64_LANES);
        let out = S::as_mut_simd_f64s(&mut self.out[first..][..span]).0;
        let mut sums: [S::f64s; N] = std::array::from_fn(|k| out[k]);
        let mut sizes = [simd.splat_f64s(0.0); N];
        for (i, &weight) in self.weights[..self.rows.len()].iter().enumerate() {
            let row = S::as_simd_f64s(&self.rows.entries[i * self.rows.stride + first..][..span]).0;
            let (weight, absolute) = (simd.splat_f64s(weight), simd.splat_f64s(weight.abs()));
            for k in 0..N {
                sums[k] = simd.mul_add_e_f64s(weight, row[k], sums[k]);
                if SIZE {
                    sizes[k] = simd.mul_add_e_f64s(absolute, simd.abs_f64s(row[k]), sizes[k]);
                }
            }
        }
        out.copy_from_slice(&sums);
        if SIZE {
            let size = S::as_mut_simd_f64s(&mut self.size[first..][..span]).0;
            for k in 0..N {
                size[k] = simd.add_f64s(size[k], sizes[k]);
            }
        }
        N
    }
}

impl<const SIZE: bool> WithSimd for Combine<'_, SIZE> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        // Eight independent sums hide the latency of a multiply-add.
        let widest = if SIZE { 4 } else { 8 };
        let (mut start, registers) = (0, self.rows.width() / S::F64_LANES);
        while start < registers {
            start += match (registers - start).min(widest) {
                1 => self.strip::<S, 1>(simd, start),
                2 => self.strip::<S, 2>(simd, start),
                3 => self.strip::<S, 3>(simd, start),
                4 => self.strip::<S, 4>(simd, start),
                5 => self.strip::<S, 5>(simd, start),
                6 => self.strip::<S, 6>(simd, start),
                7 => self.strip::<S, 7>(simd, start),
                _ => self.strip::<S, 8>(simd, start),
            };
        }
    }
}

struct Dots<'a, const SIZE: bool> {
    out: &'a mut [f64],
    size: &'a mut [f64],
    rows: Rows<'a>,
    vector: &'a [f64],
}

impl<const SIZE: bool> Dots<'_, SIZE> {
    /// Takes `N` rows at once, so that each load of the vector serves them all.
    #[inline(always)]
    fn band<S: Simd, const N: usize>(&mut self, simd: S, start: usize) -> usize {
        let vector = S::as_simd_f64s(&self.vector[..self.rows.width()]).0;
        let rows: [_; N] = std::array::from_fn(|i| S::as_simd_f64s(self.rows.row(start + i)).0);
        let (mut sums, mut sizes) = ([simd.splat_f64s(0.0); N], [simd.splat_f64s(0.0); N]);
        for (k, &entry) in vector.iter().enumerate() {
            for i in 0..N {
                sums[i] = simd.mul_add_e_f64s(rows[i][k], entry, sums[i]);
                if SIZE {
                    sizes[i] = simd.mul_add_e_f64s(simd.abs_f64s(rows[i][k]), simd.abs_f64s(entry), sizes[i]);
                }
            }
        }
        for i in 0..N {
            self.out[start + i] += simd.reduce_sum_f64s(sums[i]);
            if SIZE {
                self.size[start + i] += simd.reduce_sum_f64s(sizes[i]);
            }
        }
        N
    }
}

impl<const SIZE: bool> WithSimd for Dots<'_, SIZE> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let mut start = 0;
        while start + 4 <= self.rows.len() {
            start += self.band::<S, 4>(simd, start);
        }
        while start < self.rows.len() {
            start += self.band::<S, 1>(simd, start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Table, Vector, integers};
    use super::*;

    #[test]
    fn kernels_match_plain_sums_at_every_shape() {
        for (len, width) in (0..11).flat_map(|len| (0..150).step_by(7).map(move |width| (len, width))) {
            let (matrix, table) = (integers(len, width), Table::from_faer(integers(len, width).as_ref()));
            let along = Table::from_faer(integers(2, width).as_ref());
            let (along, weights) = (along.row(1), along_rows(len));

            let (mut out, mut size) = (Vector::filled(width, 1.0), Vector::zeros(width));
            combine(&mut out, table.rows(), &weights);
            combine_with_size(&mut out, &mut size, table.rows(), &weights);
            for j in 0..width {
                let terms = || (0..len).map(|i| weights[i] * matrix[(i, j)]);
                assert_eq!(out[j], 1.0 + 2.0 * terms().sum::<f64>());
                assert_eq!(size[j], terms().map(f64::abs).sum::<f64>());
            }

            let (mut out, mut size) = (vec![1.0; len], vec![0.0; len]);
            dots(&mut out, table.rows(), along);
            dots_with_size(&mut out, &mut size, table.rows(), along);
            for i in 0..len {
                let terms = || (0..width).map(|j| along[j] * matrix[(i, j)]);
                assert_eq!(out[i], 1.0 + 2.0 * terms().sum::<f64>());
                assert_eq!(size[i], terms().map(f64::abs).sum::<f64>());
                assert_eq!(dot(table.row(i), along), terms().sum::<f64>());
            }
        }
    }

    fn along_rows(len: usize) -> Vec<f64> {
        (0..len).map(|i| i as f64 - 3.0).collect()
    }
}
