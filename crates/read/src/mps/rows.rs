//! The rows of a file, and the limits that ROWS, RHS and RANGES give them.

use std::collections::HashMap;

use karush_core::{Result, require};

use super::fields::limit;
use crate::text::{expect, quoted, refuse};

#[derive(Clone, Copy, PartialEq)]
pub enum Row {
    Objective,
    /// A row of type N that is not the objective.
    Free,
    Constraint(usize),
}

#[derive(Default)]
pub struct Rows<'a> {
    /// The name of the objective: from OBJNAME, or else of the first row of type N.
    pub objective: Option<String>,
    /// Each constraint's `[lower, upper]` limits.
    pub limits: Vec<[f64; 2]>,
    /// Which of those its right-hand side sets.
    sides: Vec<[bool; 2]>,
    /// Each row, and the last round in which it was given a value.
    by_name: HashMap<&'a str, (Row, usize)>,
    round: usize,
}

impl<'a> Rows<'a> {
    /// Reads a line of ROWS.
    pub fn declare(&mut self, fields: &[&'a str]) -> Result<()> {
        expect(fields, &[2], "a row's type and name")?;
        let (kind, name) = (fields[0], fields[1]);
        let row = match kind {
            "N" | "n" if self.objective.get_or_insert_with(|| name.into()) == name => Row::Objective,
            "N" | "n" => Row::Free,
            "G" | "g" => self.add([0.0, f64::INFINITY]),
            "L" | "l" => self.add([f64::NEG_INFINITY, 0.0]),
            "E" | "e" => self.add([0.0, 0.0]),
            _ => return refuse(format!("a row's type is N, L, G or E, not {}", quoted(kind))),
        };
        require!(self.by_name.insert(name, (row, 0)).is_none(), "a second row is named {}", quoted(name));
        Ok(())
    }

    fn add(&mut self, limits: [f64; 2]) -> Row {
        self.limits.push(limits);
        self.sides.push(limits.map(f64::is_finite));
        Row::Constraint(self.limits.len() - 1)
    }

    pub fn find(&self, name: &str) -> Result<Row> {
        self.by_name.get(name).map_or_else(|| unknown(name), |&(row, _)| Ok(row))
    }

    /// Begins a column or a section, in which each row may be given one value.
    pub fn next_round(&mut self) {
        self.round += 1;
    }

    /// The row that is being given its value for this round.
    pub fn claim(&mut self, name: &str) -> Result<Row> {
        let Some((row, round)) = self.by_name.get_mut(name) else { return unknown(name) };
        require!(*round < self.round, "a second value for the row {}", quoted(name));
        *round = self.round;
        Ok(*row)
    }

    pub fn set_right_side(&mut self, constraint: usize, text: &str) -> Result<()> {
        let (sides, limits) = (self.sides[constraint], &mut self.limits[constraint]);
        let value = limit(text, sides)?;
        *limits = [0, 1].map(|side| if sides[side] { value } else { limits[side] });
        Ok(())
    }

    /// A range moves the limit that the right-hand side does not set. For an equality, its sign says which.
    pub fn set_range(&mut self, constraint: usize, text: &str) -> Result<()> {
        let (range, [lower, upper]) = (limit(text, [false; 2])?, &mut self.limits[constraint]);
        require!(lower.is_finite() || upper.is_finite(), "a row with an infinite limit cannot have a range");
        match self.sides[constraint] {
            [true, equality] if !equality || range > 0.0 => *upper = *lower + range.abs(),
            _ => *lower = *upper - range.abs(),
        }
        Ok(())
    }
}

fn unknown(name: &str) -> Result<Row> {
    refuse(format!("the row {} is not in ROWS", quoted(name)))
}
