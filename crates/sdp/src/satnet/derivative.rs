//! Derivatives, from the optimality conditions `g_i + mu_i v_i = 0` of the free vectors.
//!
//! If their fields change by `b`, the free vectors respond by the `u` that lies across them and solves
//!
//! ```text
//! P_i (sum_{j != i} C_ij u_j + b_i) + mu_i u_i = 0,   P_i = I - v_i v_i'.
//! ```
//!
//! That system is symmetric, so the one solve serves both directions of differentiation.

use faer::MatRef;
use karush_core::Result;
use ndarray::{Array1, Array2, Array3, ArrayView2, ArrayView3, Axis, s};
use pulp::Simd;

use super::angle::{Tilts, slope};
use super::block::{Blocks, Descent, Sweep, gather, scatter};
use super::products::{Components, add_coupled, add_product, matrix, stacked, stacked_mut};
use super::solve::Workspace;
use super::{Convergence, Inputs, Options, Point, SatNet, same_shape};
use crate::Real;
use crate::mixing::Update;
use crate::real::lanes;
use crate::vectors::Vectors;

impl<T: Real> SatNet<'_, T> {
    /// The gradient of `sum(cotangent * z)` for each `wanted` input. That of `S` is summed over the batch.
    pub fn vjp(
        &self,
        point: Point<'_, T>,
        cotangent: ArrayView2<'_, T>,
        wanted: Inputs<bool>,
    ) -> Result<(Inputs<Option<Array2<T>>>, Convergence)> {
        self.check_point(point)?;
        same_shape("the cotangent", cotangent.shape(), self.z.shape())?;
        let (factor, vectors) = (self.S.as_standard_layout(), point.vectors.as_standard_layout());
        let (factor, n) = (matrix(&factor), self.z.ncols());

        let mut push = Array3::zeros(self.shape());
        for (instance, mut push) in push.outer_iter_mut().enumerate() {
            let vectors = vectors.index_axis(Axis(0), instance);
            for i in (1..=n).filter(|&i| self.is_free(instance, i)) {
                slope(vectors.column(i), cotangent[(instance, i - 1)], push.column_mut(i));
            }
        }
        // The loss changes by <response, b>, where b = dC V + C dV - v_0 d(evidence).
        let (response, convergence) = self.respond(factor, point, push)?;
        let moved = Components::new(&response);
        let response_sums = moved.sums(factor)?;

        let mut gradients = Inputs::default();
        if wanted.S {
            let (solved, mut gradient) = (Components::new(&vectors), Array2::zeros(self.S.dim()));
            moved.add_outer(&mut gradient, &solved.sums(factor)?)?;
            solved.add_outer(&mut gradient, &response_sums)?;
            gradients.S = Some(gradient);
        }
        if wanted.z {
            let mut pull = Array3::zeros(self.shape());
            add_product(stacked_mut(&mut pull), factor, stacked(&response_sums))?;
            gradients.z = Some(self.through_inputs(pull.view(), cotangent));
        }
        gradients.evidence = wanted.evidence.then(|| -&response.slice(s![.., 0, 1..=n]));
        Ok((gradients, convergence))
    }

    /// How `z` changes along `tangents`. An absent one is zero.
    pub fn jvp(
        &self,
        point: Point<'_, T>,
        tangents: Inputs<Option<ArrayView2<'_, T>>>,
    ) -> Result<(Array2<T>, Convergence)> {
        self.check_point(point)?;
        let (factor, vectors) = (self.S.as_standard_layout(), point.vectors.as_standard_layout());
        let (factor, n) = (matrix(&factor), self.z.ncols());
        let (mut push, mut change) = (Array3::zeros(self.shape()), Array2::zeros(self.z.dim()));

        if let Some(tangent) = tangents.S {
            same_shape("the tangent of S", tangent.shape(), self.S.shape())?;
            let tangent = tangent.as_standard_layout();
            add_coupled(&mut push, matrix(&tangent), factor, &vectors)?;
            add_coupled(&mut push, factor, matrix(&tangent), &vectors)?;
        }
        if let Some(tangent) = tangents.z {
            same_shape("the tangent of z", tangent.shape(), self.z.shape())?;
            let (mut moved, tilts) = (Array3::zeros(self.shape()), Tilts::new(n, &self.options));
            for (at @ (instance, i), _) in self.is_input.indexed_iter().filter(|(_, given)| **given) {
                for (k, entry) in tilts.tangent(i, self.z[at]).enumerate() {
                    moved[(instance, k, i + 1)] = tangent[at] * entry;
                }
                change[at] = tangent[at];
            }
            add_coupled(&mut push, factor, factor, &moved)?;
        }
        if let Some(tangent) = tangents.evidence {
            same_shape("the tangent of evidence", tangent.shape(), self.z.shape())?;
            push.slice_mut(s![.., 0, 1..=n]).scaled_add(T::of(-1.0), &tangent);
        }

        let (response, convergence) = self.respond(factor, point, push)?;
        let mut direction = Array1::zeros(self.options.rank);
        for (at @ (instance, i), _) in self.is_input.indexed_iter().filter(|(_, given)| !**given) {
            slope(vectors.slice(s![instance, .., i + 1]), T::of(1.0), direction.view_mut());
            change[at] = direction.dot(&response.slice(s![instance, .., i + 1]));
        }
        Ok((change, convergence))
    }

    fn check_point(&self, point: Point<'_, T>) -> Result<()> {
        self.check_shapes()?;
        let [batch, _, rows] = self.shape();
        same_shape("the vectors", point.vectors.shape(), &self.shape())?;
        same_shape("the multipliers", point.multipliers.shape(), &[batch, rows])
    }

    /// The gradient for `z`, given that for the vectors of the inputs. An input is also an output.
    fn through_inputs(&self, pull: ArrayView3<'_, T>, cotangent: ArrayView2<'_, T>) -> Array2<T> {
        let (tilts, mut gradient) = (Tilts::new(self.z.ncols(), &self.options), Array2::zeros(self.z.dim()));
        for (at @ (instance, i), _) in self.is_input.indexed_iter().filter(|(_, given)| **given) {
            let terms = tilts.tangent(i, self.z[at]).enumerate().map(|(k, t)| t * pull[(instance, k, i + 1)]);
            gradient[at] = terms.fold(cotangent[at], |sum, term| sum + term);
        }
        gradient
    }

    /// The response `u` to the change `b` of the fields. It is zero for the given vectors.
    fn respond(
        &self,
        factor: MatRef<'_, T>,
        point: Point<'_, T>,
        mut push: Array3<T>,
    ) -> Result<(Array3<T>, Convergence)> {
        // The sweeps square their steps, so each instance is solved at unit size.
        let sizes = Vec::from_iter(push.outer_iter_mut().map(|mut push| {
            let size = push.fold(T::min_positive_value(), |size, entry| size.max(entry.abs()));
            push *= size.recip();
            size
        }));
        let (clauses, mut response) = (self.clauses(factor)?, Array3::zeros(self.shape()));
        let convergence =
            self.for_each(&clauses, push.view(), response.outer_iter_mut(), |space, instance, mut out| {
                let Workspace { blocks, unknowns, solved, numbers } = space;
                solved.reset(blocks.free.len(), self.options.rank);
                gather(solved, &blocks.free, point.vectors.index_axis(Axis(0), instance));
                let multipliers = point.multipliers.row(instance);
                numbers.iter_mut().zip(&blocks.free).for_each(|(mu, &i)| *mu = multipliers[i]);
                let mut update =
                    Respond { solved, multipliers: numbers, proximal: T::of(self.options.prox_lam) };
                let ending = update.settle(blocks, unknowns, &self.options)?;
                scatter(unknowns, &blocks.free, out.view_mut());
                out *= sizes[instance];
                Ok(ending)
            })?;
        Ok((response, convergence))
    }
}

/// A Gauss-Seidel step on the linear system, shortened by the proximal term:
/// `u_i <- u_i - P_i (field + mu_i u_i) / (mu_i + proximal)`.
///
/// It is not over-relaxed: in training that lets the nearly singular modes grow, and learning is slower.
struct Respond<'a, T> {
    solved: &'a Vectors<T>,
    multipliers: &'a [T],
    proximal: T,
}

impl<T: Real> Respond<'_, T> {
    /// Sweeps from zero, and returns the last sweep that counts.
    ///
    /// Short of a minimum the system can be indefinite. Its sweeps then calm down only for a while, and
    /// afterwards grow without bound. Those that did are run again, as far as the calmest.
    fn settle(
        &mut self,
        blocks: &mut Blocks<'_, T>,
        unknowns: &mut Vectors<T>,
        options: &Options,
    ) -> Result<Sweep> {
        const TOLERATED_GROWTH: f64 = 2.0;
        let Descent { last, calmest } = blocks.descend(unknowns, self, options)?;
        if last.residual <= TOLERATED_GROWTH * calmest.residual {
            return Ok(last);
        }
        unknowns.entries_mut().fill(T::of(0.0));
        Ok(blocks.descend(unknowns, self, &Options { max_iter: calmest.number, ..*options })?.last)
    }
}

impl<T: Real> Update<T> for Respond<'_, T> {
    #[inline(always)]
    fn apply<S: Simd>(&mut self, simd: S, i: usize, field: &[T::Lanes<S>], unknown: &mut [T::Lanes<S>]) -> T {
        let (vector, multiplier) = (lanes::<T, S>(self.solved.row(i)), self.multipliers[i]);
        // A vector without a field stayed where it started.
        if multiplier.is_zero() {
            return multiplier;
        }
        let (zero, curvature) = (T::splat(simd, T::of(0.0)), multiplier + self.proximal);
        let mut along = zero;
        for (&g, &v) in field.iter().zip(vector) {
            along = T::fused(simd, g, v, along);
        }
        let (along, rate) = (T::splat(simd, -T::total(simd, along)), -curvature.recip());
        let mut square = zero;
        for ((&g, &v), u) in field.iter().zip(vector).zip(unknown) {
            let excess = T::fused(simd, along, v, T::fused(simd, T::splat(simd, multiplier), *u, g));
            *u = T::fused(simd, T::splat(simd, rate), excess, *u);
            square = T::fused(simd, excess, excess, square);
        }
        -rate * T::total(simd, square)
    }
}
