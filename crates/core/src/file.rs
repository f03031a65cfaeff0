//! Writing files.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::{Error, Result};

/// Writes `content` beside `path` and then renames it, so that the file appears whole or not at all.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        // A link is followed, not replaced.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let folder = path.parent().unwrap_or(Path::new(""));
        // Created as any other file is, so that it ends with the usual permissions.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    write().map_err(|source| Error::Io { path: path.into(), source })
}
