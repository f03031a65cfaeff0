//! The bulk of a table, once its first rows have shown how it is laid out.

use karush_core::{Result, threads};

/// About how many bytes a thread takes at a time.
const PIECE: usize = 1 << 17;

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
        let mut pieces = Vec::from_iter(whole_lines(text).map(|piece| (piece, None)));
        threads::for_each(pieces.iter_mut(), String::new, |scratch, (piece, cells)| {
            *cells = self.read_rows(piece, scratch);
            Ok(())
        })?;
        Ok(Option::<Vec<_>>::from_iter(pieces.into_iter().map(|(_, cells)| cells)).map(|all| all.concat()))
    }

    fn read_rows(&self, text: &str, scratch: &mut String) -> Option<Vec<f64>> {
        let (mut cells, separator) = (Vec::new(), self.separator);
        for row in text.lines().filter(|row| !row.is_empty()) {
            // On cells this short, a closure is faster than the search for a character.
            #[allow(clippy::manual_pattern_char_comparison)]
            let (first, mut texts) = (cells.len(), row.split(|c| c == separator).map(str::trim_ascii));
            for &numeric in &self.numeric {
                let text = texts.next()?;
                cells.push(if numeric { self.number(text, scratch)? } else { label(text)? });
            }
            if texts.next().is_some() || cells[first..].iter().all(|cell| cell.is_nan()) {
                return None;
            }
        }
        Some(cells)
    }

    fn number(&self, text: &str, scratch: &mut String) -> Option<f64> {
        if text.is_empty() || text.eq_ignore_ascii_case("nan") || text.eq_ignore_ascii_case("na") {
            return Some(f64::NAN);
        }
        let value: f64 = match self.decimal {
            Some('.') => text.parse().ok()?,
            _ if text.contains('.') => return None,
            Some(mark) => {
                scratch.clear();
                scratch.extend(text.chars().map(|c| if c == mark { '.' } else { c }));
                scratch.parse().ok()?
            }
            None => text.parse().ok()?,
        };
        value.is_finite().then_some(value)
    }
}

/// A number among labels may mean that the first rows misled.
fn label(text: &str) -> Option<f64> {
    (text.parse::<f64>().is_err() && !text.contains('"')).then_some(f64::NAN)
}

fn whole_lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.bytes().skip(PIECE).position(|byte| byte == b'\n');
        let piece;
        (piece, text) = text.split_at(end.map_or(text.len(), |end| PIECE + end));
        (!piece.is_empty()).then_some(piece)
    })
}
