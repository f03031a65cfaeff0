//! A graph of single numbers, simplified as it is built.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;

use crate::{Binary, Unary};

/// A number in the graph: the position of the operation that computes it.
pub type Id = u32;
/// The number 1.
pub const ONE: Id = 0;

/// Among a number's [`Scalars::sources`], the variables.
pub const VARIABLES: u8 = 1;
/// Likewise, the weights of the Lagrangian's terms.
pub const WEIGHTS: u8 = 2;

/// `coef * id`. Carrying the coefficient along makes signs and constant factors free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub coef: f64,
    pub id: Id,
}

impl Term {
    pub fn constant(coef: f64) -> Self {
        Self { coef, id: ONE }
    }

    pub fn of(id: Id) -> Self {
        Self { coef: 1.0, id }
    }

    pub fn times(self, other: Self) -> Monomial {
        let coef = if self.coef == 0.0 || other.coef == 0.0 { 0.0 } else { self.coef * other.coef };
        Monomial { coef, a: self.id.max(other.id), b: self.id.min(other.id) }
    }

    pub fn scaled(self, factor: f64) -> Monomial {
        self.times(Self::constant(factor))
    }

    fn value(self) -> Option<f64> {
        (self.id == ONE).then_some(self.coef)
    }
}

/// `coef * a * b`, with `a >= b`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Monomial {
    pub coef: f64,
    pub a: Id,
    pub b: Id,
}

impl Hash for Monomial {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(
            u128::from(self.coef.to_bits()) << 64 | u128::from(self.a) << 32 | u128::from(self.b),
        );
    }
}

/// What an operation does with its monomials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// It has none, and is given at evaluation.
    Input,
    /// It adds this many up.
    Sum(u32),
    /// It applies a function to `a` of its only one.
    Unary(Unary),
    /// It applies a function to `a` and `b` of its only one, which here may come in either order.
    Binary(Binary),
}

/// Operations in the order of evaluation. Adding one twice adds it once.
#[derive(Debug, Default)]
pub struct Scalars {
    pub kinds: Vec<Kind>,
    /// For each number, what it depends on besides the parameters.
    pub sources: Vec<u8>,
    /// For each function of the variables, its derivatives in `a` and `b`.
    pub slopes: HashMap<Id, [Term; 2]>,
    ends: Vec<usize>,
    monomials: Vec<Monomial>,
    known: HashMap<u64, Id>,
}

impl Scalars {
    pub fn new() -> Self {
        let mut scalars = Self { ends: vec![0], ..Self::default() };
        scalars.input(0);
        scalars
    }

    /// The operations and monomials so far.
    pub fn size(&self) -> usize {
        self.kinds.len() + self.monomials.len()
    }

    pub fn body(&self, id: Id) -> &[Monomial] {
        &self.monomials[self.ends[id as usize]..self.ends[id as usize + 1]]
    }

    pub fn input(&mut self, sources: u8) -> Term {
        Term::of(self.append(Kind::Input, &[], sources))
    }

    /// The sum of `monomials`, which it empties.
    pub fn sum(&mut self, monomials: &mut Vec<Monomial>) -> Term {
        merge(monomials);
        let term = match monomials[..] {
            [] => Term::constant(0.0),
            [Monomial { coef, a, b: ONE }] => Term { coef, id: a },
            [only] => {
                Term { coef: only.coef, id: self.push(Kind::Sum(1), &[Monomial { coef: 1.0, ..only }]) }
            }
            // A sum and its negative are one operation.
            [.., last] => {
                let coef = 1f64.copysign(last.coef);
                monomials.iter_mut().for_each(|monomial| monomial.coef *= coef);
                Term { coef, id: self.push(Kind::Sum(monomials.len() as u32), monomials) }
            }
        };
        monomials.clear();
        term
    }

    pub fn unary(&mut self, function: Unary, a: Term) -> Term {
        let mut value = [0.0];
        match (function, a.value()) {
            (Unary::Negative, _) => Term { coef: -a.coef, ..a },
            (_, Some(a)) => {
                function.apply(&mut value, &[a]);
                Term::constant(value[0])
            }
            (_, None) => {
                let a = self.number(a);
                Term::of(self.push(Kind::Unary(function), &[Monomial { coef: 1.0, a, b: ONE }]))
            }
        }
    }

    pub fn binary(&mut self, function: Binary, a: Term, b: Term) -> Term {
        let mut value = [0.0];
        match (function, a.value(), b.value()) {
            (Binary::Multiply, ..) => self.sum(&mut vec![a.times(b)]),
            (Binary::Add, ..) => self.sum(&mut vec![a.scaled(1.0), b.scaled(1.0)]),
            (Binary::Subtract, ..) => self.sum(&mut vec![a.scaled(1.0), b.scaled(-1.0)]),
            (_, Some(a), Some(b)) => {
                function.apply(&mut value, &[a], &[b]);
                Term::constant(value[0])
            }
            (Binary::Divide, Some(0.0), _) => a,
            (Binary::Divide, _, Some(b)) => self.sum(&mut vec![a.scaled(1.0 / b)]),
            (Binary::Power, _, Some(power @ 0.0..=8.0)) if power.fract() == 0.0 => {
                (0..power as u32).fold(Term::of(ONE), |product, _| self.binary(Binary::Multiply, product, a))
            }
            _ => {
                let (a, b) = (self.number(a), self.number(b));
                Term::of(self.push(Kind::Binary(function), &[Monomial { coef: 1.0, a, b }]))
            }
        }
    }

    /// Records the derivatives of `value` in its operands, if it is a function that is applied as such.
    pub fn set_slopes(&mut self, value: Term, function: Kind, slopes: [Term; 2]) {
        if self.kinds[value.id as usize] == function {
            self.slopes.entry(value.id).or_insert(slopes);
        }
    }

    /// `term` with its coefficient multiplied in.
    fn number(&mut self, term: Term) -> Id {
        if term.coef == 1.0 {
            term.id
        } else {
            self.push(Kind::Sum(1), &[Monomial { coef: term.coef, a: term.id, b: ONE }])
        }
    }

    fn push(&mut self, kind: Kind, body: &[Monomial]) -> Id {
        let key = self.known.hasher().hash_one((kind, body));
        if let Some(&id) = self.known.get(&key)
            && (self.kinds[id as usize], self.body(id)) == (kind, body)
        {
            return id;
        }
        let of = |id: Id| self.sources[id as usize];
        let id = self.append(kind, body, body.iter().fold(0, |sources, m| sources | of(m.a) | of(m.b)));
        self.known.insert(key, id);
        id
    }

    fn append(&mut self, kind: Kind, body: &[Monomial], sources: u8) -> Id {
        self.monomials.extend_from_slice(body);
        self.ends.push(self.monomials.len());
        self.sources.push(sources);
        self.kinds.push(kind);
        (self.kinds.len() - 1) as Id
    }

    /// The body of each number that `roots` need, or none for the others. A sum absorbs the sums that only
    /// it reads, and with `products` also the products that it adds.
    pub fn fused(
        &self,
        roots: impl Iterator<Item = Id> + Clone,
        products: bool,
    ) -> Vec<Option<Vec<Monomial>>> {
        let mut readers = vec![0u32; self.kinds.len()];
        roots.clone().for_each(|root| readers[root as usize] = 2);
        for id in (0..self.kinds.len()).rev() {
            if readers[id] > 0 {
                for operand in self.body(id as Id).iter().flat_map(|m| [m.a, m.b]) {
                    readers[operand as usize] = readers[operand as usize].saturating_add(1);
                }
            }
        }
        let mut bodies = vec![None; self.kinds.len()];
        roots.for_each(|root| bodies[root as usize] = Some(Vec::new()));
        for id in (0..self.kinds.len()).rev() {
            if bodies[id].is_none() {
                continue;
            }
            let absorbs = |inner: Id| {
                let is_product = products && matches!(self.body(inner), [only] if only.b != ONE);
                matches!((self.kinds[id], self.kinds[inner as usize]), (Kind::Sum(_), Kind::Sum(_)))
                    && (self.sources[id] == 0) == (self.sources[inner as usize] == 0)
                    && (readers[inner as usize] == 1 || is_product)
            };
            let body = self.expanded(id as Id, absorbs);
            for operand in body.iter().flat_map(|m| [m.a, m.b]) {
                bodies[operand as usize].get_or_insert_default();
            }
            bodies[id] = Some(body);
        }
        bodies
    }

    fn expanded(&self, id: Id, absorbs: impl Fn(Id) -> bool) -> Vec<Monomial> {
        let (mut body, mut pending) = (Vec::new(), self.body(id).to_vec());
        while let Some(outer) = pending.pop() {
            if outer.b == ONE && absorbs(outer.a) {
                pending
                    .extend(self.body(outer.a).iter().map(|m| Monomial { coef: outer.coef * m.coef, ..*m }));
            } else {
                body.push(outer);
            }
        }
        merge(&mut body);
        body
    }
}

/// Adds up like monomials, and drops those that vanish.
fn merge(monomials: &mut Vec<Monomial>) {
    monomials.sort_by_key(|m| (m.a, m.b));
    monomials.dedup_by(|next, kept| {
        let alike = (next.a, next.b) == (kept.a, kept.b);
        kept.coef += if alike { next.coef } else { 0.0 };
        alike
    });
    monomials.retain(|m| m.coef != 0.0);
}
