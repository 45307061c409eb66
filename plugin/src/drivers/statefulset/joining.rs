//! What a new member is to be called, and what its template must say.

use etcd_guard_shared::assess::MemberDetail;
use etcd_guard_shared::hosts::EtcdPod;
use etcd_guard_shared::spec::{CannotJoin, FieldEdit, Url};

use super::workload::Workload;

impl Workload<'_> {
    /// The Pod that the present template gives for a seat.
    pub(super) async fn template(&self, seat: &str) -> Option<EtcdPod> {
        self.at.connections.template(self.set, seat).await
    }

    /// What the template says or, where it leaves that to the first member list, a sibling's with the name changed.
    pub(super) async fn peer_urls(&self, seat: &str) -> Option<Vec<String>> {
        let stated = self.template(seat).await?.settings.peer_urls;
        if !stated.is_empty() {
            return Some(stated.iter().map(Url::to_string).collect());
        }
        let renamed = |sibling: &MemberDetail| {
            let own = format!("://{}.", sibling.host.as_ref()?);
            let urls = &sibling.listed.peer_urls;
            urls.iter()
                .map(|url| url.contains(&own).then(|| url.replacen(&own, &format!("://{seat}."), 1)))
                .collect::<Option<Vec<_>>>()
        };
        self.at.seen.members.iter().filter_map(renamed).find(|urls| !urls.is_empty())
    }

    /// The edits that the StatefulSet still needs for a new Pod on `seat` to join.
    pub(super) async fn edits_to_join(&self, seat: &str) -> Result<Vec<FieldEdit>, CannotJoin> {
        self.at.seen.edits_to_join(seat, &self.template(seat).await.ok_or(CannotJoin::NoEtcd)?.settings)
    }
}
