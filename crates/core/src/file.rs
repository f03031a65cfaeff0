//! Writing files.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::{Error, Result};

/// Writes `content` beside `path` and then renames it, so that the file appears whole or not at all.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        // A link is followed, not replaced.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let old = path.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("it exists, and is not a regular file"));
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        // A new file gets the usual permissions, and one that is replaced keeps its own.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        old.map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    write().map_err(|source| Error::Io { path: path.into(), source })
}
