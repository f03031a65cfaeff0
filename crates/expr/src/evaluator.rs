//! Evaluating a graph in several lanes at once.
//!
//! A lane is one instance of a batch, or one direction of a Jacobian. A node computed only from inputs with
//! a single lane has a single lane itself, which all share. A shared matrix times a vector in every lane is
//! one matrix product. Values are kept, and computed again only when an input of theirs has been set since.
//! That holds from one call to the next, since an evaluator leaves its memory with the graph.

use std::ops::Range;
use std::sync::Mutex;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use karush_core::threads;

use crate::{Factor, Graph, Node, Op};

/// The most entries in a memory that is kept for the next evaluator (16 MiB).
const KEPT: usize = 1 << 21;

/// A node's entries in every lane.
#[derive(Clone, Copy, Debug)]
pub struct Lanes<'a> {
    data: &'a [f64],
    len: usize,
    count: usize,
    /// Changes whenever the entries may have.
    pub(crate) time: u64,
}

impl<'a> Lanes<'a> {
    /// The entries in one lane.
    #[inline]
    pub fn lane(self, lane: usize) -> &'a [f64] {
        if self.count == 1 { self.data } else { &self.data[lane * self.len..][..self.len] }
    }

    /// Fills `out` with one lane after another.
    pub fn copy_to(self, out: &mut [f64]) {
        for (lane, row) in out.chunks_mut(self.len.max(1)).enumerate() {
            row.copy_from_slice(self.lane(lane));
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Slot {
    data: Vec<f64>,
    lanes: usize,
    /// When the newest input behind `data` was set. Zero before the first evaluation.
    time: u64,
    /// Which unit vectors an input holds, if it holds such.
    units: Option<Range<usize>>,
}

/// The operations behind one output, each with its range of `operands`.
#[derive(Debug)]
struct Schedule {
    output: Node,
    steps: Vec<(Node, Range<usize>)>,
    operands: Vec<Node>,
}

impl Schedule {
    fn new(graph: &Graph, output: Node) -> Self {
        let (mut steps, mut operands) = (Vec::new(), Vec::new());
        for node in graph.ancestors(&[output]) {
            let first = operands.len();
            operands.extend(graph.op(node).operands());
            steps.extend((first < operands.len()).then_some((node, first..operands.len())));
        }
        Self { output, steps, operands }
    }
}

#[derive(Debug, Default)]
struct Memory {
    slots: Vec<Slot>,
    /// For each output asked for so far, what it is computed from. There are only ever a few.
    schedules: Vec<Schedule>,
    clock: u64,
}

/// The memories of a graph's earlier evaluators. Nothing waits for the lock, which a fork may leave held.
#[derive(Debug, Default)]
pub(crate) struct Spares(Mutex<Vec<Memory>>);

impl Clone for Spares {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// Evaluates one graph. It stops allocating once it has seen each node.
pub(crate) struct Evaluator<'g> {
    graph: &'g Graph,
    memory: Memory,
}

impl Drop for Evaluator<'_> {
    fn drop(&mut self) {
        if self.memory.slots.iter().map(|slot| slot.data.capacity()).sum::<usize>() <= KEPT
            && !std::thread::panicking()
            && let Ok(mut spares) = self.graph.spares.0.try_lock()
            && spares.len() < threads::num_threads()
        {
            spares.push(std::mem::take(&mut self.memory));
        }
    }
}

impl<'g> Evaluator<'g> {
    /// An evaluator whose inputs are yet to be set.
    pub fn new(graph: &'g Graph) -> Self {
        let spare = graph.spares.0.try_lock().ok().and_then(|mut spares| spares.pop());
        let mut memory = spare.unwrap_or(Memory { clock: 1, ..Memory::default() });
        memory.slots.resize(graph.ops.len(), Slot::default());
        Self { graph, memory }
    }

    /// The entries of `input` in each of `lanes` lanes, for the caller to fill.
    pub fn set(&mut self, input: Node, lanes: usize) -> &mut [f64] {
        self.memory.clock += 1;
        let slot = &mut self.memory.slots[input.index()];
        (slot.lanes, slot.time, slot.units) = (lanes, self.memory.clock, None);
        slot.data.resize(lanes * self.graph.len(input), 0.0);
        &mut slot.data
    }

    /// Gives `input` these entries in a single lane. If it has them already, what follows from it stands.
    pub fn share(&mut self, input: Node, entries: &[f64]) {
        let slot = &self.memory.slots[input.index()];
        let is_same = || slot.data.iter().zip(entries).all(|(old, new)| old.to_bits() == new.to_bits());
        if slot.lanes != 1 || !is_same() {
            self.set(input, 1).copy_from_slice(entries);
        }
    }

    /// Likewise gives it a lane for each of these unit vectors.
    pub fn set_units(&mut self, input: Node, units: Range<usize>) {
        if self.memory.slots[input.index()].units.as_ref() != Some(&units) {
            let stride = self.graph.len(input) + 1;
            let entries = self.set(input, units.len());
            entries.fill(0.0);
            entries.iter_mut().skip(units.start).step_by(stride).for_each(|entry| *entry = 1.0);
            self.memory.slots[input.index()].units = Some(units);
        }
    }

    /// The value of `output`. Its inputs must have been set, each with one lane or with the same number.
    pub fn get(&mut self, output: Node) -> Lanes<'_> {
        let (graph, Memory { slots, schedules, .. }) = (self.graph, &mut self.memory);
        let position = schedules.iter().position(|schedule| schedule.output == output).unwrap_or_else(|| {
            schedules.push(Schedule::new(graph, output));
            schedules.len() - 1
        });
        let Schedule { steps, operands, .. } = &schedules[position];
        for (node, span) in steps.iter().cloned() {
            let (earlier, rest) = slots.split_at_mut(node.index());
            let (op, slot) = (graph.op(node), &mut rest[0]);
            let operands = operands[span].iter().map(|operand| &earlier[operand.index()]);
            let (time, lanes) =
                operands.fold((1, 1), |(t, l), operand| (operand.time.max(t), operand.lanes.max(l)));
            if time > slot.time {
                (slot.lanes, slot.time) = (lanes, time);
                slot.data.resize(lanes * graph.len(node), 0.0);
                compute(graph, op, |operand| read(graph, earlier, operand), &mut slot.data, lanes);
            }
        }
        read(graph, slots, output)
    }
}

fn read<'a>(graph: &'a Graph, slots: &'a [Slot], node: Node) -> Lanes<'a> {
    let slot = &slots[node.index()];
    let data = graph.value(node).unwrap_or(&slot.data);
    Lanes { data, len: graph.len(node), count: slot.lanes.max(1), time: slot.time }
}

fn compute<'a>(graph: &Graph, op: &Op, read: impl Fn(Node) -> Lanes<'a>, out: &mut [f64], lanes: usize) {
    let len = out.len() / lanes;
    let rows = out.chunks_mut(len.max(1)).enumerate();
    match *op {
        Op::Input(_) | Op::Constant(_) => {}
        Op::Unary(function, a) => function.apply(out, read(a).data),
        Op::Binary(function, a, b) => {
            let (a, b) = (read(a), read(b));
            rows.for_each(|(lane, row)| function.apply(row, a.lane(lane), b.lane(lane)));
        }
        Op::Gather(a, span) => rows.for_each(|(lane, row)| {
            let a = read(a).lane(lane);
            row.iter_mut().zip(&graph.indices[span.range()]).for_each(|(out, &i)| *out = a[i as usize]);
        }),
        Op::Scatter(a, _, 1) => {
            rows.for_each(|(lane, row)| row[0] = read(a).lane(lane).iter().fold(0.0, |sum, a| sum + a))
        }
        Op::Scatter(a, span, _) => rows.for_each(|(lane, row)| {
            row.fill(0.0);
            read(a)
                .lane(lane)
                .iter()
                .zip(&graph.indices[span.range()])
                .for_each(|(a, &i)| row[i as usize] += a);
        }),
        Op::Concat(ref parts) => rows.for_each(|(lane, mut row)| {
            for part in parts.iter().map(|&part| read(part).lane(lane)) {
                row.split_off_mut(..part.len()).expect("the parts fill the row").copy_from_slice(part);
            }
        }),
        Op::Matmul(a, b) => product((a, read(a.node)), (b, read(b.node)), out, lanes),
    }
}

/// `out = a b` in every lane, as one product wherever the lanes of the varying factor stack into a matrix.
fn product((a, left): (Factor, Lanes), (b, right): (Factor, Lanes), out: &mut [f64], lanes: usize) {
    let multiply = |out: &mut [f64], a: MatRef<f64>, b: MatRef<f64>| {
        let out = MatMut::from_row_major_slice_mut(out, a.nrows(), b.ncols());
        matmul(out, Accum::Replace, a, b, 1.0, Par::Seq);
    };
    if left.count == 1 && b.cols == 1 {
        let vectors = MatRef::from_row_major_slice(right.data, lanes, b.rows);
        multiply(out, vectors, matrix(a, left.data).transpose());
    } else if right.count == 1 && (a.rows == 1 || !a.column_major) {
        multiply(out, MatRef::from_row_major_slice(left.data, lanes * a.rows, a.cols), matrix(b, right.data));
    } else {
        for (lane, out) in out.chunks_mut(a.rows * b.cols).enumerate() {
            multiply(out, matrix(a, left.lane(lane)), matrix(b, right.lane(lane)));
        }
    }
}

fn matrix(factor: Factor, entries: &[f64]) -> MatRef<'_, f64> {
    if factor.column_major {
        MatRef::from_column_major_slice(entries, factor.rows, factor.cols)
    } else {
        MatRef::from_row_major_slice(entries, factor.rows, factor.cols)
    }
}
