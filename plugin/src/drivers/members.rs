//! Which member to send a change of the member list to. That is the same on every kind of host.

use etcd_guard_shared::etcd::{AlarmKind, Client, Failure};
use etcd_guard_shared::quorum::{Health, Member, MemberId};

use super::Observed;

impl Observed<'_> {
    pub(crate) fn leader(&self) -> Result<&Client, Failure> {
        let leader = self.seen.cluster.members.iter().find(|member| member.leader);
        self.client(leader).ok_or_else(|| Failure::Etcd("its leader cannot be reached".to_owned()))
    }

    /// A member that is asked to remove itself stops before it can answer.
    pub(super) fn survivor(&self, leaving: MemberId) -> Result<&Client, Failure> {
        let survivors =
            self.seen.cluster.voters().filter(|voter| voter.id != leaving && voter.health == Health::Healthy);
        self.client(survivors.max_by_key(|voter| voter.leader))
            .ok_or_else(|| Failure::Etcd("no other member can be reached".to_owned()))
    }

    /// An alarm outlives its member, and would stop writes for good once that member's data is gone.
    pub(crate) async fn disarm_former_members(&self) -> Result<(), Failure> {
        let is_former = |id: MemberId| id.0 != 0 && self.seen.cluster.member(id).is_none();
        for alarm in
            self.seen.alarms().iter().filter(|it| it.kind == AlarmKind::Corrupt && is_former(it.member))
        {
            self.leader()?.disarm_corrupt(alarm.member).await?;
        }
        Ok(())
    }

    fn client(&self, member: Option<&Member>) -> Option<&Client> {
        self.connections.client(self.seen.detail(member?.id)?)
    }
}
