//! The next step after a refusal, and what to know before saying yes to a plan.

use etcd_guard_shared::hosts::{DiskKind, Host, Layout};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::products::Scaling;
use etcd_guard_shared::quorum::{Health, Refusal, Step};
use kube::ResourceExt;

use super::checks::doomed_claims;
use crate::error::Error;
use crate::etcd::Etcd;
use crate::output::quoted;

pub(crate) fn refused(etcd: &Etcd, seen: &Observation, refusal: &Refusal) -> Error {
    let next = match refusal {
        Refusal::NoQuorum => recovery(seen),
        Refusal::LastMember | Refusal::LastCopy | Refusal::NoSuccessor
            if seen.cluster.voter_count() == 1
                && !matches!(seen.site.product.scaling, Scaling::Refused(_)) =>
        {
            format!("To have members to spare, grow it first: {}", etcd.command("scale", "--replicas 3"))
        }
        Refusal::NotTopOrdinal(pod) => {
            format!("To give {pod} a new member instead: {}", etcd.command("replace", pod))
        }
        Refusal::ForeignMember(name) => format!("If it should go: {}", etcd.command("remove", &quoted(name))),
        Refusal::OtherLearner(_) => format!("To promote or remove it: {}", etcd.command("repair", "")),
        _ => format!("{}For details: {}", not_counted(seen), etcd.command("status", "")),
    };
    etcd.refusal(refusal).and(next)
}

fn not_counted(seen: &Observation) -> String {
    let doubtful = seen.cluster.voters().filter(|voter| !voter.is_dependable()).map(|voter| {
        let trouble = seen.sighting(voter.id).and_then(|sighting| sighting.trouble.as_deref());
        format!(
            "Not counted: {}, since {}.\n",
            voter.name,
            trouble.map_or_else(|| "it is leaving".to_owned(), |why| format!("it is not healthy ({why})"))
        )
    });
    doubtful.collect()
}

fn recovery(seen: &Observation) -> String {
    format!(
        "{}If members are restarting, wait for them. Otherwise, bring enough of them back with their data. Do not delete any volume.\n\
         If they are gone for good, restore a snapshot with etcdutl, or start one survivor with --force-new-cluster.",
        not_counted(seen)
    )
}

pub(super) fn on_plan(seen: &Observation, steps: &[Step]) -> Vec<String> {
    let ephemeral = |seat: &str| match &seen.site.host(seat)?.disk.kind {
        DiskKind::Ephemeral(kind) => Some(kind.to_string()),
        _ => None,
    };
    let loses_data = |step: &Step| match step {
        Step::Retire(_) | Step::DeleteMachine(_) => true,
        Step::Resize(size) => {
            matches!(seen.site.layout, Layout::Machines(_)) && *size < seen.cluster.voter_count()
        }
        Step::Close(seat) | Step::Wipe(seat) => ephemeral(seat).is_some(),
        _ => false,
    };
    let mut notes = Vec::new();
    if steps.iter().any(loses_data) || !doomed_claims(seen, steps).is_empty() {
        notes.push(format!(
            "This deletes a copy of the data. To take a snapshot first:\n  {}",
            snapshot(seen)
        ));
    }
    let joins =
        steps.iter().filter_map(|step| if let Step::AddLearner(seat) = step { Some(seat) } else { None });
    notes.extend(joins.filter_map(|seat| {
        Some(format!(
            "{seat} keeps its data on {}, and will need this again whenever its Pod is replaced.",
            ephemeral(seat)?
        ))
    }));
    notes
}

fn snapshot(seen: &Observation) -> String {
    let healthy = seen
        .cluster
        .voters()
        .filter(|voter| voter.health == Health::Healthy)
        .find_map(|voter| seen.host_of(voter.id));
    let Some(Host { pod: Some(etcd), .. }) = healthy.filter(|_| seen.site.statefulset().is_some()) else {
        return "etcdctl snapshot save snapshot.db, on a healthy member's machine".to_owned();
    };
    let directory = etcd.settings.data_dir.as_deref().unwrap_or("/tmp").trim_end_matches('/');
    let (namespace, pod) = (etcd.pod.namespace().unwrap_or_default(), etcd.pod.name_any());
    let exec = ["kubectl", "exec", "-n", &namespace, &pod, "-c", &etcd.container.name, "--", "etcdctl"]
        .map(str::to_owned);
    let save = ["snapshot".to_owned(), "save".to_owned(), format!("{directory}/snapshot.db")];
    exec.into_iter()
        .chain(etcd.etcdctl_flags())
        .chain(save)
        .map(|word| quoted(&word))
        .collect::<Vec<_>>()
        .join(" ")
}
