//! Summaries of some numbers.

/// The mean, or zero of nothing.
pub fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0usize), |(sum, count), value| (sum + value, count + 1));
    sum / count.max(1) as f64
}

/// The median of those sizes that are positive and finite, or 1 if none is.
pub fn median(sizes: impl Iterator<Item = f64>) -> f64 {
    let mut sizes: Vec<_> = sizes.filter(|size| size.is_normal()).collect();
    sizes.sort_by(f64::total_cmp);
    sizes.get(sizes.len() / 2).copied().unwrap_or(1.0)
}

/// The largest of zero and the values. It is NaN if any is.
pub fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |most, value| if value > most || value.is_nan() { value } else { most })
}
