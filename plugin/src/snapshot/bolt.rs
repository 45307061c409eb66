//! As much of bbolt's file format as it takes to read a few keys, a page at a time. `None` means that it is damaged.

use std::cell::Cell;
use std::fs::File;
use std::hash::Hasher;
use std::io::{Read, Seek, SeekFrom};

const MAGIC: u32 = 0xED0C_DAED;
/// The size of a page's header, of each of its elements, and of a bucket's header.
const HEADER: usize = 16;
const BRANCH: u16 = 1;
const LEAF: u16 = 2;
/// Far more than the few buckets that we look at take. It ends a loop of pages too.
const MOST_BYTES: u64 = 256 << 20;

pub(super) type Entry = (Vec<u8>, Vec<u8>);

pub(super) struct Database<'a> {
    file: &'a File,
    meta: Meta,
    bytes_left: Cell<u64>,
}

#[derive(Clone, Copy)]
struct Meta {
    page_size: u64,
    root: u64,
    pages: u64,
    transaction: u64,
}

pub(super) struct Page(Vec<u8>);

impl<'a> Database<'a> {
    /// Of its two meta pages, the later one that is whole counts.
    pub(super) fn open(file: &'a File) -> Option<Self> {
        let first = Meta::at(file, 0);
        let second = Meta::at(file, first.map_or(4096, |meta| meta.page_size));
        let meta = first.into_iter().chain(second).max_by_key(|meta| meta.transaction)?;
        Some(Self { file, meta, bytes_left: Cell::new(MOST_BYTES) })
    }

    /// How long the file must at least be.
    pub(super) fn size(&self) -> u64 {
        self.meta.pages.saturating_mul(self.meta.page_size)
    }

    /// The root page of each bucket, by name.
    pub(super) fn buckets(&self) -> Option<Vec<(Vec<u8>, Page)>> {
        let root_of = |(name, value): Entry| match u64::from_le_bytes(bytes(&value, 0)?) {
            // A small bucket is stored in its own entry.
            0 => Some((name, Page(value.get(HEADER..)?.to_vec()))),
            id => Some((name, self.page(id)?)),
        };
        self.entries(self.page(self.meta.root)?)?.into_iter().map(root_of).collect()
    }

    pub(super) fn entries(&self, root: Page) -> Option<Vec<Entry>> {
        let (mut pending, mut entries) = (vec![root], Vec::new());
        while let Some(page) = pending.pop() {
            for index in 0..page.count()? {
                match page.kind()? {
                    BRANCH => pending.push(self.page(page.child(index)?)?),
                    _ => entries.push(self.entry(&page, index)?),
                }
            }
        }
        Some(entries)
    }

    /// Empty if the bucket is.
    pub(super) fn last_key(&self, mut page: Page) -> Option<Vec<u8>> {
        while let Some(last) = page.count()?.checked_sub(1) {
            if page.kind()? == LEAF {
                return Some(self.entry(&page, last)?.0);
            }
            page = self.page(page.child(last)?)?;
        }
        Some(Vec::new())
    }

    fn page(&self, id: u64) -> Option<Page> {
        let start = id.checked_mul(self.meta.page_size).filter(|_| id < self.meta.pages)?;
        let overflow = u32::from_le_bytes(bytes(&read(self.file, start, HEADER as u64)?, 12)?);
        let length = (u64::from(overflow) + 1).checked_mul(self.meta.page_size)?;
        self.spend(length)?;
        read(self.file, start, length).map(Page)
    }

    fn entry(&self, page: &Page, index: usize) -> Option<Entry> {
        let element = page.0.get(HEADER * (index + 1)..)?;
        let [offset, key, value] =
            [4, 8, 12].map(|at| bytes(element, at).map(|it| u32::from_le_bytes(it) as usize));
        let (key, rest) = element.get(offset?..)?.split_at_checked(key?)?;
        let value = rest.get(..value?)?;
        self.spend((key.len() + value.len()) as u64)?;
        Some((key.to_vec(), value.to_vec()))
    }

    fn spend(&self, bytes: u64) -> Option<()> {
        self.bytes_left.get().checked_sub(bytes).map(|left| self.bytes_left.set(left))
    }
}

impl Meta {
    fn at(file: &File, start: u64) -> Option<Self> {
        let fields = read(file, start + HEADER as u64, 64)?;
        let (short, long) = (
            |at| bytes(&fields, at).map(u32::from_le_bytes),
            |at| bytes(&fields, at).map(u64::from_le_bytes),
        );
        let mut hash = fnv::FnvHasher::default();
        hash.write(fields.get(..56)?);
        let meta =
            Self { page_size: short(8)?.into(), root: long(16)?, pages: long(40)?, transaction: long(48)? };
        (short(0)? == MAGIC && long(56)? == hash.finish() && meta.page_size >= 512).then_some(meta)
    }
}

impl Page {
    fn kind(&self) -> Option<u16> {
        Some(u16::from_le_bytes(bytes(&self.0, 8)?)).filter(|kind| [BRANCH, LEAF].contains(kind))
    }

    fn count(&self) -> Option<usize> {
        Some(u16::from_le_bytes(bytes(&self.0, 10)?).into())
    }

    fn child(&self, index: usize) -> Option<u64> {
        bytes(&self.0, HEADER * (index + 1) + 8).map(u64::from_le_bytes)
    }
}

fn bytes<const N: usize>(all: &[u8], at: usize) -> Option<[u8; N]> {
    all.get(at..)?.first_chunk().copied()
}

fn read(mut file: &File, start: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(length).ok()?];
    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes)).ok()?;
    Some(bytes)
}
