//! A disruption that was admitted and does not show in Kubernetes or etcd yet. No I/O.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::quorum::{Change, Cluster, Data, MemberId, Role};

/// A later admission step may refuse the request, and then nothing but time ends its reservation.
pub(super) const LIFETIME: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Reservation {
    pub member: MemberId,
    pub kind: Disruption,
    #[serde(rename = "witness")]
    pub precondition: Precondition,
    pub expires: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Disruption {
    Stop,
    Erase,
    Remove,
    Promote,
}

/// What stays as it is until the disruption has happened. Once that is gone, observation takes over.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Precondition {
    /// The UID of a Pod, PVC, Machine or Node, the ID of a container, or a seat's tenure.
    Object(String),
    /// The member's present entry in the list.
    MemberList,
}

impl Disruption {
    /// What a change reserves on each of its members.
    pub(crate) fn of(change: &Change) -> &'static [Self] {
        match change {
            Change::Stop(_) | Change::Drop { erases: false, .. } => &[Self::Stop],
            Change::Erase(_) => &[Self::Erase],
            Change::Destroy(_) | Change::Drop { erases: true, .. } => &[Self::Stop, Self::Erase],
            Change::Remove(_) | Change::Retire(_) => &[Self::Remove, Self::Erase],
            Change::Promote(_) => &[Self::Promote],
        }
    }
}

impl Reservation {
    /// The reservation as it stands now, or `None` if it has ended. See [`Ledger::settle`](super::Ledger::settle).
    pub(super) fn still_held(
        self,
        cluster: &Cluster,
        now: Timestamp,
        member_on: impl Fn(&str) -> Option<MemberId>,
    ) -> Option<Self> {
        let member = match &self.precondition {
            // The object decides, because a caller that was blind had to make its member's ID up.
            Precondition::Object(uid) => member_on(uid)?,
            Precondition::MemberList => {
                let listed = cluster.member(self.member)?;
                (self.kind != Disruption::Promote || !listed.votes()).then_some(listed.id)?
            }
        };
        // Tenants can write the Lease. Twice the lifetime allows for clocks that differ, and no more.
        let remaining = self.expires.duration_since(now);
        (remaining.is_positive() && remaining <= LIFETIME * 2).then_some(Self { member, ..self })
    }

    pub(super) fn mark(&self, cluster: &mut Cluster) {
        let Some(member) = cluster.members.iter_mut().find(|member| member.id == self.member) else { return };
        match (self.kind, &mut member.role) {
            (Disruption::Stop | Disruption::Remove, _) => member.leaving = true,
            (Disruption::Erase, _) if member.data == Data::Intact => member.data = Data::Reserved,
            (Disruption::Promote, Role::Learner { promoting, .. }) => *promoting = true,
            (Disruption::Erase | Disruption::Promote, _) => {}
        }
    }
}
