//! What all the formats share: numbers, messages, and staying open to interrupts.

use karush_core::{Error, Result, interrupt, require};

pub fn refuse<T>(cause: String) -> Result<T> {
    Err(Error::Input(cause))
}

/// Text from the file, made short and safe for a message.
pub fn quoted(text: &str) -> String {
    format!("'{}'", String::from_iter(text.chars().take(60)).escape_debug())
}

/// Refuses any other count of fields than these.
pub fn expect(fields: &[&str], counts: &[usize], form: &str) -> Result<()> {
    require!(counts.contains(&fields.len()), "expected {form}, not {}", quoted(&fields.join(" ")));
    Ok(())
}

/// A number or an infinity. Fortran writes 1000 as `1D3`.
pub fn real(text: &str) -> Option<f64> {
    text.parse::<f64>()
        .or_else(|_| text.replace(['d', 'D'], "e").parse())
        .ok()
        .filter(|value| !value.is_nan())
}

/// Looks for an interrupt on one line in many.
pub fn check_interrupt(line: usize) -> Result<()> {
    if line.is_multiple_of(1 << 12) { interrupt::check() } else { Ok(()) }
}
