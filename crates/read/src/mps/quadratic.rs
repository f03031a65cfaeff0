//! The quadratic cost, which a file gives as one triangle or as both.

use std::collections::BTreeMap;

use crate::Entries;

/// How far two mirrored entries may differ, relative to their size.
const ASYMMETRY: f64 = 1e-9;

/// The value and the line of each `(column, row)` that is given.
#[derive(Default)]
pub struct Quadratic(BTreeMap<(usize, usize), (f64, usize)>);

impl Quadratic {
    /// Returns whether the entry is new.
    pub fn insert(&mut self, column: usize, row: usize, value: f64, line: usize) -> bool {
        self.0.insert((column, row), (value, line)).is_none()
    }

    /// The whole matrix, or else the line at fault and the cause.
    pub fn symmetric(&self, has_both_triangles: bool) -> Result<Entries, (usize, String)> {
        let mut entries = Entries::default();
        for (&(column, row), &(value, line)) in &self.0 {
            if row == column {
                entries.push(row, column, value);
                continue;
            }
            let mirror = self.0.get(&(row, column));
            if has_both_triangles {
                let mirrored = mirror.map_or(0.0, |&(value, _)| value);
                if (value - mirrored).abs() > ASYMMETRY * value.abs().max(mirrored.abs()) {
                    let cause =
                        "QMATRIX must be symmetric, and this entry is not; QUADOBJ takes one triangle";
                    return Err((line, cause.into()));
                }
                entries.push(row, column, value.midpoint(mirrored));
            } else if let Some(&(_, other)) = mirror {
                let first = line.min(other);
                let cause =
                    format!("this entry mirrors that of line {first}; only QMATRIX takes both triangles");
                return Err((line.max(other), cause));
            } else {
                entries.push(row, column, value);
                entries.push(column, row, value);
            }
        }
        Ok(entries)
    }
}
