//! Inputs whose leading axes are batch axes, and broadcast as in NumPy.
//!
//! An [`Input`] is an array seen as a list of equal *items*, each one instance's vector or matrix.
//! [`broadcast`] finds the batch's shape, and [`Input::over`] says which item each instance reads.
//! Nothing is ever copied per instance.

use std::borrow::Cow;
use std::fmt;

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis};

use crate::dense::BLOCK;
use crate::{Result, require, threads};

/// The most entries in any one array that a call reads or returns (32 GiB).
pub const MAX_ENTRIES: u64 = 1 << 32;

/// Displays a shape or an index as Python does.
pub struct Tuple<'a>(pub &'a [usize]);

impl fmt::Display for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.0.iter().map(usize::to_string).collect::<Vec<_>>();
        write!(f, "({}{})", entries.join(", "), if entries.len() == 1 { "," } else { "" })
    }
}

/// The number of entries in an array of this shape. Refuses more than [`MAX_ENTRIES`].
pub fn entries(what: &str, shape: &[usize]) -> Result<usize> {
    let span = shape.iter().fold(1u64, |span, &len| span.saturating_mul(len.max(1) as u64));
    require!(
        span <= MAX_ENTRIES,
        "{what} has shape {}, past the limit of {MAX_ENTRIES} entries",
        Tuple(shape)
    );
    Ok(shape.iter().product())
}

/// Zeros of shape `batch + item`, after checking the limit.
pub fn zeros(what: &str, batch: &[usize], item: &[usize]) -> Result<ArrayD<f64>> {
    let shape = [batch, item].concat();
    entries(what, &shape)?;
    Ok(ArrayD::zeros(shape))
}

/// Cuts to length 1 each of the first `axes` along which the array only repeats itself.
pub fn without_repeats<T>(mut array: ArrayViewD<'_, T>, axes: usize) -> ArrayViewD<'_, T> {
    for axis in (0..axes).map(Axis) {
        if array.stride_of(axis) == 0 && array.len_of(axis) > 1 {
            array.collapse_axis(axis, 0);
        }
    }
    array
}

/// Copies an array that has at least one axis and one entry, on all threads.
fn in_row_major_order(array: ArrayViewD<'_, f64>) -> Result<Vec<f64>> {
    let mut copy = ArrayD::zeros(array.raw_dim());
    // If the first axis is the contiguous one, a piece takes whole cache lines of it.
    let len = threads::piece_len(array.len() / array.len_of(Axis(0))).next_multiple_of(BLOCK);
    let pieces = copy.axis_chunks_iter_mut(Axis(0), len).zip(array.axis_chunks_iter(Axis(0), len));
    let copy_piece = |(): &mut (), (mut to, from): (ArrayViewMutD<'_, f64>, ArrayViewD<'_, f64>)| {
        to.assign(&from);
        Ok(())
    };
    threads::for_each(pieces, || (), copy_piece)?;
    Ok(copy.into_raw_vec_and_offset().0)
}

/// A named array whose last `rank` axes belong to one instance.
#[derive(Clone, Debug)]
pub struct Input<'a> {
    name: &'a str,
    shape: Vec<usize>,
    rank: usize,
    /// The batch axes of `data`: those of `shape`, with 1 wherever the array only repeats itself.
    stored: Vec<usize>,
    data: Cow<'a, [f64]>,
}

impl<'a> Input<'a> {
    /// Borrows `array`, or copies it if its strides need that. Axes of stride zero are not expanded.
    pub fn new(name: &'a str, array: ArrayViewD<'a, f64>, rank: usize) -> Result<Self> {
        let shape = array.shape().to_vec();
        require!(shape.len() >= rank, "{name} needs at least {rank} axes, but has shape {}", Tuple(&shape));
        let batch_axes = shape.len() - rank;
        let array = without_repeats(array, batch_axes);
        entries(name, array.shape())?;
        let stored = array.shape()[..batch_axes].to_vec();
        let data = match array.to_slice() {
            Some(entries) => Cow::Borrowed(entries),
            None => Cow::Owned(in_row_major_order(array)?),
        };
        Ok(Self { name, shape, rank, stored, data })
    }

    /// Like [`Input::new`], for an input whose items must have exactly this shape.
    pub fn of_shape(name: &'a str, array: ArrayViewD<'a, f64>, item: &[usize]) -> Result<Self> {
        require!(
            array.shape().ends_with(item),
            "{name} must have shape {} after any batch axes, but has shape {}",
            Tuple(item),
            Tuple(array.shape())
        );
        Self::new(name, array, item.len())
    }

    /// The name that errors use.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The array's whole shape.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The leading axes.
    pub fn batch_shape(&self) -> &[usize] {
        &self.shape[..self.shape.len() - self.rank]
    }

    /// The shape of one item.
    pub fn item_shape(&self) -> &[usize] {
        &self.shape[self.shape.len() - self.rank..]
    }

    /// The one item, if every instance of any batch reads the same.
    pub fn shared(&self) -> Option<&[f64]> {
        self.stored.iter().all(|&len| len == 1).then_some(&self.data)
    }

    /// The entries in row-major order, without the repeats along axes of stride zero.
    pub fn stored(&self) -> &[f64] {
        &self.data
    }

    /// Each stored item once. Empty items are not visited.
    pub fn items(&self) -> impl Iterator<Item = &[f64]> {
        self.data.chunks_exact(self.item_shape().iter().product::<usize>().max(1))
    }

    /// The items of the `chosen` instances of `batch`, along one batch axis. A shared item is not repeated.
    pub fn select(&self, batch: &[usize], chosen: &[usize]) -> Input<'_> {
        let (stored, data) = match self.shared() {
            Some(item) => (1, Cow::Borrowed(item)),
            None => {
                let items = self.over(batch);
                (chosen.len(), chosen.iter().flat_map(|&instance| items.get(instance)).copied().collect())
            }
        };
        Input { shape: [&[chosen.len()], self.item_shape()].concat(), stored: vec![stored], data, ..*self }
    }

    /// The items as the instances of `batch` see them. `batch` comes from [`broadcast`].
    pub fn over(&self, batch: &[usize]) -> Items<'_> {
        let len = self.item_shape().iter().product();
        Items { data: &self.data, len, spread: Spread::new(&self.stored, batch) }
    }
}

/// The shape to which the batch axes of all inputs broadcast.
pub fn broadcast<'i, 'a: 'i>(inputs: impl IntoIterator<Item = &'i Input<'a>> + Clone) -> Result<Vec<usize>> {
    let axes = inputs.clone().into_iter().map(|input| input.batch_shape().len()).max().unwrap_or(0);
    let mut batch = vec![1; axes];
    for input in inputs.clone() {
        for (common, &own) in batch.iter_mut().rev().zip(input.batch_shape().iter().rev()) {
            require!(own == 1 || *common == 1 || own == *common, "batch axes do not broadcast: {}", {
                let batched = inputs.clone().into_iter().filter(|input| !input.batch_shape().is_empty());
                let shapes =
                    batched.map(|input| format!("{} has {}", input.name, Tuple(input.batch_shape())));
                shapes.collect::<Vec<_>>().join(", ")
            });
            *common = if own == 1 { *common } else { own };
        }
    }
    entries("the batch", &batch)?;
    Ok(batch)
}

/// Which item of an input each instance of a batch reads.
#[derive(Clone, Debug, Default)]
pub enum Spread {
    /// All read the one item.
    #[default]
    Shared,
    /// Instance `i` reads item `i`.
    Each,
    /// Partly broadcast: for each batch axis, last first, its length and its stride among the items.
    Strided(Vec<(usize, usize)>),
}

impl Spread {
    /// How batch axes `own` broadcast to `batch`.
    pub fn new(own: &[usize], batch: &[usize]) -> Self {
        let items: usize = own.iter().product();
        if items == 1 {
            return Self::Shared;
        }
        if items == batch.iter().product() {
            return Self::Each;
        }
        let axes = batch.iter().rev().zip(own.iter().rev()).scan(1, |stride, (&len, &own)| {
            let axis = (len, if own == 1 { 0 } else { *stride });
            *stride *= own;
            Some(axis)
        });
        Self::Strided(axes.collect())
    }

    /// The item that `instance` reads, counting instances in row-major order.
    #[inline]
    pub fn item(&self, instance: usize) -> usize {
        match self {
            Self::Shared => 0,
            Self::Each => instance,
            Self::Strided(axes) => {
                let step = |(rest, item), &(len, stride)| (rest / len, item + rest % len * stride);
                axes.iter().fold((instance, 0), step).1
            }
        }
    }
}

/// An input's items, indexed by instance. By default every item is empty.
#[derive(Clone, Debug, Default)]
pub struct Items<'a> {
    data: &'a [f64],
    len: usize,
    spread: Spread,
}

impl<'a> Items<'a> {
    /// The row-major entries that `instance` reads.
    #[inline]
    pub fn get(&self, instance: usize) -> &'a [f64] {
        &self.data[self.spread.item(instance) * self.len..][..self.len]
    }

    /// Whether every instance reads the same item.
    pub fn is_shared(&self) -> bool {
        matches!(self.spread, Spread::Shared)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array, s};

    use super::*;

    fn counting(shape: &[usize]) -> ArrayD<f64> {
        Array::range(0.0, shape.iter().product::<usize>() as f64, 1.0).into_shape_with_order(shape).unwrap()
    }

    #[test]
    fn items_match_an_expanded_array() {
        let other = counting(&[2, 3, 4, 1]);
        let other = Input::new("other", other.view(), 1).unwrap();
        for shape in [&[5][..], &[4, 5], &[3, 1, 5], &[2, 1, 4, 5], &[2, 3, 4, 5], &[1, 1, 5]] {
            let array = counting(shape);
            let input = Input::new("q", array.view(), 1).unwrap();
            let batch = broadcast([&input, &other]).unwrap();
            assert_eq!(batch, [2, 3, 4]);
            let expanded = array.broadcast(vec![2, 3, 4, 5]).unwrap();
            for (instance, row) in expanded.rows().into_iter().enumerate() {
                assert_eq!(input.over(&batch).get(instance), row.to_vec(), "{shape:?}");
            }
        }
    }

    #[test]
    fn any_strides_work_and_repeats_are_shared() {
        let array = counting(&[3, 4]);
        let reversed = Input::new("q", array.slice(s![..;-1, ..;2]).into_dyn(), 1).unwrap();
        assert_eq!(reversed.over(&[3]).get(0), [8.0, 10.0]);
        let backward = Input::new("q", array.slice(s![0, ..;-1]).into_dyn(), 1).unwrap();
        assert_eq!(backward.stored(), [3.0, 2.0, 1.0, 0.0]);
        let repeated = Input::new("G", array.broadcast(vec![1 << 30, 3, 4]).unwrap(), 2).unwrap();
        assert_eq!(repeated.shared(), array.as_slice());
        assert_eq!(repeated.batch_shape(), [1 << 30]);
    }

    #[test]
    fn a_mismatch_names_the_inputs() {
        let (q, h) = (counting(&[3, 2]), counting(&[4, 2]));
        let inputs = [Input::new("q", q.view(), 1).unwrap(), Input::new("h", h.view(), 1).unwrap()];
        let message = broadcast(&inputs).unwrap_err().to_string();
        assert_eq!(message, "batch axes do not broadcast: q has (3,), h has (4,)");
    }
}
