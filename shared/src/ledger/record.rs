//! The ledger's contents and their stored form. No I/O.

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reservation::LIFETIME;
use super::{Disruption, Journal, Mark, Precondition, Reservation, Uninstall};
use crate::MOST_MEMBERS;
use crate::etcd::ListedMember;
use crate::quorum::{Change, Cluster, MemberId};

/// Raise this only for a change that an older reader would misread, and keep reading every earlier version.
const FORMAT: u32 = 1;

/// An election takes seconds, so members that have no leader for this long are not holding one.
const LEADERLESS_AFTER: SignedDuration = SignedDuration::from_secs(30);

/// Two observations further apart than this may be two separate elections.
const LEADERLESS_FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_mins(20);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// Counts reservations ever made. It is what the swap compares, so that a heartbeat upsets no one.
    pub(crate) sequence: u64,
    pub(crate) reservations: Vec<Reservation>,
    /// In hexadecimal, like a member's ID.
    pub(crate) cluster_id: Option<MemberId>,
    pub(crate) members: Vec<SeenMember>,
    /// When the member list last changed.
    pub(crate) listed_at: Option<Timestamp>,
    pub(crate) leaderless_since: Option<Timestamp>,
    pub journal: Option<Journal>,
    /// A journal that this build cannot read. It is written back as it was.
    #[serde(skip)]
    pub(crate) foreign_journal: Option<Value>,
    #[serde(skip)]
    pub(crate) mark: Mark,
    /// Only read. `Store::note_uninstall` writes it.
    #[serde(skip)]
    #[doc(hidden)]
    pub uninstall: Option<Uninstall>,
}

/// A member as etcd last listed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SeenMember {
    pub id: MemberId,
    pub name: String,
    pub peer_urls: Vec<String>,
    pub learner: bool,
    /// The UID of the volume on which it last answered under its own ID.
    pub volume: Option<String>,
}

impl SeenMember {
    pub(crate) fn of(listed: &ListedMember, volume: Option<String>) -> Self {
        let (name, peer_urls) = (listed.name.clone(), listed.peer_urls.clone());
        Self { id: listed.id, name, peer_urls, learner: listed.learner, volume }
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    Malformed,
    Newer(u32),
}

/// Reads one of the Lease's annotations, each of which has a version of its own.
pub(super) fn decode<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    let header: Stored<()> = serde_json::from_str(text).map_err(|_| Unreadable::Malformed)?;
    if header.version > FORMAT {
        return Err(Unreadable::Newer(header.version));
    }
    serde_json::from_str(text).map(|Stored { contents, .. }| contents).map_err(|_| Unreadable::Malformed)
}

pub(super) fn encode(contents: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(&Stored { version: FORMAT, contents })
}

/// A ledger whose journal is left unread.
#[derive(Deserialize)]
struct Parts {
    journal: Option<Value>,
    #[serde(flatten)]
    rest: Ledger,
}

impl Ledger {
    pub(super) fn decode(text: &str) -> Result<Self, Unreadable> {
        let Parts { journal, rest: mut ledger } = decode(text)?;
        ledger.journal = journal.as_ref().and_then(|journal| Journal::deserialize(journal).ok());
        ledger.foreign_journal = journal.filter(|_| ledger.journal.is_none());
        let plausible = ledger.members.len() <= MOST_MEMBERS && ledger.reservations.len() <= MOST_MEMBERS * 8;
        if plausible { Ok(ledger) } else { Err(Unreadable::Malformed) }
    }

    pub(super) fn encode(&self) -> serde_json::Result<String> {
        let mut fields = serde_json::to_value(self)?;
        if let (Some(foreign), Some(journal @ Value::Null)) =
            (&self.foreign_journal, fields.get_mut("journal"))
        {
            journal.clone_from(foreign);
        }
        encode(&fields)
    }

    /// Whether a command is unfinished that only a newer plugin knows.
    #[doc(hidden)]
    pub fn has_foreign_journal(&self) -> bool {
        self.foreign_journal.is_some()
    }

    /// Drops the reservations that have ended, and marks the rest on `cluster`.
    ///
    /// `member_on` finds the member that uses an object or container, if that still exists and is not terminating.
    pub(crate) fn settle(
        &mut self,
        cluster: &mut Cluster,
        now: Timestamp,
        member_on: impl Fn(&str) -> Option<MemberId>,
    ) {
        let held = std::mem::take(&mut self.reservations).into_iter();
        self.reservations = held.filter_map(|held| held.still_held(cluster, now, &member_on)).collect();
        self.reservations.iter().for_each(|reservation| reservation.mark(cluster));
    }

    /// Reserves a change that `judge` has admitted. A repeat renews its own reservation.
    pub fn reserve(
        &mut self,
        change: &Change,
        now: Timestamp,
        precondition: impl Fn(MemberId) -> Precondition,
    ) {
        let expires = now.saturating_add(LIFETIME).unwrap_or(now);
        for &member in change.members() {
            for &kind in Disruption::of(change) {
                let precondition = precondition(member);
                self.reservations.retain(|held| {
                    (held.member, held.kind, &held.precondition) != (member, kind, &precondition)
                });
                self.reservations.push(Reservation { member, kind, precondition, expires });
            }
        }
        self.sequence = self.sequence.wrapping_add(1);
    }

    /// Gives back what was reserved with no object to wait for: a change that etcd has refused, or a pause that has ended.
    pub fn release(&mut self, change: &Change) {
        let (members, kinds) = (change.members(), Disruption::of(change));
        self.reservations.retain(|held| {
            !(held.precondition == Precondition::MemberList
                && members.contains(&held.member)
                && kinds.contains(&held.kind))
        });
    }

    #[doc(hidden)]
    pub fn remembers_members(&self) -> bool {
        !self.members.is_empty()
    }

    /// Whether it remembers other members than `cluster` has, which would mislead a blind review.
    pub fn is_outdated(&self, cluster: &Cluster) -> bool {
        let knows_them = self.members.iter().all(|seen| cluster.member(seen.id).is_some());
        !(self.members.is_empty() || (knows_them && self.members.len() == cluster.members.len()))
    }

    pub fn has_reserved_since(&self, earlier: &Self) -> bool {
        self.sequence != earlier.sequence
    }

    /// Takes over what an observation, or a decision on it, wrote into its own copy of `basis`.
    ///
    /// This is the comparison in compare-and-swap: it fails if anyone has reserved since `basis` was read.
    #[must_use]
    pub fn adopt(&mut self, basis: &Self, decided: &Self) -> bool {
        let unchanged = !self.has_reserved_since(basis);
        if unchanged {
            let (journal, foreign_journal) = (self.journal.take(), self.foreign_journal.take());
            *self = Self { journal, foreign_journal, ..decided.clone() };
        }
        unchanged
    }

    /// The volume on which a member last answered.
    pub(crate) fn volume_of(&self, member: MemberId) -> Option<&String> {
        self.members.iter().find(|seen| seen.id == member)?.volume.as_ref()
    }

    /// Keeps a list that was only presumed, unless etcd itself has given one.
    pub(crate) fn remember_presumed<'a>(
        &mut self,
        members: impl Iterator<Item = &'a ListedMember>,
        now: Timestamp,
    ) {
        if self.members.is_empty() {
            (self.members, self.listed_at) =
                (members.map(|listed| SeenMember::of(listed, None)).collect(), Some(now));
        }
    }

    /// Forgets the history that it knew, for that of `cluster`. Counts as a reservation, so that no one undoes it.
    pub(crate) fn start_over(&mut self, cluster: MemberId, discarded: impl Iterator<Item = String>) {
        (self.cluster_id, self.members, self.mark.revision) = (Some(cluster), Vec::new(), None);
        self.mark.containers.clear();
        self.mark.discarded.extend(discarded);
        self.sequence = self.sequence.wrapping_add(1);
    }

    /// Notes whether the members that answer have a leader, and says whether they have been long without one.
    pub(crate) fn note_leader(&mut self, leaderless: bool, now: Timestamp) -> bool {
        let recent = |since: &Timestamp| {
            (SignedDuration::ZERO..LEADERLESS_FORGOTTEN_AFTER).contains(&now.duration_since(*since))
        };
        self.leaderless_since = leaderless.then(|| self.leaderless_since.filter(recent).unwrap_or(now));
        self.leaderless_since.is_some_and(|since| now.duration_since(since) >= LEADERLESS_AFTER)
    }
}
