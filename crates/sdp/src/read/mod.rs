//! Reading graphs and formulas from text files, gzipped or not.

mod dimacs;
mod gset;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::str::FromStr;

use flate2::bufread::MultiGzDecoder;
use karush_core::{Error, Result, interrupt, require};

/// The most bytes between two line feeds, and in a whole file once it is unpacked.
const MAX_LINE: u64 = 1 << 26;
const MAX_TEXT: u64 = 1 << 33;
/// Real files unpack to less than this many times their size, which spares reading those that do not.
const MAX_EXPANSION: u64 = 200;

/// A format that is read line by line.
trait Parser {
    type Output;

    /// Takes a line that is not blank, without the space around it.
    fn line(&mut self, text: &str) -> Result<()>;
    fn finish(self) -> Result<Self::Output>;
}

/// Runs `parser` over a file. An error names the file and the line.
fn parse<P: Parser>(path: &Path, mut parser: P) -> Result<P::Output> {
    let mut number = 0;
    let mut feed = |chunk: &[u8]| {
        // Only comments may hold more than ASCII, so their encoding does not matter.
        let text = String::from_utf8_lossy(chunk);
        let text = text.strip_suffix('\n').unwrap_or(&text);
        for line in text.strip_suffix('\r').unwrap_or(text).split('\r') {
            number += 1;
            require!(!line.contains('\0'), "this is not UTF-8 or ASCII text, plain or gzipped");
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                parser.line(line)?;
            }
        }
        Ok(())
    };
    for_each_chunk(path, &mut feed).and_then(|()| parser.finish()).map_err(|error| match error {
        Error::Input(cause) => Error::Input(format!("{}, line {}: {cause}", path.display(), number.max(1))),
        other => other,
    })
}

/// Visits the bytes up to and including each line feed.
fn for_each_chunk(path: &Path, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let failed = |source: io::Error| match source.raw_os_error() {
        Some(_) => Error::Io { path: path.into(), source },
        None => Error::Input(format!("the gzip data is truncated or damaged: {source}")),
    };
    let mut file = BufReader::new(File::open(path).map_err(failed)?);
    let (packed, size) = (
        file.fill_buf().map_err(failed)?.starts_with(&[0x1f, 0x8b]),
        file.get_ref().metadata().map_err(failed)?.len(),
    );
    let limit = if packed && size > 0 {
        size.saturating_mul(MAX_EXPANSION).clamp(MAX_LINE, MAX_TEXT)
    } else {
        MAX_TEXT
    };
    let mut text: Box<dyn BufRead> =
        if packed { Box::new(BufReader::new(MultiGzDecoder::new(file))) } else { Box::new(file) };
    let (mut chunk, mut total) = (Vec::new(), 0);
    loop {
        chunk.clear();
        let len = text.by_ref().take(MAX_LINE).read_until(b'\n', &mut chunk).map_err(failed)? as u64;
        if len == 0 {
            return Ok(());
        }
        require!(len < MAX_LINE, "a line is past the limit of {MAX_LINE} bytes");
        require!(total + len <= limit, "the text is past the limit of {limit} bytes for this file");
        if (total + len) >> 20 != total >> 20 {
            interrupt::check()?;
        }
        total += len;
        visit(&chunk)?;
    }
}

/// A field as a number, or an error that says `what` it should have been.
fn field<T: FromStr>(text: &str, what: &str) -> Result<T> {
    text.parse().map_err(|_| Error::Input(format!("expected {what}, not {}", quoted(text))))
}

/// The start of some text from a file, safe to print.
fn quoted(text: &str) -> String {
    format!("{:?}", String::from_iter(text.chars().take(60)))
}
