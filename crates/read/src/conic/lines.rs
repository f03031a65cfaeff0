//! The lines of a file that are not blank, and the numbers on them.

use std::ops::RangeInclusive;

use karush_core::{Error, Result, require};

use crate::text::{check_interrupt, expect, quoted, real, refuse};

/// Adds the fields of a line.
type Split = for<'a> fn(&'a str, &mut Vec<&'a str>) -> Result<()>;

pub struct Lines<'a> {
    /// The number of the current line, which an error will name.
    pub line: usize,
    pub fields: Vec<&'a str>,
    rest: std::iter::Zip<std::ops::RangeFrom<usize>, std::str::Lines<'a>>,
    split: Split,
}

/// A line that holds up to four indices and a value.
pub struct Coordinate {
    pub indices: [i64; 4],
    pub value: f64,
    pub line: usize,
}

impl<'a> Lines<'a> {
    pub fn run<T>(text: &'a str, split: Split, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut lines = Self { line: 0, fields: Vec::new(), rest: (1..).zip(text.lines()), split };
        read(&mut lines).map_err(|error| match error {
            Error::Input(_) if lines.line == 0 => Error::Input("it is empty".into()),
            Error::Input(cause) => Error::Input(format!("line {}: {cause}", lines.line)),
            other => other,
        })
    }

    /// Moves to the next line, and returns whether there is one.
    pub fn advance(&mut self) -> Result<bool> {
        self.fields.clear();
        for (line, text) in &mut self.rest {
            check_interrupt(line)?;
            let outcome = (self.split)(text, &mut self.fields);
            if outcome.is_err() || !self.fields.is_empty() {
                self.line = line;
                return outcome.map(|()| true);
            }
        }
        Ok(false)
    }

    /// Moves to the next line, which `form` describes.
    pub fn require(&mut self, form: &str) -> Result<()> {
        require!(self.advance()?, "the file ends here, without {form}");
        Ok(())
    }

    /// The fields of the next line.
    pub fn take<const N: usize>(&mut self, form: &str) -> Result<[&'a str; N]> {
        self.require(form)?;
        expect(&self.fields, &[N], form)?;
        Ok(std::array::from_fn(|k| self.fields[k]))
    }

    /// The next line's only field.
    pub fn take_count(&mut self, form: &str, limits: RangeInclusive<usize>) -> Result<usize> {
        count(self.take::<1>(form)?[0], limits)
    }

    /// The current line, which must have this many indices.
    pub fn coordinate(&self, count: usize, form: &str) -> Result<Coordinate> {
        expect(&self.fields, &[count + 1], form)?;
        let mut indices = [0; 4];
        for (index, text) in indices.iter_mut().zip(&self.fields[..count]) {
            *index = integer(text, -i64::MAX..=i64::MAX)?;
        }
        Ok(Coordinate { indices, value: number(self.fields[count])?, line: self.line })
    }
}

pub fn integer(text: &str, limits: RangeInclusive<i64>) -> Result<i64> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    match text.parse() {
        Ok(value) if limits.contains(&value) => Ok(value),
        _ if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            refuse(format!("{} is not a whole number", quoted(text)))
        }
        _ => refuse(format!("{} is outside the limits {} to {}", quoted(text), limits.start(), limits.end())),
    }
}

pub fn count(text: &str, limits: RangeInclusive<usize>) -> Result<usize> {
    integer(text, *limits.start() as i64..=*limits.end() as i64).map(|count| count as usize)
}

pub fn number(text: &str) -> Result<f64> {
    let value = real(text).filter(|value| value.is_finite());
    value.ok_or_else(|| Error::Input(format!("{} is not a finite number", quoted(text))))
}

/// The place of `index` among `count` things that are numbered from `first`.
pub fn place(index: i64, noun: &str, first: i64, count: usize) -> Result<usize> {
    require!(
        (first..first + count as i64).contains(&index),
        "there is no {noun} {index}: there are {count}, numbered from {first}"
    );
    Ok((index - first) as usize)
}
