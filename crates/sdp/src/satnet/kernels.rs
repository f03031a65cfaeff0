//! The innermost products of a sweep.

use pulp::Simd;

use crate::Real;
use crate::real::{lanes, lanes_mut};
use crate::vectors::Vectors;

/// The variables in a block: two of the widest registers.
pub const BLOCK: usize = 32;

/// `sum + weights' rows` in register `k` of rows that take `span` registers each.
#[inline(always)]
pub fn combine<T: Real, S: Simd>(
    simd: S,
    mut sum: T::Lanes<S>,
    weights: &[T],
    rows: &[T::Lanes<S>],
    k: usize,
    span: usize,
) -> T::Lanes<S> {
    for (r, &weight) in weights.iter().enumerate() {
        sum = T::fused(simd, T::splat(simd, weight), rows[r * span + k], sum);
    }
    sum
}

/// `tile = vectors' panel`. Registers run across the block's variables, so that no rank wastes lanes.
#[inline(always)]
pub fn multiply<T: Real, S: Simd>(
    simd: S,
    tile: &mut Vectors<T>,
    panel: &[[T; BLOCK]],
    vectors: &Vectors<T>,
) {
    if S::REGISTER_COUNT >= 32 {
        multiply_by::<T, S, 8>(simd, tile, panel, vectors);
    } else {
        multiply_by::<T, S, 4>(simd, tile, panel, vectors);
    }
}

/// Keeps two registers of variables by `COMPONENTS` components in registers.
#[inline(always)]
fn multiply_by<T: Real, S: Simd, const COMPONENTS: usize>(
    simd: S,
    tile: &mut Vectors<T>,
    panel: &[[T; BLOCK]],
    vectors: &Vectors<T>,
) {
    let span = size_of::<[T; BLOCK]>() / size_of::<T::Lanes<S>>();
    let (groups, tile) =
        (vectors.entries().as_chunks::<COMPONENTS>().0, lanes_mut::<T, S>(tile.entries_mut()));
    for group in 0..vectors.rank().div_ceil(COMPONENTS) {
        for strip in (0..span).step_by(2) {
            let mut sums = [[T::splat(simd, T::of(0.0)); 2]; COMPONENTS];
            for (row, vector) in panel.iter().zip(groups.chunks_exact(vectors.width() / COMPONENTS)) {
                let row = &lanes::<T, S>(row)[strip..strip + 2];
                for (sums, &entry) in sums.iter_mut().zip(&vector[group]) {
                    let entry = T::splat(simd, entry);
                    *sums = [T::fused(simd, row[0], entry, sums[0]), T::fused(simd, row[1], entry, sums[1])];
                }
            }
            for (component, sums) in sums.iter().enumerate() {
                tile[(group * COMPONENTS + component) * span + strip..][..2].copy_from_slice(sums);
            }
        }
    }
}
