//! A snapshot ends in the SHA-256 of all before it. `etcdutl snapshot status` does not look at that.

use aws_lc_rs::digest::{Context, SHA256};

pub(super) const LENGTH: usize = 32;

/// Hashes all that it is given but the last bytes, which may be the checksum.
pub(super) struct Checker {
    hash: Context,
    tail: Vec<u8>,
}

impl Checker {
    pub(super) fn new() -> Self {
        Self { hash: Context::new(&SHA256), tail: Vec::new() }
    }

    pub(super) fn add(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
        let hashed = self.tail.len().saturating_sub(LENGTH);
        self.hash.update(self.tail.drain(..hashed).as_slice());
    }

    /// The checksum, if the bytes ended in theirs.
    pub(super) fn verified(self) -> Option<Vec<u8>> {
        (self.hash.finish().as_ref() == self.tail).then_some(self.tail)
    }

    /// The checksum of them all, for a file that has none.
    pub(super) fn computed(mut self) -> Vec<u8> {
        self.hash.update(&self.tail);
        self.hash.finish().as_ref().to_vec()
    }
}

impl std::io::Write for Checker {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
