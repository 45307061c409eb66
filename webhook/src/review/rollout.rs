//! Why the rollout that an edit starts would not get through. Each warning continues "etcd db/etcd".

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::etcd::Version;
use etcd_guard_shared::hosts::{Host, etcd_container_of};
use etcd_guard_shared::quorum::{History, SeatState};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Container;

use super::pod;

pub(super) fn stall(seen: &Observation, new: &StatefulSet, stays: impl Fn(&Host) -> bool) -> Option<String> {
    denied_restart(seen, stays).or_else(|| alarm(seen, etcd_container_of(new)?))
}

pub(super) fn unsupported_version(seen: &Observation, new: &StatefulSet) -> Option<String> {
    let image = |set| etcd_container_of(set)?.image.as_deref();
    // A tag need not be etcd's version, unless the present one is.
    let running = seen.version()?;
    let present = Version::of_image(image(seen.topology.set.as_deref()?)?)?;
    let next = Version::of_image(image(new)?).filter(|next| *next != present && present.0 == running.0)?;
    Some(format!("cannot move to this image: {}", running.obstacle_to(next)?))
}

fn denied_restart(seen: &Observation, stays: impl Fn(&Host) -> bool) -> Option<String> {
    let first = seen.topology.hosts.iter().rfind(|host| stays(host) && host.state == SeatState::Open)?;
    let name = &first.name;
    let afterwards = History { starts: seen.proposed.clone(), ..seen.history.clone() };
    match afterwards.judge(&seen.cluster, &pod::ending(first, seen.member_on(name)?)) {
        Err(refusal) => Some(format!("cannot restart {name} now, so the rollout will stall: it {refusal}")),
        Ok(_) if first.disk.is_ephemeral() && !seen.topology.policy.joins_members => Some(format!(
            "keeps its data in its Pods, so the rollout will stall: {name} will come back empty, and cannot join."
        )),
        Ok(_) => None,
    }
}

fn alarm(seen: &Observation, etcd: &Container) -> Option<String> {
    let probe = etcd.readiness_probe.as_ref()?;
    let path = probe.http_get.iter().filter_map(|get| get.path.as_ref());
    let command = probe.exec.iter().flat_map(|exec| exec.command.iter().flatten());
    // `/health` and `etcdctl endpoint health` fail under an alarm, and `/readyz` does not.
    let heeds_it =
        path.chain(command).any(|word| word.contains("health") && !word.contains("exclude=NOSPACE"));
    let defrag = seen.topology.target.as_ref()?.command("defrag", "--compact");
    (heeds_it && seen.is_out_of_space()).then(|| {
        format!("has a NOSPACE alarm, so no Pod gets Ready and the rollout will stall. First: {defrag}")
    })
}
