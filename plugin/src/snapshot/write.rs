//! Receiving a snapshot. A file gets its name only once it is whole, checked and on the disk.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use etcd_guard_shared::etcd::SnapshotStream;
use jiff::Timestamp;
use tempfile::NamedTempFile;
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

use super::Snapshot;
use super::checksum::Checker;
use crate::terminal::error::{Error, Result};
use crate::terminal::progress::Progress;
use crate::terminal::words::bytes;

/// Only its owner can read it: a snapshot holds every key, and the users' password hashes.
pub(crate) struct Draft {
    path: PathBuf,
    file: NamedTempFile,
    overwrite: bool,
}

/// A file name such as `etcd-db-store-20300101T000000Z.db`.
pub(crate) fn timestamped(title: &str, now: Timestamp) -> PathBuf {
    let title = title.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("etcd-{title}-{}.db", now.strftime("%Y%m%dT%H%M%SZ")).into()
}

impl Draft {
    pub(crate) fn create(path: &Path, overwrite: bool) -> Result<Self> {
        let directory = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().prefix(".etcd-").suffix(".part").tempfile_in(directory);
        Ok(Self { path: path.to_owned(), file: file.map_err(|error| unwritable(path, &error))?, overwrite })
    }

    /// Fails if the disk has no room for that many bytes. Only writing them shows a quota too.
    pub(crate) fn try_room(mut self, size: u64) -> Result<()> {
        let mut writer = io::BufWriter::with_capacity(1 << 20, &mut self.file);
        io::copy(&mut io::repeat(0).take(size), &mut writer)
            .and_then(|_| writer.flush())
            .map_err(|error| unwritable(&self.path, &error))
    }

    pub(crate) async fn fill(self, stream: SnapshotStream, progress: &Progress) -> Result<Snapshot> {
        let Self { path, file, overwrite } = self;
        let failed = |error| unwritable(&path, &error);
        let (size, mut writer) =
            (stream.size, tokio::fs::File::from_std(file.as_file().try_clone().map_err(failed)?));
        let checksum = copy(stream, &mut writer, &path, progress).await?;
        writer.sync_all().await.map_err(failed)?;
        let snapshot = Snapshot::written(&path, file.as_file(), size, checksum)?;
        let named = if overwrite { file.persist(&path) } else { file.persist_noclobber(&path) };
        named.map_err(|error| failed(error.error))?;
        // So that its name lasts too. Not every system can sync a directory.
        let _ = std::path::absolute(&path)
            .and_then(|path| std::fs::File::open(path.parent().unwrap_or(&path))?.sync_all());
        Ok(snapshot)
    }
}

/// Gives the checksum, once that has proved right. `name` is for messages.
pub(crate) async fn copy(
    mut stream: SnapshotStream,
    writer: impl AsyncWrite + Unpin,
    name: &Path,
    progress: &Progress,
) -> Result<Vec<u8>> {
    let broken = |why: String| {
        Error::Failed(format!("the snapshot did not arrive whole: {why}.\nRun the same command again."))
    };
    let (mut writer, mut checker, mut received) =
        (BufWriter::with_capacity(1 << 20, writer), Checker::new(), 0);
    while let Some(chunk) = stream.chunk().await.map_err(|failure| broken(failure.to_string()))? {
        checker.add(&chunk);
        writer.write_all(&chunk).await.map_err(|error| unwritable(name, &error))?;
        received += chunk.len() as u64;
        progress.detail(&format!("{} of {}", bytes(received), bytes(stream.size)));
    }
    writer.flush().await.map_err(|error| unwritable(name, &error))?;
    checker.verified().ok_or_else(|| broken("its checksum does not match".to_owned()))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    let why = match error.kind() {
        io::ErrorKind::NotFound => "its directory does not exist.\nCreate that".to_owned(),
        full @ (io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => format!("{full}.\nMake room"),
        other => format!("{other}.\nFix that"),
    };
    Error::Failed(format!("cannot write {}: {why}, or name another place.", path.display()))
}
