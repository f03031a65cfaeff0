//! The bulk of a table, once its first rows have shown how it is laid out.

use karush_core::{Result, interrupt};

use crate::LINES_PER_CHECK;

/// What every row of a table is expected to look like.
#[derive(Clone, Debug)]
pub struct Layout {
    /// What stands between two cells.
    pub separator: char,
    /// The decimal mark. Without one, the numbers are whole.
    pub decimal: Option<char>,
    /// For each column, whether it holds numbers or labels.
    pub numeric: Vec<bool>,
}

impl Layout {
    /// All cells, row by row, with NaN for labels and missing numbers. `None` if any row is laid out otherwise,
    /// or has quotation marks or no number.
    pub fn read(&self, text: &str) -> Result<Option<Vec<f64>>> {
        if text.contains('"') {
            return Ok(None);
        }
        let mut cells = Vec::new();
        for (count, row) in text.lines().filter(|row| !row.is_empty()).enumerate() {
            if count % LINES_PER_CHECK == 0 {
                interrupt::check()?;
            }
            if self.read_row(row, &mut cells).is_none() {
                return Ok(None);
            }
        }
        Ok(Some(cells))
    }

    fn read_row(&self, row: &str, cells: &mut Vec<f64>) -> Option<()> {
        let (first, mut texts) = (cells.len(), row.split(self.separator).map(str::trim_ascii));
        for &numeric in &self.numeric {
            let text = texts.next()?;
            cells.push(if numeric { self.number(text)? } else { label(text)? });
        }
        (texts.next().is_none() && cells[first..].iter().any(|cell| !cell.is_nan())).then_some(())
    }

    fn number(&self, text: &str) -> Option<f64> {
        if text.is_empty() || text.eq_ignore_ascii_case("nan") || text.eq_ignore_ascii_case("na") {
            return Some(f64::NAN);
        }
        let value: f64 = match self.decimal {
            Some('.') => text.parse().ok()?,
            _ if text.contains('.') => return None,
            Some(mark) => text.replace(mark, ".").parse().ok()?,
            None => text.parse().ok()?,
        };
        value.is_finite().then_some(value)
    }
}

/// A number among labels may mean that the first rows misled.
fn label(text: &str) -> Option<f64> {
    text.parse::<f64>().is_err().then_some(f64::NAN)
}
