//! The sections of a CBF file. The slots are the variables and then the constraints, and each of those is its
//! scalars and then its matrices.

use karush_core::{Result, require};

use super::cbf_cones::{Cone, WEIGHT_SECTIONS, Weights};
use super::lines::{Coordinate, Lines, count, number, place};
use super::membership::{Coefficient, Membership, sort_distinct};
use super::{Conic, MOST, packed, triangle};
use crate::text::{quoted, refuse};

const MOST_ENTRIES: usize = u32::MAX as usize;

/// What a section's lines say of the constraint or of the variable.
#[derive(Clone, Copy, PartialEq)]
enum Index {
    /// Nothing, which means the objective or the constant.
    Absent,
    Scalar,
    /// The number of a matrix, whose row and column follow the other indices.
    Matrix,
}

use Index::*;

/// Each section of coordinates, with its indices of the constraint and of the variable, and their names.
const COORDINATES: [(&str, [Index; 2], &str); 7] = [
    ("OBJACOORD", [Absent, Scalar], "variable"),
    ("OBJFCOORD", [Absent, Matrix], "matrix-variable row column"),
    ("ACOORD", [Scalar, Scalar], "constraint variable"),
    ("FCOORD", [Scalar, Matrix], "constraint matrix-variable row column"),
    ("BCOORD", [Scalar, Absent], "constraint"),
    ("HCOORD", [Matrix, Scalar], "matrix-constraint variable row column"),
    ("DCOORD", [Matrix, Absent], "matrix-constraint row column"),
];

pub fn split<'a>(line: &'a str, fields: &mut Vec<&'a str>) -> Result<()> {
    let comment = line.bytes().position(|byte| byte == b'#');
    fields.extend(line[..comment.unwrap_or(line.len())].split_ascii_whitespace());
    Ok(())
}

pub fn read(lines: &mut Lines, most: usize) -> Result<Conic> {
    lines.require("the keyword VER")?;
    require!(lines.fields.join(" ").eq_ignore_ascii_case("VER"), "the file must start with the keyword VER");
    lines.take_count("the version", 1..=4)?;
    let [variables, constraints] =
        ["variable", "constraint"].map(|noun| Side { noun, most, ..Side::default() });
    let (mut file, mut seen) = (File { variables, constraints, ..File::default() }, vec!["VER".to_string()]);
    while lines.advance()? {
        let keyword = lines.fields.join(" ").to_ascii_uppercase();
        require!(!seen.contains(&keyword), "{keyword} comes a second time");
        file.read_section(&keyword, lines)?;
        seen.push(keyword);
    }
    require!(seen.iter().any(|keyword| keyword == "OBJSENSE"), "the file ends here, without OBJSENSE");
    require!(file.variables.len() > 0, "the file ends here, without any variable");
    file.conic(lines, most)
}

#[derive(Default)]
struct File {
    maximize: bool,
    offset: f64,
    weights: Weights,
    variables: Side,
    constraints: Side,
    tables: Vec<([Index; 2], Vec<Coordinate>)>,
}

impl File {
    fn read_section(&mut self, keyword: &str, lines: &mut Lines) -> Result<()> {
        if let Some(&(_, indices, names)) = COORDINATES.iter().find(|section| section.0 == keyword) {
            self.tables.push((indices, read_table(lines, names)?));
            return Ok(());
        }
        if let Some(list) = WEIGHT_SECTIONS.iter().position(|&section| section == keyword) {
            self.weights[list] = read_weights(keyword, lines)?;
            return Ok(());
        }
        match keyword {
            "VAR" => self.variables.read_cones(keyword, lines, &self.weights)?,
            "CON" => self.constraints.read_cones(keyword, lines, &self.weights)?,
            "PSDVAR" => self.variables.read_matrices(lines)?,
            "PSDCON" => self.constraints.read_matrices(lines)?,
            "OBJBCOORD" => self.offset = number(lines.take::<1>("the objective's constant")?[0])?,
            "OBJSENSE" => {
                let [sense] = lines.take("MIN or MAX")?;
                self.maximize = sense.eq_ignore_ascii_case("MAX");
                require!(
                    self.maximize || sense.eq_ignore_ascii_case("MIN"),
                    "expected MIN or MAX, not {}",
                    quoted(sense)
                );
            }
            "INT" => {
                let integers = lines.take_count("the number of integer variables", 0..=MOST)?;
                require!(
                    integers == 0,
                    "integer variables are not supported; remove INT to solve the relaxation"
                );
            }
            "CHANGE" => return refuse("CHANGE starts another problem; give each its own file".into()),
            _ => {
                return refuse(format!(
                    "expected a keyword, not {}; is the count before it right?",
                    quoted(keyword)
                ));
            }
        }
        Ok(())
    }

    fn conic(self, lines: &mut Lines, most: usize) -> Result<Conic> {
        let (n, m, last_line) = (self.variables.len(), self.constraints.len(), lines.line);
        let mut coefficients =
            Vec::from_iter((0..n).map(|j| Coefficient { slot: j, column: j, value: 1.0, line: 0 }));
        for (indices, table) in &self.tables {
            for coordinate in table {
                lines.line = coordinate.line;
                coefficients.push(self.locate(*indices, coordinate)?);
            }
        }
        lines.line = last_line;
        sort_distinct(&mut coefficients, lines)?;
        let (rows, objective) =
            coefficients.split_at(coefficients.partition_point(|entry| entry.slot < n + m));
        let (mut cost, mut membership) = (vec![0.0; n], Membership::new(n + m));
        objective.iter().for_each(|entry| cost[entry.column] = entry.value);
        self.variables.restate(0, &mut membership);
        self.constraints.restate(n, &mut membership);
        Ok(Conic { maximize: self.maximize, offset: self.offset, ..membership.conic(cost, rows, most)? })
    }

    /// The objective's slot is the last.
    fn locate(&self, [constraint, variable]: [Index; 2], coordinate: &Coordinate) -> Result<Coefficient> {
        let (indices, second) = (coordinate.indices, usize::from(constraint != Absent));
        let within = second + usize::from(variable != Absent);
        let entry = [indices[within], indices[within + 1]];
        let (row, row_weight) = self.constraints.locate(constraint, indices[0], entry)?;
        let (column, column_weight) = self.variables.locate(variable, indices[second], entry)?;
        let value = row_weight * column_weight * coordinate.value;
        Ok(Coefficient { slot: self.variables.len() + row, column, value, line: coordinate.line })
    }
}

/// The variables, or the constraints.
#[derive(Default)]
struct Side {
    noun: &'static str,
    most: usize,
    cones: Vec<Cone>,
    scalars: usize,
    /// Each matrix's order, and the entries of those before it.
    matrices: Vec<(usize, usize)>,
    matrix_entries: usize,
}

impl Side {
    fn len(&self) -> usize {
        self.scalars + self.matrix_entries
    }

    fn check_len(&self) -> Result<()> {
        let (len, Self { noun, most, .. }) = (self.len(), self);
        require!(
            len <= *most,
            "that makes {len} scalar {noun}s, and the limit is {most} for a file of this size"
        );
        Ok(())
    }

    fn read_cones(&mut self, keyword: &str, lines: &mut Lines, weights: &Weights) -> Result<()> {
        let [scalars, cones] = lines.take(&format!("the numbers of {}s and of cones", self.noun))?;
        self.scalars = count(scalars, 0..=MOST)?;
        self.check_len()?;
        let (announced, mut found) = (self.scalars, 0);
        for _ in 0..count(cones, 0..=MOST)? {
            let [name, length] = lines.take("a cone and its length")?;
            let cone = Cone::parse(name, length, weights)?;
            found += cone.length;
            self.cones.push(cone);
            if found > announced {
                break;
            }
        }
        require!(
            found == announced,
            "{keyword} announces {announced} {}s, and its cones have {found}",
            self.noun
        );
        Ok(())
    }

    fn read_matrices(&mut self, lines: &mut Lines) -> Result<()> {
        for _ in 0..lines.take_count("the number of matrices", 0..=MOST)? {
            let order = lines.take_count("the order of a matrix", 1..=MOST)?;
            self.matrices.push((order, self.matrix_entries));
            self.matrix_entries += triangle(order);
            self.check_len()?;
        }
        Ok(())
    }

    /// The place of a scalar or of a matrix's entry, and its weight there. What is absent comes after them all.
    fn locate(&self, kind: Index, index: i64, [row, column]: [i64; 2]) -> Result<(usize, f64)> {
        match kind {
            Absent => Ok((self.len(), 1.0)),
            Scalar => Ok((place(index, self.noun, 0, self.scalars)?, 1.0)),
            Matrix => {
                let (order, before) = self.matrices[place(index, "matrix", 0, self.matrices.len())?];
                let (offset, weight) =
                    packed(place(row, "row", 0, order)?, place(column, "column", 0, order)?);
                Ok((self.scalars + before + offset, weight))
            }
        }
    }

    fn restate(&self, mut first: usize, into: &mut Membership) {
        for cone in &self.cones {
            cone.restate(first, into);
            first += cone.length;
        }
        for &(order, before) in &self.matrices {
            into.semidefinite(order, (first + before..).take(triangle(order)));
        }
    }
}

/// Memory follows the lines that are there, not their stated count.
fn read_table(lines: &mut Lines, names: &str) -> Result<Vec<Coordinate>> {
    let count = lines.take_count("the number of entries", 0..=MOST_ENTRIES)?;
    let (form, indices, mut table) = (format!("'{names} value'"), names.split(' ').count(), Vec::new());
    for _ in 0..count {
        require!(lines.advance()?, "the file ends here, without {count} lines of {form}");
        table.push(lines.coordinate(indices, &form)?);
    }
    Ok(table)
}

fn read_weights(keyword: &str, lines: &mut Lines) -> Result<Vec<Vec<f64>>> {
    let [cones, total] = lines.take("the numbers of cones and of weights")?;
    let (total, mut lists) = (count(total, 0..=MOST)?, Vec::new());
    for _ in 0..count(cones, 0..=MOST)? {
        let length = lines.take_count("a number of weights", 1..=MOST)?;
        let weights =
            (0..length).map(|_| number(lines.take::<1>("a weight")?[0])).collect::<Result<Vec<_>>>()?;
        require!(weights.iter().all(|&weight| weight > 0.0), "the weights of a power cone must be positive");
        lists.push(weights);
    }
    let found: usize = lists.iter().map(Vec::len).sum();
    require!(found == total, "{keyword} announces {total} weights, and has {found}");
    Ok(lists)
}
