//! Running a graph of single numbers without paying to interpret each one.
//!
//! Operations are sorted by depth and then by kind. Those alike at one depth do not depend on each other, so
//! they run as one tight loop that writes its results side by side.

use std::ops::Range;

use super::terms::{Id, Kind, Monomial, ONE, Scalars, Term};

/// Operations of one kind and depth.
#[derive(Clone, Debug)]
struct Run {
    kind: Kind,
    results: Range<usize>,
    monomials: Range<usize>,
}

/// Operations in stages. Stage 0 holds all that depends on the parameters alone. Each later stage computes
/// one group of outputs, and may read what those before it computed.
#[derive(Debug)]
pub struct Tape {
    stages: Vec<Vec<Run>>,
    monomials: Vec<Monomial>,
    outputs: Vec<Vec<Term>>,
    len: usize,
}

impl Tape {
    /// Group `k` of `outputs` becomes stage `k + 1`. Inputs keep their ids as places.
    pub fn new(scalars: &Scalars, outputs: &[Vec<Term>]) -> Self {
        let bodies = scalars.fused(outputs.iter().flatten().map(|output| output.id), true);
        let (stages, inputs) =
            (stages(scalars, &bodies, outputs), scalars.kinds.partition_point(|k| *k == Kind::Input));
        let (mut depths, mut order) = (vec![0u32; bodies.len()], Vec::new());
        for (id, body) in bodies.iter().enumerate().skip(inputs) {
            let Some(body) = body else { continue };
            let operands = body.iter().flat_map(|m| [m.a as usize, m.b as usize]);
            depths[id] =
                1 + operands.filter(|&o| stages[o] == stages[id]).map(|o| depths[o]).max().unwrap_or(0);
            let kind = if let Kind::Sum(_) = scalars.kinds[id] {
                Kind::Sum(body.len() as u32)
            } else {
                scalars.kinds[id]
            };
            order.push(((stages[id], depths[id], kind), id, body));
        }
        order.sort_unstable_by_key(|&(key, id, _)| (key, id));
        let mut places: Vec<_> = (0..bodies.len() as Id).collect();
        order.iter().zip(inputs..).for_each(|(&(_, id, _), place)| places[id] = place as Id);
        let place = |id: Id| places[id as usize];

        let outputs =
            outputs.iter().map(|group| group.iter().map(|&t| Term { id: place(t.id), ..t }).collect());
        let outputs: Vec<_> = outputs.collect();
        let mut tape =
            Self { stages: vec![Vec::new(); outputs.len() + 1], monomials: Vec::new(), outputs, len: inputs };
        for run in order.chunk_by(|left, right| left.0 == right.0) {
            let ((stage, _, kind), first) = (run[0].0, tape.monomials.len());
            let monomials = run.iter().flat_map(|(_, _, body)| body.iter());
            tape.monomials.extend(monomials.map(|m| Monomial { coef: m.coef, a: place(m.a), b: place(m.b) }));
            let results = tape.len..tape.len + run.len();
            tape.len = results.end;
            tape.stages[stage].push(Run { kind, results, monomials: first..tape.monomials.len() });
        }
        tape
    }

    /// The multiply-adds of all stages.
    pub fn work(&self) -> usize {
        self.monomials.len()
    }

    /// Room for every number.
    pub fn memory(&self) -> Vec<f64> {
        let mut memory = vec![0.0; self.len];
        memory[ONE as usize] = 1.0;
        memory
    }

    pub fn run(&self, stage: usize, memory: &mut [f64], scratch: &mut Vec<f64>) {
        for Run { kind, results, monomials } in &self.stages[stage] {
            let (known, out) = memory[..results.end].split_at_mut(results.start);
            let monomials = &self.monomials[monomials.clone()];
            scratch.clear();
            match *kind {
                Kind::Input | Kind::Sum(0) => {}
                Kind::Sum(1) => sums(out, monomials, 1, known),
                Kind::Sum(2) => sums(out, monomials, 2, known),
                Kind::Sum(3) => sums(out, monomials, 3, known),
                Kind::Sum(4) => sums(out, monomials, 4, known),
                Kind::Sum(count) => sums(out, monomials, count as usize, known),
                Kind::Unary(function) => {
                    scratch.extend(monomials.iter().map(|m| known[m.a as usize]));
                    function.apply(out, scratch);
                }
                Kind::Binary(function) => {
                    scratch.extend(monomials.iter().map(|m| known[m.a as usize]));
                    scratch.extend(monomials.iter().map(|m| known[m.b as usize]));
                    let (a, b) = scratch.split_at(out.len());
                    function.apply(out, a, b);
                }
            }
        }
    }

    /// Copies the outputs of `stage`, from the one numbered `first`, until `out` is full.
    pub fn read(&self, stage: usize, first: usize, memory: &[f64], out: &mut [f64]) {
        for (out, term) in out.iter_mut().zip(&self.outputs[stage - 1][first..]) {
            *out = term.coef * memory[term.id as usize];
        }
    }
}

/// For each number, the first stage that needs it.
fn stages(scalars: &Scalars, bodies: &[Option<Vec<Monomial>>], outputs: &[Vec<Term>]) -> Vec<usize> {
    let mut stages = vec![usize::MAX; bodies.len()];
    for (group, terms) in outputs.iter().enumerate().rev() {
        terms.iter().for_each(|term| stages[term.id as usize] = group + 1);
    }
    for (id, body) in bodies.iter().enumerate().rev() {
        if scalars.sources[id] == 0 {
            stages[id] = 0;
        }
        for operand in body.iter().flatten().flat_map(|m| [m.a as usize, m.b as usize]) {
            stages[operand] = stages[operand].min(stages[id]);
        }
    }
    stages
}

#[inline(always)]
fn sums(out: &mut [f64], monomials: &[Monomial], count: usize, known: &[f64]) {
    let value = |m: &Monomial| m.coef * known[m.a as usize] * known[m.b as usize];
    for (out, body) in out.iter_mut().zip(monomials.chunks_exact(count)) {
        *out = body[1..].iter().fold(value(&body[0]), |sum, m| sum + value(m));
    }
}
