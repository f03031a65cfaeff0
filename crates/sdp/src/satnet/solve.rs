//! The forward pass.

use std::cell::LazyCell;

use faer::MatRef;
use karush_core::{Error, Result, threads};
use ndarray::{Array1, Array2, Array3, ArrayView3, Axis, Zip, s};

use super::angle::{Tilts, is_sure, probability};
use super::block::{Blocks, Clauses, Sweep, scatter};
use super::products::{add_coupled, matrix};
use super::{Convergence, SatNet, Solution};
use crate::Real;
use crate::mixing::Mix;
use crate::random::Stream;
use crate::vectors::Vectors;

/// Over-relaxing by this much about halves the sweeps.
const OVERSHOOT: f64 = 1.5;

/// What a thread keeps from one instance to the next.
pub struct Workspace<'a, T> {
    pub blocks: Blocks<'a, T>,
    /// The unknowns of the free variables.
    pub unknowns: Vectors<T>,
    /// The solved vectors of the free variables, while they are differentiated.
    pub solved: Vectors<T>,
    /// A number for each free variable.
    pub numbers: Vec<T>,
}

impl<T: Real> SatNet<'_, T> {
    /// Solves every instance.
    pub fn solve(&self) -> Result<Solution<T>> {
        self.check_shapes()?;
        self.check_values()?;
        let factor = self.S.as_standard_layout();
        self.solve_with(matrix(&factor), &self.clauses(matrix(&factor))?)
    }

    pub(super) fn solve_with(&self, factor: MatRef<'_, T>, clauses: &Clauses<'_, T>) -> Result<Solution<T>> {
        let [batch, rank, rows] = self.shape();
        let mut vectors = self.given_vectors();
        let offsets = self.offsets(factor, vectors.view())?;
        let start = Vectors::<T>::random(rows, rank, &mut Stream::Start.of(self.options.seed));
        let (mut z, mut multipliers) =
            (self.z.as_standard_layout().into_owned(), Array2::zeros((batch, rows)));
        let outputs = vectors.outer_iter_mut().zip(multipliers.outer_iter_mut()).zip(z.outer_iter_mut());
        let convergence = self.for_each(clauses, offsets.view(), outputs, |space, _, outputs| {
            let ((mut vectors, mut multipliers), mut z) = outputs;
            let Workspace { blocks, unknowns, numbers, .. } = space;
            for (place, &i) in blocks.free.iter().enumerate() {
                unknowns.row_mut(place).copy_from_slice(start.row(i));
            }
            let descent = blocks.descend(unknowns, &mut Mix::new(OVERSHOOT, numbers), &self.options)?;
            scatter(unknowns, &blocks.free, vectors.view_mut());
            for (&i, strength) in blocks.free.iter().zip(numbers) {
                multipliers[i] = strength.sqrt();
                if let Some(z) = z.get_mut(i - 1) {
                    *z = probability(vectors.column(i));
                }
            }
            Ok(descent.last)
        })?;
        if !multipliers.iter().all(|multiplier| multiplier.is_finite()) {
            return Err(Error::Input(
                "S or the evidence is too large for its precision; scale it down".into(),
            ));
        }
        Ok(Solution { z, vectors, multipliers, convergence })
    }

    /// The direction of truth and the vectors of the inputs, with zeros for the others.
    fn given_vectors(&self) -> Array3<T> {
        let (mut vectors, tilts) =
            (Array3::zeros(self.shape()), LazyCell::new(|| Tilts::new(self.z.ncols(), &self.options)));
        vectors.slice_mut(s![.., 0, 0]).fill(T::of(1.0));
        for (at @ (instance, i), _) in self.is_input.indexed_iter().filter(|(_, given)| **given) {
            if is_sure(self.z[at]) {
                vectors[(instance, 0, i + 1)] = T::of(2.0 * self.z[at].wide() - 1.0);
            } else {
                tilts
                    .vector(i, self.z[at])
                    .enumerate()
                    .for_each(|(k, entry)| vectors[(instance, k, i + 1)] = entry);
            }
        }
        vectors
    }

    /// The field of the given vectors and of the evidence. Sure inputs give it only a first component.
    fn offsets(&self, factor: MatRef<'_, T>, given: ArrayView3<'_, T>) -> Result<Array3<T>> {
        let sure = Zip::from(self.z).and(self.is_input).all(|&z, given| !given || is_sure(z));
        let given = if sure { given.slice_move(s![.., ..1, ..]) } else { given };
        let mut offsets = Array3::zeros(given.dim());
        add_coupled(&mut offsets, factor, factor, &given.as_standard_layout())?;
        if let Some(evidence) = self.evidence {
            offsets.slice_mut(s![.., 0, 1..=self.z.ncols()]).scaled_add(T::of(-1.0), &evidence);
        }
        Ok(offsets)
    }

    /// Runs `pass` on every instance and its `outputs`, with its coupling loaded and its unknowns at zero.
    pub(super) fn for_each<Output: Send>(
        &self,
        clauses: &Clauses<'_, T>,
        offsets: ArrayView3<'_, T>,
        outputs: impl Iterator<Item = Output>,
        pass: impl Fn(&mut Workspace<'_, T>, usize, Output) -> Result<Sweep> + Sync,
    ) -> Result<Convergence> {
        const SWEEP_NANOSECONDS_PER_VARIABLE: usize = 30;
        let [batch, rank, rows] = self.shape();
        let mut convergence =
            Convergence { iterations: Array1::zeros(batch), residual: Array1::zeros(batch) };
        let endings = convergence.iterations.iter_mut().zip(&mut convergence.residual);
        let mut instances = outputs.zip(endings).enumerate();
        let len = threads::piece_len(SWEEP_NANOSECONDS_PER_VARIABLE * rows * self.options.max_iter as usize);
        let pieces =
            Vec::from_iter((0..batch.div_ceil(len)).map(|_| Vec::from_iter(instances.by_ref().take(len))));
        let workspace = || {
            let (unknowns, solved, numbers) = Default::default();
            Workspace { blocks: Blocks::new(clauses, rank), unknowns, solved, numbers }
        };
        threads::for_each(pieces.into_iter(), workspace, |space, piece| {
            for (instance, (output, (iterations, residual))) in piece {
                let free = (0..rows).filter(|&row| self.is_free(instance, row));
                space.blocks.load(free, offsets.index_axis(Axis(0), instance));
                space.unknowns.reset(space.blocks.free.len(), rank);
                space.numbers.resize(space.blocks.free.len(), T::of(0.0));
                Sweep { number: *iterations, residual: *residual } = pass(space, instance, output)?;
            }
            Ok(())
        })?;
        Ok(convergence)
    }
}
