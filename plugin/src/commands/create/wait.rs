//! Waiting for new members, and saying what holds them up.

use std::time::Duration;

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::hosts::{Host, Process};
use etcd_guard_shared::printable;
use etcd_guard_shared::quorum::{Health, SeatState};

use crate::connect::etcd::Etcd;
use crate::terminal::error::Result;
use crate::terminal::progress::Progress;

const PAUSE: Duration = Duration::from_millis(500);

/// How many looks in a row may fail. The API server can be away for a moment.
const MOST_FAILURES: usize = 5;

/// Returns the number of voters. The caller bounds the time, and finds the latest reason to wait in `obstacle`.
pub(super) async fn until_healthy(
    etcd: &Etcd,
    progress: &mut Progress,
    obstacle: &mut String,
) -> Result<usize> {
    progress.step("Wait until every member is healthy".to_owned());
    let mut failures = 0;
    loop {
        let look = etcd.observe().await.and_then(|(seen, _)| match &seen.blind {
            Some(why @ Failure::NoAccess(_)) if seen.topology.hosts.iter().any(|host| host.ready) => {
                Err(etcd.unreadable(why))
            }
            _ => Ok(seen),
        });
        match look {
            Ok(seen) => match first_obstacle(&seen) {
                Some(why) => (*obstacle, failures) = (printable(&why), 0),
                None => return Ok(seen.cluster.voter_count()),
            },
            Err(error) if failures == MOST_FAILURES => return Err(error),
            Err(_) => failures += 1,
        }
        progress.detail(obstacle);
        tokio::time::sleep(PAUSE).await;
    }
}

/// The one nearest to the cause: a Pod that does not run explains a member that does not answer.
fn first_obstacle(seen: &Observation) -> Option<String> {
    let hosts = || seen.topology.hosts.iter().filter(|host| host.state == SeatState::Open);
    let about = |host: &Host, why: &str| format!("{}: {why}", host.name);
    let stopped = |host: &Host| match &host.process {
        Process::Stopped(why) => Some(about(host, unschedulable(host).unwrap_or(why))),
        _ => None,
    };
    let unhealthy = |host: &Host| match seen.member_on(&host.name).and_then(|id| seen.cluster.member(id)) {
        None => Some(about(host, "it is not in the member list")),
        Some(member) if member.health != Health::Healthy => {
            let trouble = seen.trouble(member.id);
            Some(about(host, trouble.unwrap_or("it is not healthy")))
        }
        Some(member) if !member.votes() => Some(about(host, "it is still a learner")),
        // Until then, the clients' Service leaves it out.
        Some(_) => (!host.ready).then(|| about(host, "its Pod is not Ready")),
    };
    hosts()
        .find_map(stopped)
        .or_else(|| seen.blind.as_ref().map(ToString::to_string))
        .or_else(|| hosts().find_map(unhealthy))
}

/// The scheduler's own words, which name a missing StorageClass or too little memory.
fn unschedulable(host: &Host) -> Option<&str> {
    let conditions = host.pod.as_ref()?.pod.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|it| it.type_ == "PodScheduled" && it.status == "False")?.message.as_deref()
}
