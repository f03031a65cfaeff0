//! An assignment under local search, with all that a flip changes kept up to date.
//!
//! Searches steer by *penalties*, which they may raise on stubborn clauses. Assignments are judged by the
//! true *costs*. Both are integers, so that nothing drifts over billions of flips.

use super::formula::{Formula, Gap, Literal};

/// The plain penalty of the heaviest soft clause.
pub const UNIT: i64 = 1 << 24;

/// The falsified hard clauses, then the cost of the falsified soft ones. Less is better.
pub type Loss = (usize, i64);

/// A clause that is not empty.
pub struct Clause<'a> {
    pub literals: &'a [Literal],
    /// None if it is hard.
    pub cost: Option<i64>,
    /// Its penalty before any is added.
    pub plain: i64,
}

/// A formula, indexed for search.
pub struct Clauses<'a> {
    pub all: Vec<Clause<'a>>,
    pub variables: usize,
    /// The clauses of each literal.
    starts: Vec<usize>,
    occurrences: Vec<u32>,
    /// A loss this small is optimal.
    pub goal: Loss,
}

impl<'a> Clauses<'a> {
    /// `goal` is a weight that the clauses with literals cannot avoid. Without one, any loss will do.
    pub fn new(formula: &'a Formula, gap: Option<Gap>, grain: Option<f64>, goal: Option<f64>) -> Self {
        let clauses = formula.clauses().filter(|(literals, _)| !literals.is_empty());
        let total: f64 = clauses.clone().map(|(_, weight)| weight).filter(|weight| weight.is_finite()).sum();
        let cost = |weight: f64| grain.map_or(weight / total * 2f64.powi(61), |grain| weight / grain);
        let plains = plain_penalties(formula, gap);
        let all = Vec::from_iter(clauses.zip(plains).map(|((literals, weight), plain)| Clause {
            literals,
            cost: weight.is_finite().then(|| cost(weight).ceil() as i64),
            plain,
        }));

        let mut starts = vec![0; 2 * formula.variables() + 1];
        all.iter().flat_map(|clause| clause.literals).for_each(|literal| starts[literal.index() + 1] += 1);
        (1..starts.len()).for_each(|i| starts[i] += starts[i - 1]);
        let (mut next, mut occurrences) = (starts.clone(), vec![0; starts[starts.len() - 1]]);
        for (number, clause) in all.iter().enumerate() {
            for literal in clause.literals {
                occurrences[next[literal.index()]] = number as u32;
                next[literal.index()] += 1;
            }
        }
        let goal = goal.map_or((usize::MAX, 0), |goal| (0, cost(goal) as i64));
        Self { all, variables: formula.variables(), starts, occurrences, goal }
    }

    /// The literals and the variables.
    pub fn size(&self) -> usize {
        self.occurrences.len() + self.variables
    }

    fn with(&self, literal: Literal) -> &[u32] {
        &self.occurrences[self.starts[literal.index()]..self.starts[literal.index() + 1]]
    }
}

/// For each clause with literals. A hard one just outweighs the soft clauses of its cheapest variable, so that
/// the search passes easily through assignments that break it.
fn plain_penalties(formula: &Formula, gap: Option<Gap>) -> Vec<i64> {
    const MARGIN: f64 = 1.1;
    // Across a wide gap, the light clauses would all round to one penalty.
    let narrowed = |weight: f64| gap.map_or(weight, |gap| gap.narrowed(weight));
    let (clauses, stakes) =
        (formula.clauses().filter(|(literals, _)| !literals.is_empty()), formula.stakes(Formula::HARD));
    let heaviest =
        clauses.clone().map(|(_, weight)| weight).filter(|weight| weight.is_finite()).fold(0.0, f64::max);
    let penalty = |(literals, weight): (&[Literal], f64)| {
        let cheapest =
            || literals.iter().map(|l| stakes[l.variable()]).reduce(f64::min).filter(|&stake| stake > 0.0);
        let weight =
            if weight.is_finite() { weight } else { cheapest().map_or(weight, |stake| MARGIN * stake) };
        ((narrowed(weight) / narrowed(heaviest)).min(1.0) * UNIT as f64).ceil() as i64
    };
    clauses.map(penalty).collect()
}

/// A set of small numbers, with constant time to add, remove or draw one.
pub struct Set {
    pub members: Vec<u32>,
    places: Vec<u32>,
}

impl Set {
    const ABSENT: u32 = u32::MAX;

    pub fn new(len: usize) -> Self {
        Self { members: Vec::new(), places: vec![Self::ABSENT; len] }
    }

    pub fn insert(&mut self, member: usize) {
        if self.places[member] == Self::ABSENT {
            self.places[member] = self.members.len() as u32;
            self.members.push(member as u32);
        }
    }

    pub fn remove(&mut self, member: usize) {
        let place = std::mem::replace(&mut self.places[member], Self::ABSENT);
        self.members.swap_remove(place as usize);
        if let Some(&moved) = self.members.get(place as usize) {
            self.places[moved as usize] = place;
        }
    }
}

/// How a clause stands.
#[derive(Clone, Copy)]
struct Standing {
    penalty: i64,
    /// How many of its literals hold.
    holding: u32,
    /// The exclusive or of their variables: the variable itself, if only one does.
    keeper: u32,
}

/// An assignment, and the best one that it has been.
pub struct State<'a> {
    pub clauses: &'a Clauses<'a>,
    assignment: Vec<bool>,
    standings: Vec<Standing>,
    /// By how much flipping each variable would lower the total penalty.
    pub gains: Vec<i64>,
    /// Holds every variable with a positive gain, and perhaps others.
    pub promising: Set,
    /// The falsified clauses.
    pub hard: Set,
    pub soft: Set,
    cost: i64,
    pub best: (Loss, Vec<bool>),
    /// The variables that may differ from the best assignment, so that a new one is saved in little time.
    changed: Set,
}

impl<'a> State<'a> {
    /// Starts from `assignment`, with plain penalties.
    pub fn new(clauses: &'a Clauses<'a>, assignment: Vec<bool>) -> Self {
        let (variables, count) = (clauses.variables, clauses.all.len());
        let standing = |clause: &Clause<'_>| {
            let holding = clause.literals.iter().filter(|literal| literal.holds(&assignment));
            let (holding, keeper) =
                holding.fold((0, 0), |(count, all), l| (count + 1, all ^ l.variable() as u32));
            Standing { penalty: 0, holding, keeper }
        };
        let mut state = Self {
            clauses,
            standings: clauses.all.iter().map(standing).collect(),
            gains: vec![0; variables],
            promising: Set::new(variables),
            hard: Set::new(count),
            soft: Set::new(count),
            cost: 0,
            best: ((0, 0), assignment.clone()),
            changed: Set::new(variables),
            assignment,
        };
        for (number, clause) in clauses.all.iter().enumerate() {
            state.penalize(number, clause.plain);
            if state.standings[number].holding == 0 {
                state.count_falsified(number);
            }
        }
        state.best.0 = state.loss();
        state
    }

    fn loss(&self) -> Loss {
        (self.hard.members.len(), self.cost)
    }

    /// Whether the best assignment is proven optimal.
    pub fn is_optimal(&self) -> bool {
        self.best.0 <= self.clauses.goal
    }

    pub fn penalty(&self, clause: usize) -> i64 {
        self.standings[clause].penalty
    }

    /// Adds to the penalty of a clause.
    pub fn penalize(&mut self, clause: usize, extra: i64) {
        self.standings[clause].penalty += extra;
        match self.standings[clause] {
            Standing { holding: 0, .. } => self.add_to_all(clause, extra),
            Standing { holding: 1, keeper, .. } => self.add_gain(keeper as usize, -extra),
            _ => {}
        }
    }

    /// Flips a variable, and saves the assignment if it is the best so far.
    pub fn flip(&mut self, variable: usize) {
        let (value, gain, clauses) = (!self.assignment[variable], self.gains[variable], self.clauses);
        self.assignment[variable] = value;
        for clause in clauses.with(Literal::new(variable, value)).iter().map(|&clause| clause as usize) {
            let Standing { penalty, holding, keeper } = self.standings[clause];
            self.standings[clause] =
                Standing { penalty, holding: holding + 1, keeper: keeper ^ variable as u32 };
            match holding {
                0 => {
                    self.add_to_all(clause, -penalty);
                    self.count_satisfied(clause);
                }
                1 => self.add_gain(keeper as usize, penalty),
                _ => {}
            }
        }
        for clause in clauses.with(Literal::new(variable, !value)).iter().map(|&clause| clause as usize) {
            let Standing { penalty, holding, keeper } = self.standings[clause];
            let keeper = keeper ^ variable as u32;
            self.standings[clause] = Standing { penalty, holding: holding - 1, keeper };
            match holding {
                1 => {
                    self.add_to_all(clause, penalty);
                    self.count_falsified(clause);
                }
                2 => self.add_gain(keeper as usize, -penalty),
                _ => {}
            }
        }
        self.add_gain(variable, -gain - self.gains[variable]);
        self.changed.insert(variable);
        if self.loss() < self.best.0 {
            self.best.0 = self.loss();
            while let Some(changed) = self.changed.members.last().map(|&changed| changed as usize) {
                self.best.1[changed] = self.assignment[changed];
                self.changed.remove(changed);
            }
        }
    }

    #[inline(always)]
    fn add_gain(&mut self, variable: usize, extra: i64) {
        self.gains[variable] += extra;
        if self.gains[variable] > 0 {
            self.promising.insert(variable);
        }
    }

    #[inline(always)]
    fn add_to_all(&mut self, clause: usize, extra: i64) {
        self.clauses.all[clause].literals.iter().for_each(|literal| self.add_gain(literal.variable(), extra));
    }

    #[inline(always)]
    fn count_falsified(&mut self, clause: usize) {
        let cost = self.clauses.all[clause].cost;
        self.cost += cost.unwrap_or(0);
        if cost.is_some() { &mut self.soft } else { &mut self.hard }.insert(clause);
    }

    #[inline(always)]
    fn count_satisfied(&mut self, clause: usize) {
        let cost = self.clauses.all[clause].cost;
        self.cost -= cost.unwrap_or(0);
        if cost.is_some() { &mut self.soft } else { &mut self.hard }.remove(clause);
    }
}
