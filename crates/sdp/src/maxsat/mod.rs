//! Weighted partial MAXSAT: satisfy the hard clauses, and falsify the least weight of the others.

mod formula;
mod local;
mod state;

use karush_core::Result;

pub use self::formula::Formula;
use self::formula::{Gap, Literal};
use self::state::Clauses;
use crate::exhaustive::Exhaustive;
use crate::relaxation::{Quadratic, Relaxation, relax, relax_roughly};
use crate::schedule::run_chains;
use crate::search::{Answer, Deadline, Search};
use crate::weights::{grain, rounded_up, sum_upward};

/// A clause has a term for each pair of its literals, so longer ones than this stay out of the relaxation.
const LONGEST_RELAXED: usize = 5;

/// So do all those of three or more, if their terms are more than this for each of up to ten seconds.
const TERMS_PER_SECOND: f64 = 1e6;

/// An assignment that falsifies little weight, and a proven limit on how little any can.
///
/// If the search finds none that meets every hard clause, the answer is not [`ok`](Answer::ok).
///
/// ```
/// use karush_sdp::{Formula, Search, maxsat};
///
/// let mut formula = Formula::default();
/// formula.add_clause(&[-1, -2], Formula::HARD)?;
/// formula.add_clause(&[1], 3.0)?;
/// formula.add_clause(&[2], 5.0)?;
/// let answer = maxsat(&formula, &Search { sweeps: Some(100), ..Search::default() })?;
/// assert!(answer.ok() && answer.value == 3.0 && answer.assignment == [false, true]);
/// # Ok::<(), karush_core::Error>(())
/// ```
pub fn maxsat(formula: &Formula, search: &Search) -> Result<Answer> {
    let (deadline, gap) = (search.start()?, formula.gap());
    let (relaxation, lowest) = relaxed(formula, gap, search, deadline)?;
    let empty = formula.clauses().filter(|(literals, _)| literals.is_empty());
    let losses = empty.map(|(_, weight)| weight).collect::<Vec<_>>();
    let unavoidable = losses.iter().sum::<f64>();
    let bound = lowest.max(0.0 - sum_upward(losses.iter().map(|loss| -loss)));
    let grain = grain(formula.clauses().map(|(_, weight)| weight).filter(|weight| weight.is_finite()));
    let goal = rounded_up(lowest.max(unavoidable), grain);

    // Nothing can meet an empty hard clause, so then any assignment ends the search.
    let clauses = Clauses::new(formula, gap, grain, goal.is_finite().then_some(goal - unavoidable));
    let exhaustive = Exhaustive::new(formula.variables(), formula.terms());
    let (found, proven) = run_chains(search, deadline, clauses.size(), exhaustive, |schedule, random| {
        local::chain(&clauses, &relaxation, schedule, random)
    })?;
    let is_proven = proven.is_some();
    let best = found.into_iter().min_by_key(|(loss, _)| *loss).expect("the first chain always runs");
    let assignment = proven.unwrap_or(best.1);
    let (value, violated) = formula.falsified(&assignment);
    let (bound, optimal) = match violated {
        0 => (bound, is_proven || value <= goal),
        _ => (if is_proven { Formula::HARD } else { bound }, false),
    };
    Ok(Answer { assignment, value, bound, optimal, violated, relaxation })
}

/// The relaxation of the formula, and a lower bound.
///
/// Clauses of three or more literals guide the rounding, but their terms can be negative and would
/// usually lower the bound. So that comes from the shorter ones alone. Those above a `gap` swamp the others
/// unless they conflict among themselves, so they are also tried as if hard.
fn relaxed(
    formula: &Formula,
    gap: Option<Gap>,
    search: &Search,
    deadline: Deadline,
) -> Result<(Relaxation, f64)> {
    let lengths = formula.clauses().map(|(literals, _)| literals.len());
    let terms: usize =
        lengths.filter(|len| (3..=LONGEST_RELAXED).contains(len)).map(|len| len * (len + 1) / 2).sum();
    let guided = terms > 0 && terms as f64 <= TERMS_PER_SECOND * deadline.left().min(10.0);
    let bounded = |firm| relax(&quadratic(formula, 2, firm)?, search, deadline.share(0.4));
    let (mut firm, (mut relaxation, mut bound)) = (Formula::HARD, bounded(Formula::HARD)?);
    if let Some(Gap { heavy, .. }) = gap {
        let other = bounded(heavy)?;
        if other.1 >= bound {
            (firm, (relaxation, bound)) = (heavy, other);
        }
    }
    if guided {
        relaxation = relax_roughly(&quadratic(formula, LONGEST_RELAXED, firm)?, search, deadline)?;
    }
    relaxation.anchored = true;
    Ok((relaxation, bound))
}

/// A function that is at most the falsified weight wherever the hard clauses hold. Variable 0 is truth.
///
/// A clause of `k` literals `s_i x_i` contributes `((sum s_i x_i - x_0)^2 - (k - 1)^2) / 4k` times its
/// weight. That factor is 1 if it is falsified, and otherwise at most 0; for `k <= 2` it is then exactly 0.
fn quadratic(formula: &Formula, longest: usize, firm: f64) -> Result<Quadratic> {
    // A clause of at least the `firm` weight counts for less: just enough to outweigh its variables' other
    // clauses, which is usually tight.
    let stakes = formula.stakes(firm);
    let mean = stakes.iter().sum::<f64>() / stakes.len() as f64;
    let (stakes, least) = (&stakes, if mean > 0.0 { mean } else { 1.0 });
    let stake =
        move |literals: &[Literal]| literals.iter().fold(least, |most, l| most.max(stakes[l.variable()]));

    let short = formula.clauses().filter(|(literals, weight)| {
        literals.len() <= longest && (weight.is_finite() || !literals.is_empty())
    });
    let terms = short.flat_map(move |(literals, weight)| {
        let (k, weight) =
            (literals.len() as f64, if weight < firm { weight } else { weight.min(stake(literals)) });
        let row = |literal: &Literal| literal.variable() as u32 + 1;
        let pairs = literals.iter().enumerate().flat_map(move |(place, a)| {
            let others = literals[..place].iter().map(move |b| (row(b), b.sign())).chain([(0, -1.0)]);
            others.map(move |(other, sign)| (row(a), other, a.sign() * sign * weight / (2.0 * k)))
        });
        pairs.chain([(0, 0, if literals.is_empty() { weight } else { weight * (3.0 - k) / 4.0 })])
    });
    Quadratic::new(formula.variables() + 1, terms)
}
