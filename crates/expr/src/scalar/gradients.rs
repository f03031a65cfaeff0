//! Forward differentiation in which every number carries its gradient's nonzero entries.

use karush_core::{Result, interrupt};

use super::terms::{Id, Kind, Monomial, Scalars, Term, VARIABLES};

/// Gradients with no more entries than this are made even if they are mostly full.
const FEW: usize = 1 << 18;

/// The nonzero entries of a gradient, by rising variable.
pub type Gradient = Vec<(u32, Term)>;

/// The gradient of each of `outputs` in the first `variables` inputs, or none if that would take more than
/// `budget` monomials, or if they are large and not sparse.
pub fn gradients(
    scalars: &mut Scalars,
    outputs: &[Term],
    variables: usize,
    budget: usize,
) -> Result<Option<Vec<Gradient>>> {
    let bodies = scalars.fused(outputs.iter().map(|output| output.id), false);
    if !is_affordable(&bodies, outputs, variables, budget) {
        return Ok(None);
    }
    let mut known = vec![Gradient::new(); bodies.len()];
    (0..variables).for_each(|j| known[j + 1].push((j as u32, Term::constant(1.0))));
    let (mut terms, mut monomials) = (Vec::new(), Vec::new());
    for (id, body) in bodies.iter().enumerate().skip(variables + 1) {
        let Some(body) = body.as_ref().filter(|_| scalars.sources[id] & VARIABLES != 0) else { continue };
        for (operand, slope) in body.iter().flat_map(|monomial| slopes(scalars, id as Id, *monomial)) {
            terms.extend(known[operand as usize].iter().map(|&(j, entry)| (j, entry.times(slope))));
        }
        terms.sort_by_key(|&(j, _)| j);
        for group in terms.chunk_by(|left, right| left.0 == right.0) {
            monomials.extend(group.iter().map(|&(_, monomial)| monomial));
            let entry = scalars.sum(&mut monomials);
            known[id].extend((entry.coef != 0.0).then_some((group[0].0, entry)));
        }
        terms.clear();
        if id % 1024 == 0 {
            interrupt::check()?;
        }
    }
    let scaled = |output: &Term| {
        let entries = known[output.id as usize].iter();
        entries.map(|&(j, entry)| (j, Term { coef: output.coef * entry.coef, ..entry })).collect()
    };
    Ok(Some(outputs.iter().map(scaled).collect()))
}

/// Counts the gradients' terms from the patterns alone, which is far quicker than making them.
fn is_affordable(
    bodies: &[Option<Vec<Monomial>>],
    outputs: &[Term],
    variables: usize,
    budget: usize,
) -> bool {
    let (mut patterns, mut last_seen) = (vec![Vec::new(); bodies.len()], vec![0; variables]);
    (0..variables).for_each(|j| patterns[j + 1].push(j as u32));
    let mut terms = 0;
    for (id, body) in bodies.iter().enumerate().skip(variables + 1) {
        let mut pattern = Vec::new();
        for operand in body.iter().flatten().flat_map(|monomial| [monomial.a, monomial.b]) {
            let reached = &patterns[operand as usize];
            pattern
                .extend(reached.iter().filter(|&&j| std::mem::replace(&mut last_seen[j as usize], id) != id));
            terms += reached.len();
            if terms > budget {
                return false;
            }
        }
        patterns[id] = pattern;
    }
    let entries: usize = outputs.iter().map(|output| patterns[output.id as usize].len()).sum();
    let is_full = entries > FEW && entries / outputs.len() > variables / 4;
    terms + entries <= budget && !is_full
}

/// The two operands of one monomial of `id`, each with the derivative of `id` in it.
fn slopes(scalars: &Scalars, id: Id, Monomial { coef, a, b }: Monomial) -> [(Id, Term); 2] {
    let [in_a, in_b] = match scalars.kinds[id as usize] {
        Kind::Sum(_) => [Term { coef, id: b }, Term { coef, id: a }],
        _ => scalars.slopes[&id],
    };
    [(a, in_a), (b, in_b)]
}
