//! One pass over the lines of a file.

use std::collections::HashMap;

use karush_core::{Error, Result, require};

use super::Mps;
use super::fields::{Format, coefficient, limit, split_fixed, words};
use super::quadratic::Quadratic;
use super::rows::{Row, Rows};
use super::section::{Section, Sections};
use crate::text::{check_interrupt, expect, quoted, refuse};

const ONLY_CONTINUOUS: &str = "only continuous ones are supported";

#[derive(Default)]
pub struct Reader<'a> {
    /// The number of the current line.
    pub line: usize,
    /// The line at fault, if the fault showed only at the end of its section.
    pub blamed: Option<usize>,
    mps: Mps,
    sections: Sections,
    rows: Rows<'a>,
    columns: HashMap<&'a str, usize>,
    /// For each column, the lines that gave it its `[lower, upper]` bounds.
    bound_lines: Vec<[Option<usize>; 2]>,
    quadratic: Quadratic,
    has_sense: bool,
    among_integers: bool,
    /// The name of the current section's set.
    set: Option<&'a str>,
}

impl<'a> Reader<'a> {
    pub fn read(&mut self, text: &'a str, format: Format) -> Result<()> {
        let mut fields = Vec::new();
        for line in text.lines() {
            self.line += 1;
            check_interrupt(self.line)?;
            fields.clear();
            fields.extend(words(line));
            if fields.first().is_none_or(|word| word.starts_with('*')) {
                self.read_comment(line);
            } else if let Some((keyword, section)) =
                self.sections.header(&fields, line.starts_with([' ', '\t']))?
            {
                self.begin(keyword, section, &fields[1..])?;
            } else {
                if format == Format::Fixed && self.sections.current() != Some(Section::Sense) {
                    split_fixed(line, &mut fields)?;
                }
                self.read_fields(&fields)?;
            }
        }
        require!(
            self.sections.current() == Some(Section::End),
            "the file ends without ENDATA, so it may be cut short"
        );
        Ok(())
    }

    pub fn finish(self) -> Mps {
        let (lower, upper) = self.rows.limits.iter().map(|&[lower, upper]| (lower, upper)).unzip();
        Mps { lower, upper, ..self.mps }
    }

    /// PuLP states the sense in an opening comment.
    fn read_comment(&mut self, line: &str) {
        let is_sense = line.get(..10).is_some_and(|start| start.eq_ignore_ascii_case("*SENSE:Max"));
        self.mps.maximize |= is_sense && self.sections.current().is_none();
    }

    fn begin(&mut self, keyword: &'static str, section: Section, arguments: &[&'a str]) -> Result<()> {
        self.sections.check(keyword, section)?;
        self.close()?;
        self.sections.push(keyword, section);
        self.rows.next_round();
        self.set = None;
        match section {
            _ if arguments.is_empty() => {}
            Section::Sense | Section::Objective => self.read_fields(arguments)?,
            Section::Quadratic => {
                let row = self.rows.find(&arguments.join(" "))?;
                require!(row == Row::Objective, "quadratic constraints are not supported");
            }
            _ => {}
        }
        Ok(())
    }

    /// Checks what shows only once the current section is whole.
    fn close(&mut self) -> Result<()> {
        match (self.sections.current(), &self.rows.objective) {
            (Some(Section::Sense), _) if !self.has_sense => refuse("OBJSENSE is empty".into()),
            (Some(Section::Objective), None) => refuse("OBJNAME is empty".into()),
            (Some(Section::Rows), Some(name)) if self.rows.find(name).ok() != Some(Row::Objective) => {
                refuse(format!("OBJNAME names {}, which is not a row of type N", quoted(name)))
            }
            (Some(Section::Columns), _) if self.columns.is_empty() => refuse("COLUMNS is empty".into()),
            (Some(Section::Bounds), _) => self.check_negative_bounds(),
            (Some(Section::Quadratic), _) => {
                let matrix = self.quadratic.symmetric(self.sections.keyword() == "QMATRIX");
                self.mps.quadratic = matrix.map_err(|(line, cause)| self.blame(line, cause))?;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn blame(&mut self, line: usize, cause: String) -> Error {
        self.blamed = Some(line);
        Error::Input(cause)
    }

    fn read_fields(&mut self, fields: &[&'a str]) -> Result<()> {
        match self.sections.current() {
            Some(Section::Sense) => self.read_sense(&fields.join(" ")),
            Some(Section::Objective) => {
                require!(self.rows.objective.replace(fields.join(" ")).is_none(), "a second objective");
                Ok(())
            }
            Some(Section::Rows) => self.rows.declare(fields),
            Some(Section::Columns) => self.read_column(fields),
            Some(section @ (Section::Rhs | Section::Ranges)) => self.read_limits(section, fields),
            Some(Section::Bounds) => self.read_bound(fields),
            Some(Section::Quadratic) => self.read_quadratic(fields),
            section => {
                let fault =
                    if section == Some(Section::End) { "follows ENDATA" } else { "is not a known section" };
                refuse(format!("{} {fault}; a comment starts with *", quoted(&fields.join(" "))))
            }
        }
    }

    fn read_sense(&mut self, word: &str) -> Result<()> {
        self.mps.maximize = match word.to_ascii_uppercase().as_str() {
            "MIN" | "MINIMIZE" | "MINIMISE" => false,
            "MAX" | "MAXIMIZE" | "MAXIMISE" => true,
            _ => return refuse(format!("OBJSENSE must be MIN or MAX, not {}", quoted(word))),
        };
        require!(!self.has_sense, "a second sense, {}", quoted(word));
        self.has_sense = true;
        Ok(())
    }

    fn read_column(&mut self, fields: &[&'a str]) -> Result<()> {
        if let [_, word, marker] = fields
            && word.eq_ignore_ascii_case("'MARKER'")
        {
            self.among_integers = marker.eq_ignore_ascii_case("'INTORG'");
            let is_known = self.among_integers || marker.eq_ignore_ascii_case("'INTEND'");
            require!(is_known, "the marker {} is not supported", quoted(marker));
            return Ok(());
        }
        expect(fields, &[3, 5], "a column, then one or two rows, each with a number")?;
        require!(!self.among_integers, "{} is an integer variable; {ONLY_CONTINUOUS}", quoted(fields[0]));
        if self.mps.names.last().is_none_or(|last| last != fields[0]) {
            self.add_column(fields[0])?;
        }
        let column = self.columns.len() - 1;
        for pair in fields[1..].chunks(2) {
            match (self.rows.claim(pair[0])?, coefficient(pair[1])?) {
                (Row::Objective, value) => self.mps.cost[column] = value,
                (Row::Constraint(row), value) => self.mps.matrix.push(row, column, value),
                (Row::Free, _) => {}
            }
        }
        Ok(())
    }

    fn add_column(&mut self, name: &'a str) -> Result<()> {
        let is_new = self.columns.insert(name, self.columns.len()).is_none();
        require!(is_new, "the lines of the column {} are not together", quoted(name));
        self.rows.next_round();
        self.bound_lines.push([None; 2]);
        self.mps.names.push(name.into());
        self.mps.cost.push(0.0);
        self.mps.lb.push(0.0);
        self.mps.ub.push(f64::INFINITY);
        Ok(())
    }

    fn column(&self, name: &str) -> Result<usize> {
        let unknown = || Error::Input(format!("the column {} is not in COLUMNS", quoted(name)));
        self.columns.get(name).copied().ok_or_else(unknown)
    }

    /// A file may hold alternative sets, and solvers differ on which they use.
    fn enter_set(&mut self, name: &'a str) -> Result<()> {
        let (first, keyword) = (*self.set.get_or_insert(name), self.sections.keyword());
        require!(first == name, "{keyword} holds two sets, {} and {}; keep one", quoted(first), quoted(name));
        Ok(())
    }

    fn read_limits(&mut self, section: Section, fields: &[&'a str]) -> Result<()> {
        expect(fields, &[2, 3, 4, 5], "a set's name, then one or two rows, each with a number")?;
        let (set, pairs) = fields.split_at(fields.len() % 2);
        self.rows.find(pairs[0])?; // more likely a missing number than a second set
        self.enter_set(set.first().unwrap_or(&""))?;
        for pair in pairs.chunks(2) {
            match (section, self.rows.claim(pair[0])?) {
                (Section::Rhs, Row::Objective) => self.mps.offset = 0.0 - coefficient(pair[1])?,
                (Section::Rhs, Row::Free) => _ = limit(pair[1], [false; 2])?,
                (Section::Rhs, Row::Constraint(row)) => self.rows.set_right_side(row, pair[1])?,
                (_, Row::Constraint(row)) => self.rows.set_range(row, pair[1])?,
                _ => return refuse("a row of type N cannot have a range".into()),
            }
        }
        Ok(())
    }

    fn read_bound(&mut self, fields: &[&'a str]) -> Result<()> {
        let (sides, has_value) = bound_type(fields.first().unwrap_or(&""))?;
        expect(
            fields,
            if has_value { &[3, 4] } else { &[2, 3, 4] },
            "a bound's type, set, column and number",
        )?;
        let (names, number) =
            fields[1..].split_at(fields.len() - 1 - usize::from(has_value || fields.len() == 4));
        let value =
            number.first().map(|text| limit(text, sides.map(|side| side && has_value))).transpose()?;
        let (set, name) = (if names.len() == 2 { names[0] } else { "" }, names[names.len() - 1]);
        let column = self.column(name)?;
        self.enter_set(set)?;
        let bounds =
            [(&mut self.mps.lb, "lower", f64::NEG_INFINITY), (&mut self.mps.ub, "upper", f64::INFINITY)];
        for (side, (bounds, what, lifted)) in bounds.into_iter().enumerate().filter(|&(side, _)| sides[side])
        {
            let is_first = self.bound_lines[column][side].replace(self.line).is_none();
            require!(is_first, "a second {what} bound on {}", quoted(name));
            bounds[column] = value.filter(|_| has_value).unwrap_or(lifted);
        }
        Ok(())
    }

    fn check_negative_bounds(&mut self) -> Result<()> {
        for (column, &lines) in self.bound_lines.iter().enumerate() {
            if let [None, Some(line)] = lines
                && self.mps.ub[column] < 0.0
            {
                let cause = format!(
                    "{} has a negative upper bound and no lower one, which some solvers take as 0 and others as \
                     minus infinity; add an MI or LO bound",
                    quoted(&self.mps.names[column])
                );
                return Err(self.blame(line, cause));
            }
        }
        Ok(())
    }

    fn read_quadratic(&mut self, fields: &[&'a str]) -> Result<()> {
        expect(fields, &[3, 5], "a column, then one or two columns, each with a number")?;
        let column = self.column(fields[0])?;
        for pair in fields[1..].chunks(2) {
            let is_new =
                self.quadratic.insert(column, self.column(pair[0])?, coefficient(pair[1])?, self.line);
            require!(is_new, "a second value for the columns {} and {}", quoted(fields[0]), quoted(pair[0]));
        }
        Ok(())
    }
}

/// The `[lower, upper]` sides that a bound of this type sets, and whether to a number or to infinity.
fn bound_type(word: &str) -> Result<([bool; 2], bool)> {
    match word.to_ascii_uppercase().as_str() {
        "LO" => Ok(([true, false], true)),
        "UP" => Ok(([false, true], true)),
        "FX" => Ok(([true, true], true)),
        "MI" => Ok(([true, false], false)),
        "PL" => Ok(([false, true], false)),
        "FR" => Ok(([true, true], false)),
        "BV" | "LI" | "UI" | "SI" => refuse(format!("{word} makes an integer variable; {ONLY_CONTINUOUS}")),
        "SC" => refuse(format!("{word} makes a semi-continuous variable; {ONLY_CONTINUOUS}")),
        _ => refuse(format!("a bound's type is one of LO, UP, FX, MI, PL and FR, not {}", quoted(word))),
    }
}
