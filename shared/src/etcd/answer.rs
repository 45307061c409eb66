//! What a member says about itself and its cluster. All text here is safe to print.

use crate::printable;
use crate::quorum::MemberId;
use crate::spec::Url;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    pub id: MemberId,
    pub cluster_id: MemberId,
    pub leader: Option<MemberId>,
    pub learner: bool,
    pub version: String,
    pub db_size: u64,
    /// What would be left of `db_size` after a defragmentation.
    #[doc(hidden)]
    pub db_size_in_use: u64,
    /// Reported from etcd 3.6 on.
    pub db_quota: Option<u64>,
    pub term: u64,
    pub committed: u64,
    pub applied: u64,
    /// Of its own copy of the keys, which may lag.
    pub revision: u64,
    /// Alarms, among others. Unlike listing alarms, this needs no quorum.
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedMember {
    pub id: MemberId,
    /// Empty until the member first starts, as are its client URLs.
    pub name: String,
    pub peer_urls: Vec<String>,
    pub client_urls: Vec<String>,
    pub learner: bool,
}

impl ListedMember {
    /// Those of its peer URLs that are TCP addresses.
    #[doc(hidden)]
    pub fn peers(&self) -> impl Iterator<Item = Url> {
        self.peer_urls.iter().filter_map(|url| url.parse().ok())
    }

    /// Those of its client URLs that are TCP addresses.
    #[doc(hidden)]
    pub fn clients(&self) -> impl Iterator<Item = Url> {
        self.client_urls.iter().filter_map(|url| url.parse().ok())
    }
}

/// A member's checksum of its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hash {
    pub value: u32,
    /// It covers the revisions after `compacted`, up to `revision`. Only hashes of the same ones can be compared.
    pub compacted: i64,
    pub revision: u64,
}

/// More URLs or errors than any member has a use for.
const MOST_ITEMS: usize = 16;

pub(super) fn printable_items(items: &[String]) -> Vec<String> {
    items.iter().take(MOST_ITEMS).map(|item| printable(item)).collect()
}

/// etcd reports "no leader" as leader 0.
pub(super) fn leader(id: u64) -> Option<MemberId> {
    (id != 0).then_some(MemberId(id))
}
