//! Aligned storage, padded to whole SIMD blocks.

use std::ops::{Deref, DerefMut, Range};

use faer::{MatMut, MatRef};

/// The entries in the widest SIMD register, and in a cache line.
pub const BLOCK: usize = 8;

/// `len` rounded up to whole blocks.
#[inline]
pub const fn padded(len: usize) -> usize {
    len.next_multiple_of(BLOCK)
}

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Block([f64; BLOCK]);

/// An aligned vector. As a slice it includes its padding.
#[derive(Clone, Debug, Default)]
pub struct Vector(Vec<Block>);

impl Vector {
    /// At least `len` zeros.
    pub fn zeros(len: usize) -> Self {
        Self::filled(len, 0.0)
    }

    /// At least `len` copies of `value`.
    pub fn filled(len: usize, value: f64) -> Self {
        Self(vec![Block([value; BLOCK]); len.div_ceil(BLOCK)])
    }

    /// Becomes at least `len` copies of `value`. Allocates only to grow.
    #[inline]
    pub fn reset(&mut self, len: usize, value: f64) {
        self.0.clear();
        self.0.resize(len.div_ceil(BLOCK), Block([value; BLOCK]));
    }

    /// Changes the length and leaves the entries unspecified. Allocates only to grow.
    #[inline]
    pub fn resize(&mut self, len: usize) {
        self.0.resize(len.div_ceil(BLOCK), Block([0.0; BLOCK]));
    }

    /// Becomes a copy of `entries`, padded with zeros.
    #[inline]
    pub fn assign(&mut self, entries: &[f64]) {
        self.resize(entries.len());
        if let Some(last) = self.0.last_mut() {
            last.0 = [0.0; BLOCK];
        }
        self[..entries.len()].copy_from_slice(entries);
    }
}

impl Deref for Vector {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Vector {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// A row-major matrix whose rows are aligned and padded.
#[derive(Clone, Debug, Default)]
pub struct Table {
    entries: Vector,
    len: usize,
    width: usize,
}

impl Table {
    /// `len` rows of at least `width` zeros.
    pub fn zeros(len: usize, width: usize) -> Self {
        Self { entries: Vector::zeros(len * padded(width)), len, width: padded(width) }
    }

    /// A copy of any faer matrix.
    pub fn from_faer(matrix: MatRef<'_, f64>) -> Self {
        let mut table = Self::zeros(matrix.nrows(), matrix.ncols());
        table.rows_mut().as_faer().subcols_mut(0, matrix.ncols()).copy_from(matrix);
        table
    }

    /// Becomes `len` rows of at least `width` zeros. Allocates only to grow.
    #[inline]
    pub fn reset(&mut self, len: usize, width: usize) {
        (self.len, self.width) = (len, padded(width));
        self.entries.reset(len * self.width, 0.0);
    }

    /// Changes the shape and leaves the entries unspecified. Allocates only to grow.
    #[inline]
    pub fn resize(&mut self, len: usize, width: usize) {
        (self.len, self.width) = (len, padded(width));
        if self.entries.len() < len * self.width {
            self.entries.resize(len * self.width);
        }
    }

    /// Becomes a copy of `other`. Allocates only to grow.
    #[inline]
    pub fn assign(&mut self, other: &Self) {
        (self.len, self.width) = (other.len, other.width);
        self.entries.assign(&other.entries[..other.len * other.width]);
    }

    /// All the rows.
    #[inline(always)]
    pub fn rows(&self) -> Rows<'_> {
        Rows { entries: &self.entries, len: self.len, width: self.width, stride: self.width }
    }

    /// All the rows, to change.
    #[inline(always)]
    pub fn rows_mut(&mut self) -> RowsMut<'_> {
        RowsMut { entries: &mut self.entries, len: self.len, width: self.width, stride: self.width }
    }

    /// Row `i`, with its padding.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.entries[i * self.width..][..self.width]
    }

    /// Row `i`, with its padding, to change.
    #[inline(always)]
    pub fn row_mut(&mut self, i: usize) -> &mut [f64] {
        &mut self.entries[i * self.width..][..self.width]
    }

    /// All the rows, one after another and with their padding, to change.
    #[inline(always)]
    pub fn entries_mut(&mut self) -> &mut [f64] {
        &mut self.entries[..self.len * self.width]
    }

    /// The rows before `range`, and those in it to change.
    #[inline(always)]
    pub fn split(&mut self, range: Range<usize>) -> (Rows<'_>, RowsMut<'_>) {
        let width = self.width;
        let (before, rest) = self.entries.split_at_mut(range.start * width);
        (
            Rows { entries: before, len: range.start, width, stride: width },
            RowsMut { entries: rest, len: range.len(), width, stride: width },
        )
    }

    /// Copies the triangle above the diagonal to the one below.
    pub fn mirror(&mut self) {
        for first in (0..self.len).step_by(BLOCK) {
            let (width, (above, below)) = (self.width, self.entries.split_at_mut(first * self.width));
            let band = &mut below[..BLOCK.min(self.len - first) * width];
            for (j, source) in above.chunks_exact(width).enumerate() {
                let rows = band.chunks_exact_mut(width);
                rows.zip(&source[first..first + BLOCK]).for_each(|(row, entry)| row[j] = *entry);
            }
            for i in 0..band.len() / width {
                (0..i).for_each(|j| band[i * width + first + j] = band[j * width + first + i]);
            }
        }
    }

    /// Overwrites row `to` with row `from`.
    pub fn copy_row(&mut self, from: usize, to: usize) {
        self.entries.copy_within(from * self.width..(from + 1) * self.width, to * self.width);
    }
}

/// Consecutive rows of a [`Table`], cut to whole blocks.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    pub(super) entries: &'a [f64],
    len: usize,
    width: usize,
    pub(super) stride: usize,
}

impl<'a> Rows<'a> {
    /// The number of rows.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The entries in a row, with its padding.
    #[inline(always)]
    pub fn width(self) -> usize {
        self.width
    }

    /// Row `i`, with its padding.
    #[inline(always)]
    pub fn row(self, i: usize) -> &'a [f64] {
        &self.entries[i * self.stride..][..self.width]
    }

    /// Entry `j` of each row.
    #[inline(always)]
    pub fn column(self, j: usize) -> impl Iterator<Item = f64> + 'a {
        (0..self.len).map(move |i| self.entries[i * self.stride + j])
    }

    /// The rows in `range`.
    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self { entries: &self.entries[range.start * self.stride..], len: range.len(), ..self }
    }

    /// The blocks that hold the first `width` entries of each row.
    #[inline(always)]
    pub fn narrow(self, width: usize) -> Self {
        Self { width: padded(width), ..self }
    }

    /// The same entries for faer, padding included.
    pub fn as_faer(self) -> MatRef<'a, f64> {
        MatRef::from_row_major_slice_with_stride(self.entries, self.len, self.width, self.stride)
    }
}

/// Like [`Rows`], to change.
#[derive(Debug)]
pub struct RowsMut<'a> {
    entries: &'a mut [f64],
    len: usize,
    width: usize,
    stride: usize,
}

impl RowsMut<'_> {
    /// The number of rows.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Row `i`, with its padding.
    #[inline(always)]
    pub fn row(&mut self, i: usize) -> &mut [f64] {
        &mut self.entries[i * self.stride..][..self.width]
    }

    /// The blocks that hold the first `width` entries of each row.
    #[inline(always)]
    pub fn narrow(self, width: usize) -> Self {
        Self { width: padded(width), ..self }
    }

    /// The same entries for faer, padding included.
    pub fn as_faer(&mut self) -> MatMut<'_, f64> {
        MatMut::from_column_major_slice_with_stride_mut(self.entries, self.width, self.len, self.stride)
            .transpose_mut()
    }
}
