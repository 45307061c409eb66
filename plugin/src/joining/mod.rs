//! Joining a StatefulSet's Pod to a running cluster, with no other member restarted.
//!
//! Most templates fix the first member list and say `new`, so a later Pod cannot join, and editing the template
//! restarts every member. So we borrow it: under the strategy `OnDelete` it lists the live members and says
//! `existing`, just until the new Pod is made. etcd ignores both settings once it has data.

mod preflight;
mod template;
mod workload;

use etcd_guard_shared::observe::{Observation, Sighting};
use etcd_guard_shared::quorum::SeatState;
use etcd_guard_shared::spec::{self, CannotJoin, FieldEdit, Url};
use k8s_openapi::api::apps::v1::StatefulSet;
use serde_json::json;

pub(crate) use self::preflight::{check, is_catching_up};
pub(crate) use self::workload::Workload;

const STRATEGY: &str = "/spec/updateStrategy";

/// Sets `invited` on each learner's seat, which takes reading the template as etcd would.
pub(crate) async fn mark_invited(seen: &mut Observation) {
    let learners: Vec<_> =
        seen.cluster.members.iter().filter(|member| !member.votes()).map(|member| member.id).collect();
    for learner in learners {
        let Some(seat) = seen.cluster.seat_of(learner).filter(|seat| seat.state == SeatState::Open) else {
            continue;
        };
        // Until the controller has seen the edit, it would still make the Pod from the old template.
        let invited = set_of(seen).is_some_and(is_observed)
            && invitation(seen, &seat.name).await.is_ok_and(|edits| edits.is_empty());
        seen.cluster
            .seats
            .iter_mut()
            .filter(|seat| seat.member == Some(learner))
            .for_each(|seat| seat.invited = invited);
    }
}

/// What the template says or, where it leaves that to the first member list, a sibling's with the name changed.
pub(crate) async fn peer_urls(seen: &Observation, seat: &str) -> Option<Vec<String>> {
    let stated = seen.site.statefulset()?.template(seat).await?.settings.peer_urls;
    if !stated.is_empty() {
        return Some(stated.iter().map(Url::to_string).collect());
    }
    let renamed = |sibling: &Sighting| {
        let own = format!("://{}.", sibling.host.as_ref()?);
        let urls = &sibling.listed.peer_urls;
        urls.iter()
            .map(|url| url.contains(&own).then(|| url.replacen(&own, &format!("://{seat}."), 1)))
            .collect::<Option<Vec<_>>>()
    };
    seen.members.iter().filter_map(renamed).find(|urls| !urls.is_empty())
}

/// The edits that the StatefulSet still needs for a new Pod on `seat` to join.
async fn invitation(seen: &Observation, seat: &str) -> Result<Vec<FieldEdit>, CannotJoin> {
    let (layout, set) = seen.site.statefulset().zip(set_of(seen)).ok_or(CannotJoin::NoEtcd)?;
    let settings = layout.template(seat).await.ok_or(CannotJoin::NoEtcd)?.settings;

    // etcd compares the peer URLs, and looks only for its own name.
    let entries = seen.members.iter().flat_map(|member| {
        let name = match member.host.as_deref() {
            Some(host) if host == seat => settings.name.as_deref().unwrap_or(seat).to_owned(),
            Some(host) => seen
                .site
                .host(host)
                .and_then(|host| host.pod.as_ref()?.settings.name.clone())
                .unwrap_or_else(|| host.to_owned()),
            None => member.listed.id.to_string(),
        };
        member.listed.peer_urls.iter().map(move |url| format!("{name}={url}"))
    });
    let mut edits = spec::join_edits(set, &settings, &entries.collect::<Vec<_>>().join(","))?;
    let strategy = json!(set).pointer(STRATEGY).cloned();
    edits.push(FieldEdit { path: STRATEGY.to_owned(), before: strategy, after: json!({"type": "OnDelete"}) });
    edits.retain(|edit| edit.before.as_ref() != Some(&edit.after));
    Ok(edits)
}

fn set_of(seen: &Observation) -> Option<&StatefulSet> {
    seen.site.statefulset()?.set.as_ref()
}

fn is_observed(set: &StatefulSet) -> bool {
    set.status.as_ref().and_then(|status| status.observed_generation) >= set.metadata.generation
}
