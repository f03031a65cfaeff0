//! Loops over slices of any length, written so that they vectorize.

use karush_core::dense::{BLOCK, vectorized};

/// A maximum that compiles to one instruction. It passes over a NaN in `b`.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

/// Merges `term(left_i, right_i)` over all `i`, from zero and in no set order.
#[inline(always)]
pub fn fold_pairs(
    left: &[f64],
    right: &[f64],
    term: impl Fn(f64, f64) -> f64,
    merge: impl Fn(f64, f64) -> f64,
) -> f64 {
    vectorized(
        #[inline(always)]
        || fold_inline(left, right, term, merge),
    )
}

#[inline(always)]
fn fold_inline(
    left: &[f64],
    right: &[f64],
    term: impl Fn(f64, f64) -> f64,
    merge: impl Fn(f64, f64) -> f64,
) -> f64 {
    let ((left, last_left), (right, last_right)) =
        (left.as_chunks::<BLOCK>(), right[..left.len()].as_chunks::<BLOCK>());
    let rest = last_left.iter().zip(last_right).fold(0.0, |total, (a, b)| merge(total, term(*a, *b)));
    if left.is_empty() {
        return rest;
    }
    let mut lanes = [0.0; BLOCK];
    for (left, right) in left.iter().zip(right) {
        for l in 0..BLOCK {
            lanes[l] = merge(lanes[l], term(left[l], right[l]));
        }
    }
    let [a, b, c, d]: [f64; 4] = std::array::from_fn(|l| merge(lanes[l], lanes[l + 4]));
    merge(rest, merge(merge(a, c), merge(b, d)))
}

/// The largest absolute value.
pub fn largest(vector: &[f64]) -> f64 {
    fold_pairs(vector, vector, |entry, _| entry.abs(), larger)
}

/// `left . right`.
#[inline(always)]
pub fn inner(left: &[f64], right: &[f64]) -> f64 {
    fold_inline(left, right, |a, b| a * b, |sum, term| sum + term)
}

/// `out += weight * vector`.
#[inline(always)]
pub fn accumulate(out: &mut [f64], weight: f64, vector: &[f64]) {
    out.iter_mut().zip(vector).for_each(|(out, entry)| *out += weight * entry);
}

/// Makes `vector` hold `len` copies of `value`. Allocates only to grow.
pub fn refill<T: Clone>(vector: &mut Vec<T>, len: usize, value: T) {
    vector.clear();
    vector.resize(len, value);
}
