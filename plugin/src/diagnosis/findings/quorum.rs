//! Why there is no quorum, or why we cannot tell, and the way back.

use std::collections::BTreeMap;

use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::quorum::{Data, Founders, Health, SeatState, majority};

use super::certificates;
use super::finding::{Code, Finding, Severity};
use super::remedies::Remedy;
use crate::diagnosis::state::is_only_blind;
use crate::diagnosis::{State, cause_on};
use crate::drivers::wiping_flags;
use crate::terminal::output::printable_lines;
use crate::terminal::words::{count, is_or_are};

pub(super) fn finding(state: &State) -> Option<Finding> {
    match &state.seen.blind {
        Some(cause) if is_only_blind(&state.seen) => Some(blind(state, cause)),
        _ if state.seen.cluster.has_quorum() => None,
        _ => Some(no_quorum(state)),
    }
}

fn blind(state: &State, cause: &Failure) -> Finding {
    if certificates::explain(state, cause) {
        return Finding::new(
            Severity::Critical,
            Code::Blind,
            "Until that is renewed, no member can be read.",
        );
    }
    let finding = Finding::new(
        Severity::Critical,
        Code::Blind,
        format!("Cannot read any member: {}", printable_lines(&cause.to_string())),
    );
    match (cause, &state.seen.topology.target) {
        // This kind names its own next step.
        (Failure::NoAccess(_), _) => finding,
        (Failure::Tls(_), None) => finding.and("Check the certificates in --cacert, --cert and --key."),
        (_, None) if cause.is_permanent() => {
            finding.and("Log in with --user NAME:PASSWORD, and check the password.")
        }
        (_, Some(_)) if cause.is_permanent() => finding.and(
            "Put a client certificate or password that etcd accepts into a Secret, and name that in the \
             annotation etcd-guard.io/client-secret.",
        ),
        (_, None) => {
            finding.and("Check the addresses, whether they need https://, and that etcd runs there.")
        }
        (_, Some(_)) => {
            let hosts = &state.seen.topology.hosts;
            let finding = match hosts.iter().any(|host| host.ready) {
                true => with_causes(finding, state)
                    .and("A host is Ready, so etcd may be serving: our way there leads through the API server and a kubelet.")
                    .and("To go around Kubernetes, use --endpoints."),
                false => with_causes(finding.and("No host is Ready, so it is most likely not serving."), state),
            };
            let finding =
                if state.seen.may_recover(true).is_ok() { or_last_resort(finding, state) } else { finding };
            let running =
                hosts.iter().filter(|host| host.container_id().is_some()).find_map(|host| state.pod(host));
            finding.or_else_run(
                running.map_or_else(|| state.name.command("status", "--watch"), |etcd| state.logs(etcd)),
            )
        }
    }
}

fn no_quorum(state: &State) -> Finding {
    let (voters, down) = (state.seen.cluster.voter_count(), state.seen.cluster.count_voters(Health::Down));
    let finding = |message| Finding::new(Severity::Critical, Code::NoQuorum, message);
    let history = &state.seen.history;
    let is_at_risk =
        history.contest.is_some() || Founders::among(&state.seen.cluster, &history.starts, &[]).is_some();
    let restarts = if is_at_risk { "" } else { " Restarts are safe." };
    let lost =
        || finding(format!("Quorum is lost: {down} of {} {} down.", count(voters, "voter"), is_or_are(down)));
    let emptied = state.seen.cluster.voters().filter(|voter| voter.data == Data::Empty).count();
    let is_for_good = emptied > 0 && voters - emptied < majority(voters);
    let cause = match if voters == 0 { 0 } else { majority(voters).saturating_sub(voters - down) } {
        0 => finding("No member serves a read, although enough of them may be running.".to_owned())
            .and("An election ends within seconds. If this lasts, check the network, DNS and certificates between peers."),
        _ if is_for_good => lost().and("Too few still have their data, so no restart brings quorum back."),
        missing => lost().and(format!("Bring at least {missing} back, data intact, and etcd recovers by itself.{restarts}")),
    };
    let cause = with_causes(cause, state);
    let cause = match state
        .seen
        .blind
        .as_ref()
        .filter(|why| why.is_permanent() && !certificates::explain(state, why))
    {
        Some(why) => {
            cause.and(format!("No member can be read either: {}", printable_lines(&why.to_string())))
        }
        None => cause,
    };
    let dropped =
        state.seen.cluster.seats.iter().filter(|seat| seat.member.is_some() && seat.state != SeatState::Open);
    let replicas =
        dropped.filter_map(|seat| seat.position).max().map(|top| format!("--replicas={}", top + 1));
    let target = state.seen.topology.target.as_ref().map(ToString::to_string);
    let bring_back =
        replicas.zip(target).map(|(replicas, target)| state.name.kubectl(&["scale", &target, &replicas]));
    let finding = cause
        .and("Delete no volume, and do not scale down: the member list cannot change without quorum.")
        .run(bring_back);
    let finding = or_last_resort(finding, state);
    if is_for_good { finding } else { finding.or_else_run(state.name.command("status", "--watch")) }
}

/// What keeps each host's member away, and the commands that are known to bring it back.
fn with_causes(mut finding: Finding, state: &State) -> Finding {
    let mut hosts_by_cause = BTreeMap::<_, Vec<_>>::new();
    for host in &state.seen.topology.hosts {
        let Some(explained) = cause_on(state, host) else { continue };
        let remedy = Some(Remedy::of(state, host, explained.cause)).filter(|remedy| remedy.is_cure);
        finding.cause = finding.cause.filter(|earlier| !earlier.passes()).or(Some(explained.cause));
        finding = finding.run(remedy.into_iter().flat_map(|remedy| remedy.commands));
        hosts_by_cause.entry(explained.why).or_default().push(host.name.as_str());
    }
    hosts_by_cause
        .into_iter()
        .fold(finding, |finding, (why, hosts)| finding.and(format!("- {}: {why}.", hosts.join(", "))))
}

/// In the message and not in the fix, since it gives writes up. Not at all where the members are known to be able to return.
fn or_last_resort(finding: Finding, state: &State) -> Finding {
    let causes: Vec<_> = state.seen.topology.hosts.iter().filter_map(|host| cause_on(state, host)).collect();
    let has_lost_data = state.seen.cluster.voters().any(|voter| voter.data == Data::Empty);
    let will_return =
        !causes.is_empty() && !has_lost_data && causes.iter().all(|it| !it.cause.may_be_for_good());
    if finding.fix.is_some() || will_return {
        return finding;
    }
    finding
        .and("If a majority is gone for good, go on from the most advanced copy, or restore a snapshot. Recent writes may be lost.")
        .and(format!("  {}", state.name.command("recover", wiping_flags(&state.seen))))
}
