//! Hosts that hold different data, Pods that could come to, and members that a restart would lose.

use std::collections::BTreeMap;

use etcd_guard_shared::quorum::{Contest, Founders, Side, Sign, WentBack};
use etcd_guard_shared::spec::StateSource;

use super::finding::{Code, Finding, Severity};
use super::remedies::Remedy;
use crate::diagnosis::State;
use crate::drivers;
use crate::terminal::output::quoted;
use crate::terminal::words::series;

pub(super) fn findings(state: &State) -> Vec<Finding> {
    let history = &state.seen.history;
    let contested = history.contest.as_ref().map(|contest| contested(state, contest));
    let went_back = history.went_back.map(|it| went_back(state, it));
    contested.into_iter().chain(went_back).chain(second_cluster(state)).collect()
}

/// It has no fix: every way on gives some data up, and only the user knows which.
fn contested(state: &State, contest: &Contest) -> Finding {
    let sign = match contest.sign {
        Sign::SeveralClusters => "they answer for different clusters".to_owned(),
        Sign::SeveralUnderOneId => "several answer under one member ID".to_owned(),
        Sign::RevisionsDiffer => "their revisions differ by more than lag explains".to_owned(),
        Sign::BelowMark(revision) => format!("this etcd had reached revision {revision}"),
        Sign::CorruptAlarm => "etcd has raised a CORRUPT alarm".to_owned(),
        Sign::NewerMajority => "a majority seems to have started afresh, without the others".to_owned(),
    };
    let finding = Finding::new(
        Severity::Critical,
        Code::ContestedHistory,
        format!("The hosts do not all hold the same data: {sign}."),
    );
    let finding = contest.sides.iter().map(side).fold(finding, Finding::and);
    let finding = finding.and("Delete no volume: the majority may be the empty side. Stop the clients, and save each side that answers:");
    let answering =
        contest.sides.iter().filter(|side| side.revision.is_some()).filter_map(|side| side.seats.first());
    let save = |seat: &String| {
        format!("  {}", state.name.command("snapshot save", &format!("{0}.db --from {0}", quoted(seat))))
    };
    let finding = answering.map(save).fold(finding, Finding::and);
    if let Some(odd) = contest.minority.first().filter(|seat| contest.is_odd(seat)) {
        let replace =
            state.name.command("replace", &format!("{} {}", quoted(odd), drivers::wiping_flags(&state.seen)));
        return finding.and(format!("Then, to give up the data of {odd}:\n  {replace}"));
    }
    // Without --delete-data it only shows its plan, so pasting it gives up nothing.
    let recover = state.name.command("recover", "--from MEMBER");
    finding.and(format!("Neither quorum nor a higher revision shows which side to keep: look at the keys. Then, with a member of that side:\n  {recover}"))
}

fn side(side: &Side) -> String {
    let seats = series(side.seats.iter().map(String::as_str));
    match (side.revision, side.cluster) {
        (Some(revision), Some(_)) => format!("- {seats}: serving, at revision {revision}."),
        (Some(revision), None) => format!("- {seats}: no quorum of its own, at revision {revision}."),
        (None, _) => format!("- {seats}: no answer, on a volume that may hold more."),
    }
}

fn went_back(state: &State, WentBack { from, to }: WentBack) -> Finding {
    let message = format!("This etcd had reached revision {from}, and all its members are now at {to}.");
    Finding::new(Severity::Warning, Code::HistoryWentBack, message)
        .and("Unless it was restored on purpose, writes were lost. Restart its clients, whose watches would miss events.")
        .and("To take the present data as the history:")
        .run([state.name.command("repair", "")])
}

fn second_cluster(state: &State) -> Option<Finding> {
    let (cluster, starts) = (&state.seen.cluster, &state.seen.history.starts);
    let finding = match Founders::among(cluster, starts, &[]) {
        Some(founders) => {
            let names = series(founders.seats.iter().map(String::as_str));
            let message = format!(
                "{names} may start a second, empty cluster, as soon as no member with the data answers."
            );
            Finding::new(Severity::Critical, Code::SecondCluster, message)
                .and("Do not restart the members that have the data.")
        }
        // Ephemeral storage has a finding of its own, and could not start at all after an outage.
        None if state.seen.may_bootstrap()
            && cluster.has_quorum()
            && state.seen.history.contest.is_none()
            && starts.iter().all(|start| start.obstacle.is_none())
            && cluster.members.iter().all(|member| !member.ephemeral) =>
        {
            let message = "The template says that the cluster is new, so Pods that lose their volumes can start a second, empty one.";
            Finding::new(Severity::Advice, Code::SecondCluster, message)
        }
        None => return None,
    };
    if !cluster.has_quorum() && !matches!(state.seen.state_source(), Some(StateSource::ConfigMap { .. })) {
        return Some(
            finding.and("Until quorum is back, do not edit the template either: that restarts them."),
        );
    }
    let (advice, command) = drivers::of(state.seen.topology.kind).bootstrap_advice(&state.name, &state.seen);

    Some(finding.and(advice).run(command))
}

pub(super) fn cannot_return(state: &State) -> Vec<Finding> {
    let mut by_obstacle = BTreeMap::<_, Vec<_>>::new();
    for start in &state.seen.history.starts {
        start.obstacle.iter().for_each(|why| by_obstacle.entry(why).or_default().push(start.seat.as_str()));
    }
    let finding = |(why, seats)| {
        let message = format!("{} would not come back from a restart: {why}.", series(seats));
        let undo = state.seen.topology.hosts.first().and_then(|host| Remedy::undo(state, host));
        Finding::new(Severity::Warning, Code::CannotReturn, message)
            .and(
                "Bring back what is missing, or undo the template's change. \
                 Until then, the webhook denies the restart of a healthy member.",
            )
            .run(undo.into_iter().flat_map(|undo| undo.commands))
    };
    by_obstacle.into_iter().map(finding).collect()
}
