//! DIMACS formulas: `p cnf`, `p wcnf` with or without a top weight, and the headerless WCNF of 2022.

use std::path::Path;

use karush_core::{Error, Result, require};

use super::{Parser, field, parse, quoted};
use crate::{Formula, MAX_TERMS};

impl Formula {
    /// Reads a DIMACS CNF or WCNF file, which may be gzipped. The clauses of a CNF file have weight 1.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().to_string_lossy().to_lowercase();
        let named = |suffix| name.trim_end_matches(".gz").ends_with(suffix);
        parse(
            path.as_ref(),
            Dimacs { needs_header: named(".cnf"), weighted: named(".wcnf"), ..Dimacs::default() },
        )
    }
}

#[derive(Clone, Copy)]
struct Header {
    clauses: usize,
    weighted: bool,
    /// Weights from this one up are hard. It is compared as an integer, since it can have 19 digits.
    top: Option<u128>,
}

#[derive(Default)]
struct Dimacs {
    /// Without its header, a CNF file would pass for one whose first literals are weights.
    needs_header: bool,
    /// Whether the name or a hard clause shows that a file without a header has weights.
    weighted: bool,
    header: Option<Header>,
    formula: Formula,
    clauses: usize,
    /// The weight and the literals so far of a clause that has begun.
    weight: Option<f64>,
    literals: Vec<i64>,
    /// SATLIB's files end with a line `%`, and then a `0` that is no clause.
    ended: bool,
}

impl Parser for Dimacs {
    type Output = Formula;

    fn line(&mut self, text: &str) -> Result<()> {
        match text.as_bytes()[0].to_ascii_lowercase() {
            b'c' => {}
            _ if self.ended => {
                require!(text == "0", "{} follows the `%` that ends the formula", quoted(text));
            }
            b'%' => self.ended = true,
            b'p' => self.read_header(text)?,
            _ => {
                require!(
                    self.header.is_some() || !self.needs_header,
                    "expected the header `p cnf variables clauses`, not {}",
                    quoted(text)
                );
                self.weighted |= text.starts_with(['h', 'H']);
                text.split_whitespace().try_for_each(|token| self.read_token(token))?;
                // Only a header's count of clauses could reveal that two were run together.
                require!(
                    self.header.is_some() || self.weight.is_none(),
                    "the clause does not end with 0; is the file truncated?"
                );
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Formula> {
        require!(self.weight.is_none(), "the file is truncated: its last clause does not end with 0");
        require!(self.header.is_some() || self.clauses > 0, "the file has no header and no clauses");
        require!(
            self.header.is_some() || self.weighted,
            "the file has no header: add `p cnf variables clauses`, or name it .wcnf if its clauses have weights"
        );
        let promised = self.header.map_or(self.clauses, |header| header.clauses);
        require!(
            self.clauses == promised,
            "the file is truncated: it ends after {} of {promised} clauses",
            self.clauses
        );
        Ok(self.formula)
    }
}

impl Dimacs {
    fn read_header(&mut self, text: &str) -> Result<()> {
        require!(self.header.is_none() && self.clauses == 0, "there may be one header, before the clauses");
        let lower = text.to_ascii_lowercase();
        let (weighted, variables, clauses, top) = match Vec::from_iter(lower.split_whitespace().take(6))[..] {
            ["p", "cnf", variables, clauses] => (false, variables, clauses, None),
            ["p", "wcnf", variables, clauses] => (true, variables, clauses, None),
            ["p", "wcnf", variables, clauses, top] => {
                (true, variables, clauses, Some(field(top, "the top weight")?))
            }
            _ => {
                let forms = "`p cnf variables clauses` or `p wcnf variables clauses [top]`";
                return Err(Error::Input(format!("expected the header {forms}, not {}", quoted(text))));
            }
        };
        self.formula = Formula::new(field(variables, "the number of variables")?)?;
        let clauses = field(clauses, "the number of clauses")?;
        require!(clauses <= MAX_TERMS, "{clauses} clauses are past the limit of {MAX_TERMS}");
        self.header = Some(Header { clauses, weighted, top });
        Ok(())
    }

    fn read_token(&mut self, token: &str) -> Result<()> {
        let Some(weight) = self.weight else {
            let Header { clauses, weighted, top } =
                self.header.unwrap_or(Header { clauses: usize::MAX, weighted: true, top: None });
            require!(
                self.clauses < clauses,
                "there are more clauses than the {clauses} that the header gives"
            );
            self.weight = Some(if weighted { weight(token, top)? } else { 1.0 });
            return if weighted { Ok(()) } else { self.read_token(token) };
        };
        let (literal, last): (i64, _) = (field(token, "a literal")?, self.formula.variables());
        if literal == 0 {
            self.formula.add_clause(&self.literals, weight)?;
            self.literals.clear();
            (self.weight, self.clauses) = (None, self.clauses + 1);
            return Ok(());
        }
        require!(
            self.header.is_none() || literal.unsigned_abs() <= last as u64,
            "literal {literal} is out of range: the header gives {last} variables"
        );
        require!(self.literals.len() < MAX_TERMS, "a clause is past the limit of {MAX_TERMS} literals");
        self.literals.push(literal);
        Ok(())
    }
}

fn weight(token: &str, top: Option<u128>) -> Result<f64> {
    if token.eq_ignore_ascii_case("h") {
        return Ok(Formula::HARD);
    }
    let weight: f64 = field(token, "a weight or `h`")?;
    require!(weight.is_finite() && weight >= 0.0, "expected a weight or `h`, not {}", quoted(token));
    let hard = top.is_some_and(|top| token.parse().unwrap_or(weight as u128) >= top);
    Ok(if hard { Formula::HARD } else { weight })
}
