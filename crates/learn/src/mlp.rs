//! A fully connected network, for a row of inputs per instance.
//!
//! ```text
//! x <- max(0, (1, x) W)   in every layer but the last, which has no max
//! ```

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use karush_core::{Result, require};
use rand::{Rng, RngExt};

use crate::method::check_count;
use crate::network::Tensor;

const MAX_WIDTH: usize = 4096;
const MAX_WEIGHTS: usize = 1 << 26;

/// The widths of the input, of each hidden layer and of the output. Its weights are a flat vector.
pub struct Mlp(pub Vec<usize>);

/// The input and every layer's output, kept for the backward pass.
pub struct Pass {
    rows: usize,
    layers: Vec<Vec<f32>>,
}

impl Pass {
    pub fn inputs(&self) -> &[f32] {
        &self.layers[0]
    }

    pub fn outputs(&self) -> &[f32] {
        self.layers.last().expect("there is at least the input")
    }
}

impl Mlp {
    pub fn check_width(width: usize) -> Result<()> {
        check_count("width", width, 1..=MAX_WIDTH)
    }

    /// With two hidden layers of this `width`, unless that is too large.
    pub fn two_hidden(inputs: usize, width: usize, outputs: usize) -> Result<Self> {
        Self::check_width(width)?;
        require!(
            (inputs + outputs).saturating_mul(width) <= MAX_WEIGHTS,
            "a network from {inputs} inputs to {outputs} outputs at width {width} is past the limit of \
             {MAX_WEIGHTS} weights"
        );
        Ok(Self(vec![inputs, width, width, outputs]))
    }

    /// Each layer's inputs and outputs.
    fn layers(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + ExactSizeIterator {
        self.0.windows(2).map(|pair| (pair[0], pair[1]))
    }

    /// A matrix for each layer. Its first row is the bias.
    pub fn tensors(&self) -> Vec<Tensor> {
        let tensor = |(number, (ins, outs))| Tensor::new(&format!("layer{number}"), &[1 + ins, outs]);
        self.layers().enumerate().map(tensor).collect()
    }

    /// Uniform within `sqrt(3 / inputs)`, and zero in the last layer, so that the first output is zero.
    pub fn initial_weights(&self, rng: &mut impl Rng) -> Vec<f32> {
        let mut weights = Vec::new();
        for (number, (ins, outs)) in self.layers().enumerate() {
            let limit = if number + 2 == self.0.len() { 0.0 } else { (3.0 / ins.max(1) as f32).sqrt() };
            weights.extend((0..(1 + ins) * outs).map(|_| limit * rng.random_range(-1.0..1.0)));
        }
        weights
    }

    pub fn forward(&self, mut weights: &[f32], inputs: Vec<f32>, rows: usize) -> Pass {
        let mut pass = Pass { rows, layers: vec![inputs] };
        for (number, (ins, outs)) in self.layers().enumerate() {
            let layer = weights.split_off(..(1 + ins) * outs).expect("the weights fill the layers");
            let (bias, matrix) = layer.split_at(outs);
            let mut outputs = bias.repeat(rows);
            add_product(&mut outputs, view(pass.outputs(), rows, ins), view(matrix, ins, outs));
            if number + 2 < self.0.len() {
                outputs.iter_mut().for_each(|output| *output = output.max(0.0));
            }
            pass.layers.push(outputs);
        }
        pass
    }

    /// Adds to `gradient` the derivative in the weights of `sum(adjoints * outputs)`.
    pub fn backward(&self, weights: &[f32], pass: &Pass, mut adjoints: Vec<f32>, gradient: &mut [f32]) {
        let (rows, mut end) = (pass.rows, self.layers().map(|(ins, outs)| (1 + ins) * outs).sum::<usize>());
        for (number, (ins, outs)) in self.layers().enumerate().rev() {
            let (own, inputs) = (end - (1 + ins) * outs..end, &pass.layers[number]);
            let (bias, matrix) = gradient[own.clone()].split_at_mut(outs);
            for row in adjoints.chunks(outs.max(1)) {
                bias.iter_mut().zip(row).for_each(|(sum, adjoint)| *sum += adjoint);
            }
            add_product(matrix, view(inputs, rows, ins).transpose(), view(&adjoints, rows, outs));
            if number > 0 {
                let (mut earlier, matrix) = (vec![0.0; rows * ins], &weights[own.start + outs..own.end]);
                add_product(&mut earlier, view(&adjoints, rows, outs), view(matrix, ins, outs).transpose());
                earlier
                    .iter_mut()
                    .zip(inputs)
                    .for_each(|(out, &input)| *out = if input > 0.0 { *out } else { 0.0 });
                adjoints = earlier;
            }
            end = own.start;
        }
    }
}

fn view(entries: &[f32], rows: usize, cols: usize) -> MatRef<'_, f32> {
    MatRef::from_row_major_slice(entries, rows, cols)
}

fn add_product(out: &mut [f32], a: MatRef<f32>, b: MatRef<f32>) {
    matmul(MatMut::from_row_major_slice_mut(out, a.nrows(), b.ncols()), Accum::Add, a, b, 1.0, Par::Seq);
}
