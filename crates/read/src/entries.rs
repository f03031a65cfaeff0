//! The sparse matrices that the parsers return.

/// A sparse matrix. No entry is zero or repeated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entries {
    /// Each entry's row.
    pub rows: Vec<usize>,
    /// Each entry's column.
    pub columns: Vec<usize>,
    /// Each entry's value.
    pub values: Vec<f64>,
}

impl Entries {
    pub(crate) fn push(&mut self, row: usize, column: usize, value: f64) {
        if value != 0.0 {
            self.rows.push(row);
            self.columns.push(column);
            self.values.push(value);
        }
    }
}
