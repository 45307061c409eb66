//! A snapshot file that has been checked: as etcd gives it, gzipped, or a `db` file copied from a data directory.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use tempfile::TempPath;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Contents;
use super::bolt::Database;
use super::checksum::{self, Checker};
use crate::terminal::error::{Error, Result};
use crate::terminal::words::bytes;

const GZIP: [u8; 2] = [0x1f, 0x8b];
/// A database is a whole number of these.
const BLOCK: u64 = 512;

pub(crate) struct Snapshot {
    pub path: PathBuf,
    /// Of the database, unpacked and without its checksum.
    pub size: u64,
    pub has_checksum: bool,
    pub contents: Contents,
    checksum: Vec<u8>,
    unpacked: Option<TempPath>,
}

impl Snapshot {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let unreadable = |error: io::Error| {
            Error::Failed(format!("cannot read {}: {error}.\nName a snapshot file.", path.display()))
        };
        let (mut file, mut start) = (File::open(path).map_err(unreadable)?, Vec::new());
        (&file).take(2).read_to_end(&mut start).and_then(|_| file.rewind()).map_err(unreadable)?;
        let unpacked = (start == GZIP).then(|| unpack(path, &mut file)).transpose()?;

        let mut checker = Checker::new();
        let length =
            io::copy(&mut BufReader::with_capacity(1 << 20, &file), &mut checker).map_err(unreadable)?;
        let (size, rest) = (length - length % BLOCK, length % BLOCK);
        let contents = contents(path, &file, size)?;
        let checksum = match rest as usize {
            0 => checker.computed(),
            checksum::LENGTH => {
                checker.verified().ok_or_else(|| damaged(path, "its checksum does not match"))?
            }
            _ => return Err(damaged(path, "it does not end where its checksum does")),
        };
        Ok(Self { path: path.to_owned(), size, has_checksum: rest > 0, contents, checksum, unpacked })
    }

    /// For one that was checked as it was written.
    pub(super) fn written(path: &Path, file: &File, size: u64, checksum: Vec<u8>) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            size,
            has_checksum: true,
            contents: contents(path, file, size)?,
            checksum,
            unpacked: None,
        })
    }

    pub(crate) fn checksum(&self) -> String {
        self.checksum.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Always with a checksum, so that etcdutl notices if the file changes, here or on its way.
    pub(crate) async fn reader(&self) -> io::Result<impl AsyncRead + Send + use<>> {
        let file = tokio::fs::File::open(self.unpacked.as_deref().unwrap_or(&self.path)).await?;
        Ok(AsyncReadExt::chain(file.take(self.size), io::Cursor::new(self.checksum.clone())))
    }
}

/// Leaves `file` at the start of what it has unpacked.
fn unpack(path: &Path, file: &mut File) -> Result<TempPath> {
    let unpacked = tempfile::NamedTempFile::new().and_then(|mut plain| {
        io::copy(&mut MultiGzDecoder::new(BufReader::new(&*file)), &mut plain)?;
        plain.rewind().map(|()| plain.into_parts())
    });
    let (plain, name) = unpacked.map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
            damaged(path, &format!("gzip says: {error}"))
        }
        _ => Error::Failed(format!(
            "cannot unpack {}: {error}.\nPoint TMPDIR to a directory with room for it.",
            path.display()
        )),
    })?;
    *file = plain;
    Ok(name)
}

fn contents(path: &Path, file: &File, size: u64) -> Result<Contents> {
    let database =
        Database::open(file).ok_or_else(|| damaged(path, "it does not start as a database does"))?;
    if size < database.size() {
        return Err(damaged(
            path,
            &format!("it is cut off after {} of {}", bytes(size), bytes(database.size())),
        ));
    }
    Contents::of(&database).ok_or_else(|| damaged(path, "etcd's keys cannot be found in it"))
}

fn damaged(path: &Path, why: &str) -> Error {
    Error::Failed(format!(
        "{} is damaged, or no etcd snapshot: {why}.\nCopy it again, or use another.",
        path.display()
    ))
}
