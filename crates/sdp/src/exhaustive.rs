//! The proven optimum of a small problem, by Russian doll search (Verfaillie, Lemaitre and Schiex, 1996).
//!
//! Doll `k` is the problem on the variables from `k` on. They are solved from the smallest, each by branch and
//! bound. With the variables before `d` assigned, no completion costs less than
//!
//! ```text
//! what is paid  +  sum_{v >= d} (the cheaper value of v, in the terms that now hang on v alone)  +  doll d.
//! ```

use karush_core::Result;

/// An assignment is the bits of one word.
pub const MOST_VARIABLES: usize = u64::BITS as usize;

/// A variable and its value.
type Choice = (usize, usize);
/// For each variable, what its two values cost.
type Costs = [[f64; 2]; MOST_VARIABLES];

/// A weight that is lost if some variables, at least one, have certain values.
#[derive(Clone, Copy)]
pub struct Term {
    variables: u64,
    values: u64,
    weight: f64,
}

impl Term {
    pub fn new(values: impl IntoIterator<Item = (usize, bool)>, weight: f64) -> Self {
        values.into_iter().fold(Self { variables: 0, values: 0, weight }, |term, (variable, value)| Self {
            variables: term.variables | 1 << variable,
            values: term.values | u64::from(value) << variable,
            weight,
        })
    }

    fn cost(&self, assignment: u64) -> f64 {
        if assignment & self.variables == self.values { self.weight } else { 0.0 }
    }

    /// Its last variable with that one's value, and the term on the others.
    fn split_last(self) -> (Choice, Self) {
        let last = self.variables.ilog2() as usize;
        let rest = Self { variables: self.variables ^ 1 << last, values: self.values & !(1 << last), ..self };
        ((last, (self.values >> last & 1) as usize), rest)
    }
}

/// A search that can be left, and taken up again at the doll where it stopped.
pub struct Exhaustive {
    /// The place of each variable in the order of the search. All else is numbered by place.
    places: Vec<usize>,
    /// The terms that each doll adds to the one inside it.
    shells: Vec<Vec<Term>>,
    /// What the terms on one variable cost.
    own: Costs,
    /// The doll's other terms, without their last variable, under the last but one and its value.
    watched: Vec<[Vec<(Choice, Term)>; 2]>,
    /// The least cost of each doll inside `doll`, and the least so far of that one.
    least: Vec<f64>,
    doll: usize,
    best: u64,
}

impl Exhaustive {
    /// None if there are too many variables.
    pub fn new(variables: usize, terms: impl Iterator<Item = Term>) -> Option<Self> {
        let terms = (variables <= MOST_VARIABLES).then(|| Vec::from_iter(terms))?;
        let (places, mut shells) = (places(variables, &terms), vec![Vec::new(); variables]);
        for term in terms {
            let values = bits(term.variables).map(|v| (places[v], term.values >> v & 1 == 1));
            let term = Term::new(values, term.weight);
            shells[term.variables.trailing_zeros() as usize].push(term);
        }
        let (watched, least) = (vec![Default::default(); variables], vec![0.0; variables + 1]);
        let own = [[0.0; 2]; MOST_VARIABLES];
        Some(Self { places, shells, own, watched, least, doll: variables, best: 0 })
    }

    /// An optimal assignment, unless `spend`, which is told of the entries visited, says to stop first.
    pub fn resume(&mut self, spend: &mut impl FnMut(usize) -> Result<bool>) -> Result<Option<Vec<bool>>> {
        while self.descend(self.doll, 0, 0.0, &[[0.0; 2]; MOST_VARIABLES], spend)? {
            if self.doll == 0 {
                return Ok(Some(self.places.iter().map(|place| self.best >> place & 1 == 1).collect()));
            }
            self.enlarge();
        }
        Ok(None)
    }

    /// Turns to the next doll, and extends the optimum of the last by the better value.
    fn enlarge(&mut self) {
        self.doll -= 1;
        let shell = std::mem::take(&mut self.shells[self.doll]);
        let [off, on] = [self.best, self.best | 1 << self.doll]
            .map(|assignment| (shell.iter().map(|term| term.cost(assignment)).sum::<f64>(), assignment));
        let (cost, best) = if on.0 < off.0 { on } else { off };
        (self.least[self.doll], self.best) = (self.least[self.doll + 1] + cost, best);
        for (last @ (variable, value), rest) in shell.into_iter().map(Term::split_last) {
            if rest.variables == 0 {
                self.own[variable][value] += rest.weight;
            } else {
                let ((watcher, value), _) = rest.split_last();
                self.watched[watcher][value].push((last, rest));
            }
        }
    }

    /// Tries the completions of an `assignment` of the variables before `next`. Returns whether it finished.
    /// Costs are copied and never subtracted, so their rounding stays relative to themselves.
    fn descend(
        &mut self,
        next: usize,
        assignment: u64,
        paid: f64,
        costs: &Costs,
        spend: &mut impl FnMut(usize) -> Result<bool>,
    ) -> Result<bool> {
        let (variables, likely) = (self.places.len(), |best: u64| (best >> next & 1) as usize);
        if next == variables {
            (self.least[self.doll], self.best) = (paid, assignment);
            return Ok(true);
        }
        for value in [likely(self.best), 1 - likely(self.best)] {
            let (assignment, mut costs) = (assignment | (value as u64) << next, *costs);
            let (paid, watched) =
                (paid + costs[next][value] + self.own[next][value], &self.watched[next][value]);
            for &((variable, value), rest) in watched {
                costs[variable][value] += rest.cost(assignment);
            }
            let owed: f64 = costs[next + 1..variables].iter().map(|[off, on]| off.min(*on)).sum();
            let hopeful = paid + owed + self.least[next + 1] < self.least[self.doll];
            if !spend(watched.len() + MOST_VARIABLES)?
                || (hopeful && !self.descend(next + 1, assignment, paid, &costs, spend)?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Each variable in turn is the one with the most neighbours before it, so that costs show early.
fn places(variables: usize, terms: &[Term]) -> Vec<usize> {
    let (mut neighbours, mut places, mut placed) = (vec![0; variables], vec![0; variables], 0u64);
    for term in terms {
        bits(term.variables).for_each(|variable| neighbours[variable] |= term.variables);
    }
    for place in 0..variables {
        let open = (0..variables).filter(|variable| placed >> variable & 1 == 0);
        let next = open.max_by_key(|&v| ((neighbours[v] & placed).count_ones(), neighbours[v].count_ones()));
        let next = next.expect("a variable is left for each place");
        (places[next], placed) = (place, placed | 1 << next);
    }
    places
}

/// The places of the bits that are set.
fn bits(word: u64) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}
