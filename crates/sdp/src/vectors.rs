//! A short vector for each variable, laid out for SIMD.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::Real;
use crate::random::{self, Random};

/// A cache line, which is also the widest register.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Rows of `rank` entries, each aligned and padded with zeros to whole registers.
#[derive(Clone, Debug, Default)]
pub struct Vectors<T> {
    lines: Vec<Line>,
    len: usize,
    rank: usize,
    entries: PhantomData<T>,
}

impl<T: Real> Vectors<T> {
    const PER_LINE: usize = size_of::<Line>() / size_of::<T>();

    pub fn zeros(len: usize, rank: usize) -> Self {
        let mut vectors = Self::default();
        vectors.reset(len, rank);
        vectors
    }

    /// Random unit vectors.
    pub fn random(len: usize, rank: usize, random: &mut Random) -> Self {
        let mut vectors = Self::zeros(len, rank);
        (0..len).for_each(|i| random::direction(&mut vectors.row_mut(i)[..rank], random));
        vectors
    }

    /// Becomes zeros of a new shape, in the same memory.
    pub fn reset(&mut self, len: usize, rank: usize) {
        (self.len, self.rank) = (len, rank);
        self.lines.clear();
        self.lines.resize(len * self.width() / Self::PER_LINE, Line::zeroed());
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The length of a row with its padding.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.rank.next_multiple_of(Self::PER_LINE)
    }

    /// All the padded rows, end to end.
    #[inline(always)]
    pub fn entries(&self) -> &[T] {
        bytemuck::cast_slice(&self.lines)
    }

    #[inline(always)]
    pub fn entries_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }

    /// A row with its padding.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[T] {
        &self.entries()[i * self.width()..][..self.width()]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, i: usize) -> &mut [T] {
        let width = self.width();
        &mut self.entries_mut()[i * width..][..width]
    }
}
