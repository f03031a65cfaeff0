//! The coordinate-wise LSTM of Andrychowicz et al. (2016): two layers of 20 units, one or two numbers in
//! and one out.
//!
//! With `x` the layer's input, and `h` and `c` its own state from the step before:
//!
//! ```text
//! (i, f, g, o) = W' (1, x, h)
//! c <- sigmoid(f) c + sigmoid(i) tanh(g)
//! h <- sigmoid(o) tanh(c)
//! ```
//!
//! The output is `readout' (1, h)`, from the upper layer. Column `4 u + k` of `W` is gate `k` of unit `u`.

mod backward;
mod forward;
#[cfg(test)]
pub mod reference;
mod tile;

use bytemuck::Zeroable;
use karush_core::{Result, threads};
use rand::{Rng, RngExt};
use tile::{TILE, Tile};

use crate::network::Threads;

const HIDDEN: usize = 20;
const GATES: usize = 4 * HIDDEN;
const MAX_INPUTS: usize = 2;

/// The name and shape of each tensor, in their order in a flat vector of weights.
pub fn tensors(inputs: usize) -> [(&'static str, Vec<usize>); 3] {
    let lower = vec![1 + inputs + HIDDEN, GATES];
    [("lower", lower), ("upper", vec![UPPER_ROWS, GATES]), ("readout", vec![1 + HIDDEN])]
}

/// The weights that one feature gives to every gate.
type Row = [f32; GATES];

const UPPER_ROWS: usize = 1 + 2 * HIDDEN;

/// A flat vector of weights, seen as its tensors.
#[derive(Clone, Copy)]
struct Weights<'a> {
    lower: &'a [Row],
    upper: &'a [Row],
    readout: &'a [f32],
}

impl<'a> Weights<'a> {
    fn new(flat: &'a [f32]) -> Self {
        let (rows, readout) = flat.as_chunks();
        let (lower, upper) = rows.split_at(rows.len() - UPPER_ROWS);
        Self { lower, upper, readout }
    }

    fn inputs(self) -> usize {
        self.lower.len() - 1 - HIDDEN
    }
}

/// How the first weights depart from a uniform draw.
pub struct Disposition {
    /// The weights on the inputs are this many times as large.
    pub input_gain: f32,
    /// Likewise, those of the readout.
    pub output_gain: f32,
    /// Added to the forget gates' biases. The higher it is, the longer a cell remembers.
    pub forget_bias: f32,
}

/// Weights drawn uniformly within `1 / sqrt(20)` of zero. The biases of the candidates and of the output are
/// zero, so that at first no input gives no step.
pub fn initial_weights(inputs: usize, disposition: &Disposition, rng: &mut impl Rng) -> Vec<f32> {
    let limit = (HIDDEN as f32).sqrt().recip();
    let count = tensors(inputs).iter().map(|(_, shape)| shape.iter().product::<usize>()).sum();
    let mut weights: Vec<_> = (0..count).map(|_| rng.random_range(-limit..limit)).collect();
    let (rows, readout) = weights.as_chunks_mut::<GATES>();
    rows[1..=inputs].as_flattened_mut().iter_mut().for_each(|weight| *weight *= disposition.input_gain);
    for biases in [0, rows.len() - UPPER_ROWS] {
        for [_, forget, candidate, _] in rows[biases].as_chunks_mut().0 {
            (*forget, *candidate) = (*forget + disposition.forget_bias, 0.0);
        }
    }
    readout[0] = 0.0;
    readout.iter_mut().for_each(|weight| *weight *= disposition.output_gain);
    weights
}

/// What a layer carries from step to step.
#[derive(Clone, Copy, Zeroable)]
struct State {
    hidden: [Tile; HIDDEN],
    cell: [Tile; HIDDEN],
}

/// All that one step of one tile leaves for the backward pass. Pairs hold the lower layer, then the upper.
#[derive(Clone, Copy, Zeroable)]
struct Record {
    inputs: [Tile; MAX_INPUTS],
    gates: [[[Tile; 4]; HIDDEN]; 2],
    states: [State; 2],
}

/// The state of every coordinate between two runs on a [`Tape`].
pub struct Memory {
    tiles: Vec<[State; 2]>,
}

impl Memory {
    /// The state before the first step.
    pub fn new(coordinates: usize) -> Self {
        Self { tiles: vec![Zeroable::zeroed(); coordinates.div_ceil(TILE)] }
    }
}

/// Runs the network, and keeps a record of its latest steps.
#[derive(Default)]
pub struct Tape {
    /// For each tile a ring of `ring` records, in which step `t` writes record `t + 1`.
    records: Vec<Record>,
    ring: usize,
    steps: usize,
}

impl Tape {
    /// Continues from `memory`, with room to record `depth` steps.
    pub fn begin(&mut self, memory: &Memory, depth: usize) {
        (self.ring, self.steps) = (depth + 1, 0);
        let needed = memory.tiles.len() * self.ring;
        self.records.resize(needed.max(self.records.len()), Record::zeroed());
        for (ring, states) in self.records.chunks_mut(self.ring).zip(&memory.tiles) {
            ring[0].states = *states;
        }
    }

    /// Writes the present state to `memory`.
    pub fn remember(&self, memory: &mut Memory) {
        for (ring, states) in self.records.chunks(self.ring).zip(&mut memory.tiles) {
            *states = ring[self.steps % self.ring].states;
        }
    }

    /// Takes one step, from each of `inputs` to one output per coordinate.
    pub fn step(&mut self, weights: &[f32], inputs: &[&[f32]], outputs: &mut [f32]) {
        let (weights, arch) = (Weights::new(weights), pulp::Arch::new());
        let places = [self.steps % self.ring, (self.steps + 1) % self.ring];
        let tiles = (0..).step_by(TILE).zip(outputs.chunks_mut(TILE));
        for (ring, (first, outputs)) in self.records.chunks_mut(self.ring).zip(tiles) {
            let [before, now] = ring.get_disjoint_mut(places).expect("a ring holds at least two records");
            for (tile, input) in now.inputs.iter_mut().zip(inputs) {
                *tile = Tile::padded(&input[first..][..outputs.len()]);
            }
            let output = arch.dispatch(forward::Step { weights, before, now });
            outputs.copy_from_slice(&output.0[..outputs.len()]);
        }
        self.steps += 1;
    }

    /// Adds to `gradient` the derivative in the weights of `sum(adjoints * outputs)`, over all steps since
    /// [`begin`](Self::begin), which must fit its depth. `adjoints` runs step by step. This uses up the
    /// record.
    pub fn backward(
        &mut self,
        weights: &[f32],
        adjoints: &[f32],
        gradient: &mut [f32],
        threads: Threads,
    ) -> Result<()> {
        let (steps, coordinates) = (self.steps, adjoints.len() / self.steps);
        let sweep = |(ring, first): (&mut [Record], usize), gradient: &mut [f32]| {
            let tile = first..coordinates.min(first + TILE);
            let seeds =
                &Vec::from_iter(adjoints.chunks(coordinates).map(|step| Tile::padded(&step[tile.clone()])));
            let (weights, records) = (Weights::new(weights), &mut ring[..=steps]);
            pulp::Arch::new().dispatch(backward::Sweep { weights, records, seeds, gradient });
        };
        let tiles = self.records.chunks_mut(self.ring).zip((0..coordinates).step_by(TILE));
        if threads == Threads::One {
            tiles.for_each(|tile| sweep(tile, gradient));
            return Ok(());
        }
        // A tile adds once to each entry, so summing the tiles' own gradients in order rounds as the above does.
        let mut own = vec![0.0; tiles.len() * gradient.len()];
        threads::for_each(
            tiles.zip(own.chunks_mut(gradient.len())),
            || (),
            |(), (tile, own)| {
                sweep(tile, own);
                Ok(())
            },
        )?;
        for own in own.chunks(gradient.len()) {
            gradient.iter_mut().zip(own).for_each(|(sum, term)| *sum += term);
        }
        Ok(())
    }
}
