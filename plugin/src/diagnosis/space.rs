//! How full each database is, and which members a defragmentation would help.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::etcd::Status;
use etcd_guard_shared::quorum::{Caution, Change, Member, Refusal};

/// What etcd allows when `--quota-backend-bytes` is not set.
const DEFAULT_QUOTA: u64 = 2 << 30;
const NEAR_QUOTA_PERCENT: u64 = 80;

/// A pause is worth it for a tenth of the database, and no less than this.
const LEAST_GAIN: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Space {
    pub size: u64,
    pub in_use: u64,
    pub quota: Option<u64>,
}

impl Space {
    pub(crate) fn of(seen: &Observation, member: &Member) -> Option<Self> {
        let Status { db_size, db_size_in_use, .. } = seen.detail(member.id)?.status.as_ref()?;
        Some(Self { size: *db_size, in_use: *db_size_in_use, quota: quota(seen, member) })
    }

    pub(crate) fn percent(self) -> Option<u64> {
        self.size.saturating_mul(100).checked_div(self.quota?)
    }

    pub(crate) fn is_full(self) -> bool {
        self.percent() >= Some(100)
    }

    /// Also if its quota is not known.
    pub(crate) fn may_lack_room(self) -> bool {
        self.quota.is_none() || self.is_near_quota()
    }

    pub(super) fn is_near_quota(self) -> bool {
        self.percent() >= Some(NEAR_QUOTA_PERCENT)
    }

    pub(crate) fn is_worth_defragmenting(self) -> bool {
        self.size.saturating_sub(self.in_use) >= LEAST_GAIN.max(self.size / 10)
    }

    pub(super) fn defragmented(self) -> Self {
        Self { size: self.in_use, ..self }
    }
}

pub(super) fn quota(seen: &Observation, member: &Member) -> Option<u64> {
    let status = seen.detail(member.id)?.status.as_ref();
    // A database that has grown well past the default shows that a setting which we cannot see has raised it.
    let default =
        status.is_none_or(|status| status.db_size < DEFAULT_QUOTA / 10 * 11).then_some(DEFAULT_QUOTA);
    let configured = || seen.host_of(member.id)?.pod.as_ref()?.settings.quota_bytes.or(default);
    status.and_then(|status| status.db_quota).or_else(configured)
}

/// The voters that answer and that `wanted` picks, with the leader last. A learner takes no such call.
pub(crate) fn defrag_order(seen: &Observation, wanted: impl Fn(&Member, Space) -> bool) -> Vec<&Member> {
    let mut members: Vec<_> = seen
        .cluster
        .voters()
        .filter(|voter| Space::of(seen, voter).is_some_and(|space| wanted(voter, space)))
        .collect();
    members.sort_by_key(|member| member.leader);
    members
}

/// A member serves no client while it is defragmented, so each is judged as a Stop.
pub(crate) fn judge_defrag(seen: &Observation, members: &[&Member]) -> Result<Option<Caution>, Refusal> {
    if seen.history.contest.is_some() {
        return Err(Refusal::Contested);
    }
    if !seen.cluster.has_quorum() {
        return Err(Refusal::NoQuorum);
    }
    members.iter().try_fold(None, |_, member| seen.history.judge(&seen.cluster, &Change::Stop(member.id)))
}
