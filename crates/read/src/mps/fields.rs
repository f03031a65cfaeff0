//! The fields of a line, and the numbers in them.

use karush_core::{Result, require};

use super::refuse;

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

/// Refuses any other count of fields than these.
pub fn expect(fields: &[&str], counts: &[usize], form: &str) -> Result<()> {
    require!(counts.contains(&fields.len()), "expected {form}, not {}", quoted(&fields.join(" ")));
    Ok(())
}

/// Text from the file, made short and safe for a message.
pub fn quoted(text: &str) -> String {
    format!("'{}'", String::from_iter(text.chars().take(60)).escape_debug())
}

/// Fortran writes 1000 as `1D3`.
fn number(text: &str) -> Result<f64> {
    match text.parse::<f64>().or_else(|_| text.replace(['d', 'D'], "e").parse()) {
        Ok(value) if !value.is_nan() => Ok(value),
        _ => refuse(format!("{} is not a number", quoted(text))),
    }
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
