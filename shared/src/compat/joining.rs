//! Whether a StatefulSet's template would let a new Pod join the live members.

use serde_json::json;

use crate::assess::Observation;
use crate::quorum::{Seat, SeatState};
use crate::spec::{self, CannotJoin, FieldEdit, Settings};

const UPDATE_STRATEGY: &str = "/spec/updateStrategy";

impl Observation {
    /// The edits that the StatefulSet still needs for a new Pod on `seat`, which now would have `settings`.
    fn edits_to_join(&self, seat: &str, settings: &Settings) -> Result<Vec<FieldEdit>, CannotJoin> {
        let set = self.topology.set.as_deref().ok_or(CannotJoin::NoEtcd)?;
        // etcd compares the peer URLs, and looks only for its own name.
        let entries = self.members.iter().flat_map(|member| {
            let configured = |host| self.topology.host(host)?.pod.as_ref()?.settings.name.clone();
            let name = match member.host.as_deref() {
                Some(host) if host == seat => settings.name.as_deref().unwrap_or(seat).to_owned(),
                Some(host) => configured(host).unwrap_or_else(|| host.to_owned()),
                None => member.listed.id.to_string(),
            };
            member.listed.peer_urls.iter().map(move |url| format!("{name}={url}"))
        });
        let mut edits = spec::join_edits(set, settings, &entries.collect::<Vec<_>>().join(","))?;
        let before = json!(set).pointer(UPDATE_STRATEGY).cloned();
        edits.push(FieldEdit {
            path: UPDATE_STRATEGY.to_owned(),
            before,
            after: json!({"type": "OnDelete"}),
        });
        edits.retain(|edit| edit.before.as_ref() != Some(&edit.after));
        Ok(edits)
    }

    pub(super) fn is_invited(&self, seat: &Seat) -> bool {
        let is_learners =
            seat.member.and_then(|id| self.cluster.member(id)).is_some_and(|member| !member.votes());
        let Some(next) =
            self.topology.host(&seat.name).and_then(|host| host.next.as_ref()).filter(|_| is_learners)
        else {
            return false;
        };
        // Until the controller has seen the edit, it would still make the Pod from the old template.
        seat.state == SeatState::Open
            && self.topology.set.as_deref().is_some_and(spec::is_observed)
            && self.edits_to_join(&seat.name, &next.etcd.settings).is_ok_and(|edits| edits.is_empty())
    }
}
