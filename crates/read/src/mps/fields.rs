//! The fields of a line, and the numbers in them.

use karush_core::{Error, Result, require};

use crate::text::{quoted, real};

/// A limit this large is infinite.
const INFINITE: f64 = 1e20;
/// In the fixed format, the blanks before each field and its width. The last takes the rest of the line.
const COLUMNS: [(usize, usize); 6] = [(1, 2), (1, 8), (2, 8), (2, 14), (1, 8), (2, usize::MAX)];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// Blanks separate the fields.
    Free,
    /// The fields stand in fixed columns, so names may hold blanks.
    Fixed,
}

/// The words before any remark.
pub fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split_ascii_whitespace().take_while(|&word| word != "$")
}

/// Replaces `fields` with those of a line in the fixed format that are not blank.
pub fn split_fixed<'a>(mut line: &'a str, fields: &mut Vec<&'a str>) -> Result<()> {
    let mut take = |count| {
        let taken;
        (taken, line) = line.split_at(line.char_indices().nth(count).map_or(line.len(), |(at, _)| at));
        taken
    };
    fields.clear();
    for (blanks, width) in COLUMNS {
        require!(
            take(blanks).bytes().all(|byte| byte == b' '),
            "the fields are not in the columns of the fixed format"
        );
        fields.extend(Some(take(width).trim_ascii()).filter(|field| !field.is_empty()));
    }
    Ok(())
}

fn number(text: &str) -> Result<f64> {
    real(text).ok_or_else(|| Error::Input(format!("{} is not a number", quoted(text))))
}

pub fn coefficient(text: &str) -> Result<f64> {
    let value = number(text)?;
    require!(value.is_finite(), "the coefficient {} is infinite", quoted(text));
    Ok(value)
}

/// A limit on these `[lower, upper]` sides. It may be infinite only where that lifts it.
pub fn limit(text: &str, [lower, upper]: [bool; 2]) -> Result<f64> {
    let value = number(text)?;
    require!(
        !(lower && value >= INFINITE || upper && value <= -INFINITE),
        "the limit {} counts as infinite, so nothing can meet it",
        quoted(text)
    );
    Ok(if value.abs() < INFINITE { value } else { f64::INFINITY.copysign(value) })
}
