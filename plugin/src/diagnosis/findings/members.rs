//! Members and hosts that are broken, or that lack each other.

use etcd_guard_shared::hosts::Host;
use etcd_guard_shared::printable;
use etcd_guard_shared::quorum::{Data, Goal, Health, Lifecycle, Member, Seat, SeatState, Task};

use super::finding::{Code, Finding, Severity};
use super::remedies::Remedy;
use crate::diagnosis::{Cause, State, cause_on};
use crate::drivers;
use crate::terminal::output::quoted;
use crate::terminal::words::series;

pub(super) fn findings(state: &State) -> Vec<Finding> {
    let checks = Checks { state, repair: state.repair_goal() };
    let members = state.seen.cluster.members.iter().filter_map(|member| checks.member(member));
    let vacancies = state.seen.topology.hosts.iter().filter_map(|host| checks.vacancy(host));
    let pvcs = state.seen.topology.hosts.iter().filter_map(|host| terminating_pvc(state, host));
    unfinished_command(state)
        .into_iter()
        .chain(members)
        .chain(vacancies)
        .chain(pvcs)
        .chain(leftover_pvcs(state))
        .collect()
}

struct Checks<'a> {
    state: &'a State,
    /// What `repair` would do now. It is offered for nothing else.
    repair: Goal,
}

impl Checks<'_> {
    fn member(&self, member: &Member) -> Option<Finding> {
        let cluster = &self.state.seen.cluster;
        let has_host = cluster.seat_of(member.id).is_some_and(|seat| seat.state != SeatState::Closed);
        let is_empty = member.data == Data::Empty;
        match member.health {
            // Being blind explains it, and has a finding of its own.
            Health::Unknown if self.state.seen.blind.is_some() => None,
            _ if !member.votes() => Some(self.learner(member)),
            _ if !has_host && self.state.seen.topology.target.is_some() => Some(self.without_host(member)),
            Health::Healthy => None,
            // When blind, it may never have had any: a new etcd's members are only presumed.
            Health::Down if is_empty && self.state.seen.blind.is_none() => Some(self.emptied(member)),
            Health::Down => Some(self.ailing(Code::MemberDown, "is down", member)),
            // It answers, and can only wait for the others.
            Health::Unknown if self.state.status(member).is_some() && !cluster.has_quorum() => None,
            Health::Unknown => Some(self.ailing(Code::MemberUnknown, "may or may not be voting", member)),
        }
    }

    fn learner(&self, member: &Member) -> Finding {
        let name = &member.name;
        let lag = self.state.seen.detail(member.id).and_then(|detail| detail.lag);
        let cause = || cause_on(self.state, self.state.seen.host_of(member.id)?);
        let progress = match (self.state.seen.trouble(member.id), lag) {
            (Some(reason), _) => cause().map_or_else(|| reason.to_owned(), |it| it.why),
            (None, Some(lag @ 1..)) => format!("it is {lag} entries behind the leader"),
            (None, _) => "it has not been promoted".to_owned(),
        };
        let finding = |severity| {
            Finding::new(
                severity,
                Code::StuckLearner,
                format!("{name} is a learner, and has no vote: {progress}."),
            )
        };
        let is_young = self.state.seen.cluster.seat_of(member.id).is_some_and(|seat| seat.young);
        let stuck = finding(Severity::Warning).and("No other member can join meanwhile.");
        match self.repair_for(&[Task::Promote(member.id), Task::Prune(member.id)]) {
            _ if self.state.background.lock_holder.is_some() => {
                finding(Severity::Advice).and("A command is joining it, unless that was killed.")
            }
            Some(repair) => stuck.run([repair]),
            None if is_young => finding(Severity::Advice).and("It may still be joining."),
            None => stuck.or_replace("If it stays so", self.state, member),
        }
    }

    fn without_host(&self, member: &Member) -> Finding {
        let (name, kind) = (&member.name, self.state.seen.topology.kind);
        let finding = |severity, message| Finding::new(severity, Code::MemberWithoutHost, message);
        if member.health == Health::Healthy {
            return finding(
                Severity::Advice,
                format!("{name} is healthy, but runs on no {kind} that we know of."),
            );
        }
        let finding =
            finding(Severity::Warning, format!("{name} has no {kind}, and still counts towards quorum."));
        match self.repair_for(&[Task::Prune(member.id)]) {
            Some(repair) => finding.run([repair]),
            None if self.state.seen.cluster.has_quorum() => match self.state.remove_command(member) {
                Ok(remove) => finding
                    .and("It may be running elsewhere. If you know that it is gone, remove it.")
                    .run([remove]),
                Err(refusal) => finding.and(format!("It cannot be removed yet: etcd {refusal}")),
            },
            None => finding.and(format!("Bring its {kind} back, with its data.")),
        }
    }

    fn emptied(&self, member: &Member) -> Finding {
        let message = format!("{} has lost its data, and cannot rejoin under its old ID.", member.name);
        let finding = Finding::new(Severity::Warning, Code::LostData, message);
        match self.repair_for(&[Task::Prune(member.id)]) {
            Some(repair) => finding.run([repair]),
            None => finding.or_replace("Unless its volume can be brought back", self.state, member),
        }
    }

    fn ailing(&self, code: Code, how: &str, member: &Member) -> Finding {
        let (state, host) = (self.state, self.state.seen.host_of(member.id));
        let explained = host.and_then(|host| cause_on(state, host));
        let cause = explained.as_ref().map(|it| it.cause);
        let why = explained
            .as_ref()
            .map(|it| it.why.as_str())
            .or(state.seen.trouble(member.id))
            .unwrap_or("it does not answer");
        let message = format!("{} {how}: {}.", member.name, why.trim_end_matches('.'));
        let finding = Finding { cause, ..Finding::new(Severity::Warning, code, message) };
        if let Some(repair) = self.repair_for(&[Task::Prune(member.id)]) {
            return finding.run([repair]);
        }
        let remedy = match host.zip(cause) {
            Some((host, cause)) => Remedy::of(state, host, cause),
            None => Remedy {
                commands: Vec::from_iter(host.and_then(|host| state.pod(host)).map(|etcd| state.logs(etcd))),
                ..Remedy::default()
            },
        };
        let is_settled = remedy.is_cure || cause.is_some_and(Cause::passes);
        let finding = finding
            .with(remedy)
            .run(host.and_then(|host| drivers::of(host.kind).describe_command(&state.name, host)));
        let when = if code == Code::MemberDown {
            "If it does not come back"
        } else {
            "If you know that it is gone for good"
        };
        let has_run_here = state.seen.detail(member.id).is_some_and(|it| !it.listed.client_urls.is_empty());
        match cause {
            _ if is_settled => finding,
            // If it has never run among them, they may be the ones that started anew.
            Some(Cause::OtherCluster) if has_run_here => finding.or_replace(
                "As its volume has been emptied or exchanged since it ran with them",
                state,
                member,
            ),
            Some(Cause::DamagedData) => finding.or_replace("As the others have the data", state, member),
            // A Machine is never repaired, only replaced.
            _ if host.is_some_and(|host| matches!(host.lifecycle, Lifecycle::Machine { .. })) => {
                finding.or_replace(when, state, member)
            }
            _ if cause.is_none_or(Cause::may_be_for_good) => {
                finding.with_last_resort(|finding| finding.or_replace(when, state, member))
            }
            _ => finding,
        }
    }

    fn vacancy(&self, host: &Host) -> Option<Finding> {
        let (state, seen, Host { kind, name, .. }) = (self.state, &self.state.seen, host);
        let is_vacant = |seat: &&Seat| seat.member.is_none() && seat.state == SeatState::Open;
        let seat = seen.cluster.seat(name).filter(is_vacant).filter(|_| seen.blind.is_none())?;
        let finding = |severity| {
            Finding::new(
                severity,
                Code::HostWithoutMember,
                format!("{kind} {name} is not in the member list."),
            )
        };
        let advice = drivers::of(host.kind).vacancy_advice(&seen.topology.policy);
        let repair = self.repair_for(&[Task::DeleteNode(name.clone()), Task::Join(name.clone())]);
        Some(match (repair, state.replace_command(seen.select_seat(seat), &quoted(name))) {
            _ if !seen.topology.is_in_kubernetes() => finding(Severity::Advice).and(advice),
            _ if state.background.lock_holder.is_some() => return None,
            (Some(repair), _) => finding(Severity::Warning).run([repair]),
            _ if seat.young && seen.topology.policy.joins_members => {
                finding(Severity::Advice).and("It may still be joining.")
            }
            (None, Ok(replace)) => finding(Severity::Warning).run([replace]),
            (None, Err(_)) => finding(Severity::Warning).and(advice),
        })
    }

    fn repair_for(&self, tasks: &[Task]) -> Option<String> {
        let fixes = tasks.iter().any(|task| self.repair.tasks.contains(task));
        (fixes && self.state.seen.cluster.has_quorum()).then(|| self.state.repair_command(&self.repair))
    }
}

fn terminating_pvc(state: &State, host: &Host) -> Option<Finding> {
    let pvcs: Vec<_> = host.disk.claims().map(|(name, _)| name).collect();
    let claim = (host.disk.is_terminating() && !pvcs.is_empty()).then(|| pvcs.join(" or "))?;
    let member = state.seen.cluster.member(state.seen.cluster.seat(&host.name)?.member?)?;
    let message = format!(
        "PVC {} is being deleted, so {} loses its data when its Pod next goes.",
        printable(&claim),
        member.name
    );
    let finding = Finding::new(Severity::Warning, Code::TerminatingClaim, message);
    Some(match state.seen.cluster.voters().all(|voter| voter.id == member.id) {
        true => finding
            .and("It is the only copy. Take a snapshot now:")
            .run([state.name.command("snapshot save", ".")]),
        false => finding.or_replace("Before that happens", state, member),
    })
}

fn leftover_pvcs(state: &State) -> Option<Finding> {
    let seen = &state.seen;
    let is_quiet = seen.blind.is_none()
        && seen.history.contest.is_none()
        && seen.history.went_back.is_none()
        && seen.ledger.journal.is_none();
    let hosts = seen.cluster.leftovers().filter_map(|seat| seen.topology.host(&seat.name));
    let pvcs: Vec<_> = hosts.flat_map(|host| host.disk.claims()).map(|(name, _)| name).collect();
    (is_quiet && !pvcs.is_empty() && seen.cluster.members.iter().all(Member::is_dependable)).then(|| {
        let message = format!("Former members have left an old copy of the data on {}.", series(pvcs));
        Finding::new(Severity::Advice, Code::LeftoverClaim, message)
            .run([state.name.command("repair", "--delete-data")])
    })
}

fn unfinished_command(state: &State) -> Option<Finding> {
    let Some(journal) = &state.seen.ledger.journal else {
        let message = "A join was started and has not finished: a seed Pod, or a mark on a PVC or the Service, is left.";
        let finding = Finding::new(Severity::Warning, Code::UnfinishedCommand, message);
        return state
            .seen
            .topology
            .has_leftovers()
            .then(|| finding.run([state.repair_command(&state.repair_goal())]));
    };
    let command = printable(&journal.command);
    let finding = |severity, message| Finding::new(severity, Code::UnfinishedCommand, message);
    // Tenants can write the journal, so none of its text goes into a command.
    let finish = match journal.command.as_str() {
        "defrag" => state.name.command("defrag", ""),
        "defrag --compact" => state.name.command("defrag", "--compact"),
        _ => state.repair_command(&journal.goal),
    };
    Some(match &state.background.lock_holder {
        Some(holder) => finding(Severity::Advice, format!("`{command}` is under way, run by {holder}."))
            .and("If that run has ended, finish it.")
            .run([finish]),
        None => finding(Severity::Warning, format!("`{command}` was started, and has not finished."))
            .run([finish]),
    })
}
