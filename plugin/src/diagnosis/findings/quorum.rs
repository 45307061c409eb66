//! Why there is no quorum, or why we cannot tell, and the way back.

use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::quorum::{Founders, Health, Member, SeatState, majority};

use super::finding::{Code, Finding, Severity};
use crate::diagnosis::State;
use crate::diagnosis::state::is_only_blind;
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
            let pod = state.seen.topology.hosts.iter().find_map(|host| state.pod(host));
            finding
                .and("etcd may well be serving: the way there leads through the API server and a kubelet.")
                .and("But members that restart without quorum do not answer either. Their logs would show that.")
                .and("To go around Kubernetes, use --endpoints.")
                .run(pod.map(|etcd| state.logs(etcd)))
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
    let cause = match majority(voters).saturating_sub(voters - down) {
        0 => finding("No member serves a read, although enough of them may be running.".to_owned())
            .and("An election ends within seconds. If this lasts, check the network, DNS and certificates between peers."),
        missing => finding(format!("Quorum is lost: {down} of {} {} down.", count(voters, "voter"), is_or_are(down)))
            .and(format!("Bring at least {missing} back, data intact, and etcd recovers by itself.{restarts}")),
    };
    let progress = |member: &&Member| state.status(member).map(|status| (status.term, status.committed));
    let freshest = state.seen.cluster.voters().filter(|it| progress(it).is_some()).max_by_key(progress);
    let last_resort = match freshest {
        Some(member) => format!(
            "restore a snapshot (etcdutl snapshot restore), or stop the others and start {}, which has the \
             newest data of those that answer, once with --force-new-cluster",
            member.name
        ),
        None => "restore a snapshot (etcdutl snapshot restore)".to_owned(),
    };
    let dropped =
        state.seen.cluster.seats.iter().filter(|seat| seat.member.is_some() && seat.state != SeatState::Open);
    let replicas =
        dropped.filter_map(|seat| seat.position).max().map(|top| format!("--replicas={}", top + 1));
    let target = state.seen.topology.target.as_ref().map(ToString::to_string);
    let bring_back =
        replicas.zip(target).map(|(replicas, target)| state.name.kubectl(&["scale", &target, &replicas]));
    cause
        .and("Delete no volume, and do not scale down: the member list cannot change without quorum.")
        .and(format!("If a majority is gone for good, {last_resort}. Recent writes may be lost."))
        .run(bring_back.into_iter().chain([state.name.command("status", "--watch")]))
}
