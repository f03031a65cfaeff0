//! The sections of a file, and the order in which they may come.

use karush_core::{Result, require};

use crate::text::{quoted, refuse};

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Name,
    Sense,
    Objective,
    Rows,
    Columns,
    Rhs,
    Ranges,
    Bounds,
    Quadratic,
    End,
    Unsupported(&'static str),
}

use Section::*;

/// A keyword, the section that it begins, and whether more may stand on its line.
type Header = (&'static str, Section, bool);

const HEADERS: [Header; 17] = [
    ("NAME", Name, true),
    ("OBJSENSE", Sense, true),
    ("OBJNAME", Objective, true),
    ("ROWS", Rows, false),
    ("COLUMNS", Columns, false),
    ("RHS", Rhs, false),
    ("RANGES", Ranges, false),
    ("BOUNDS", Bounds, false),
    ("QUADOBJ", Quadratic, false),
    ("QMATRIX", Quadratic, false),
    ("QSECTION", Quadratic, true),
    ("ENDATA", End, false),
    ("QCMATRIX", Unsupported("quadratic constraints"), true),
    ("CSECTION", Unsupported("cones"), true),
    ("SOS", Unsupported("special ordered sets"), false),
    ("SETS", Unsupported("special ordered sets"), false),
    ("INDICATORS", Unsupported("indicator constraints"), false),
];

/// The sections so far, each with its keyword.
#[derive(Default)]
pub struct Sections(Vec<(&'static str, Section)>);

impl Sections {
    pub fn current(&self) -> Option<Section> {
        self.0.last().map(|&(_, section)| section)
    }

    /// The current section's.
    pub fn keyword(&self) -> &'static str {
        self.0.last().map_or("", |&(keyword, _)| keyword)
    }

    fn has(&self, section: Section) -> bool {
        self.0.iter().any(|&(_, seen)| seen == section)
    }

    /// The section that a line begins, if any. A row, column or set may be named like one, but is never alone.
    pub fn header(&self, words: &[&str], indented: bool) -> Result<Option<(&'static str, Section)>> {
        let alone = words.len() == 1;
        if !alone && indented && !self.0.is_empty() {
            return Ok(None);
        }
        let found = HEADERS.iter().find(|(keyword, ..)| keyword.eq_ignore_ascii_case(words[0]));
        require!(
            found.is_some() || !alone || indented || !self.has(Rows),
            "{} is not a known section",
            quoted(words[0])
        );
        Ok(found.filter(|&&(.., more)| alone || more).map(|&(keyword, section, _)| (keyword, section)))
    }

    /// Refuses a section that may not come next.
    pub fn check(&self, keyword: &str, section: Section) -> Result<()> {
        require!(!self.has(End), "{keyword} follows ENDATA");
        require!(!self.has(section), "{keyword} repeats an earlier section");
        match section {
            Unsupported(what) => return refuse(format!("{what} ({keyword}) are not supported")),
            Sense | Rows => return Ok(()),
            Name | Objective => {
                require!(!self.has(Rows), "{keyword} must come before ROWS");
            }
            Columns => {
                require!(self.has(Rows), "ROWS must come before COLUMNS");
            }
            _ => {
                require!(self.has(Columns), "COLUMNS must come before {keyword}");
            }
        }
        require!(section != Rhs || !self.has(Ranges), "RHS must come before RANGES");
        Ok(())
    }

    pub fn push(&mut self, keyword: &'static str, section: Section) {
        self.0.push((keyword, section));
    }
}
