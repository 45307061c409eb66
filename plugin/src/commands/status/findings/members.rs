//! Members and hosts that are broken, or that lack each other.

use etcd_guard_shared::hosts::{DiskKind, HostKind};
use etcd_guard_shared::printable;
use etcd_guard_shared::quorum::{Data, Goal, Health, NodeState, Seat, SeatState, Task};

use super::{Code, Finding, Severity};
use crate::commands::status::facts::{Facts, HostFacts, MemberFacts};
use crate::output::quoted;

pub(super) fn findings(facts: &Facts) -> Vec<Finding> {
    let examiner = Examiner { facts, repair: Goal::repair(&facts.cluster).0 };
    let members = facts.members.iter().filter_map(|member| examiner.member(member));
    let vacancies = facts.hosts.iter().filter_map(|host| examiner.vacancy(host));
    let claims = facts.hosts.iter().filter_map(|host| terminating_claim(facts, host));
    unfinished_command(facts).into_iter().chain(members).chain(vacancies).chain(claims).collect()
}

struct Examiner<'a> {
    facts: &'a Facts,
    /// What `repair` would do now. It is offered for nothing else.
    repair: Goal,
}

impl Examiner<'_> {
    fn member(&self, member: &MemberFacts) -> Option<Finding> {
        let cluster = &self.facts.cluster;
        let has_host = cluster.seat_of(member.id).is_some_and(|seat| seat.state != SeatState::Closed);
        let is_empty = cluster.member(member.id).is_some_and(|it| it.data == Data::Empty);
        match member.health {
            // Being blind explains it, and has a finding of its own.
            Health::Unknown if self.facts.blind.is_some() => None,
            _ if member.learner => Some(self.learner(member)),
            _ if !has_host && self.facts.target.is_some() => Some(self.homeless(member)),
            Health::Healthy => None,
            // When blind, it may never have had any: a new etcd's members are only presumed.
            Health::Down if is_empty && self.facts.blind.is_none() => Some(self.emptied(member)),
            Health::Down => Some(self.down(member)),
            // It answers, and can only wait for the others.
            Health::Unknown if member.version.is_some() && !cluster.has_quorum() => None,
            Health::Unknown => Some(self.unknown(member)),
        }
    }

    fn learner(&self, member: &MemberFacts) -> Finding {
        let name = &member.name;
        let state = match (&member.reason, member.lag) {
            (Some(reason), _) => reason.clone(),
            (None, Some(lag @ 1..)) => format!("it is {lag} entries behind the leader"),
            (None, _) => "it has not been promoted".to_owned(),
        };
        let finding = |severity| {
            Finding::new(
                severity,
                Code::StuckLearner,
                format!("{name} is a learner, and has no vote: {state}."),
            )
        };
        let is_young = self.facts.cluster.seat_of(member.id).is_some_and(|seat| seat.young);
        let stuck = finding(Severity::Warning).and("No other member can join meanwhile.");
        match self.repair_for(&[Task::Promote(member.id), Task::Prune(member.id)]) {
            _ if self.facts.lock_holder.is_some() => finding(Severity::Advice).and("It is still joining."),
            Some(repair) => stuck.run([repair]),
            None if is_young => finding(Severity::Advice).and("It may still be joining."),
            None => stuck.or_replace("If it stays so", self.facts, member),
        }
    }

    fn homeless(&self, member: &MemberFacts) -> Finding {
        let (name, kind) = (&member.name, self.facts.hosts.first().map_or(HostKind::Pod, |host| host.kind));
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
            None if self.facts.cluster.has_quorum() => finding
                .and("It may be running elsewhere. If you know that it is gone, remove it.")
                .run([self.facts.command("remove", &self.facts.handle(member))]),
            None => finding.and(format!("Bring its {kind} back, with its data.")),
        }
    }

    fn emptied(&self, member: &MemberFacts) -> Finding {
        let message = format!("{} has lost its data, and cannot rejoin under its old ID.", member.name);
        let finding = Finding::new(Severity::Warning, Code::LostData, message);
        match self.repair_for(&[Task::Prune(member.id)]).filter(|_| !self.facts.product.joins_members) {
            Some(repair) => finding.run([repair]),
            None => finding.or_replace("Unless its volume can be brought back", self.facts, member),
        }
    }

    fn down(&self, member: &MemberFacts) -> Finding {
        let finding = self.ailing(Code::MemberDown, "is down", member);
        match self.repair_for(&[Task::Prune(member.id)]) {
            Some(repair) => finding.run([repair]),
            None => {
                finding.run(self.look_at(member)).or_replace("If it does not come back", self.facts, member)
            }
        }
    }

    fn unknown(&self, member: &MemberFacts) -> Finding {
        self.ailing(Code::MemberUnknown, "may or may not be voting", member)
            .run(self.look_at(member))
            .or_replace("If you know that it is gone for good", self.facts, member)
    }

    fn ailing(&self, code: Code, state: &str, member: &MemberFacts) -> Finding {
        let reason = member.reason.as_deref().unwrap_or("it does not answer").trim_end_matches('.');
        let finding = Finding::new(Severity::Warning, code, format!("{} {state}: {reason}.", member.name));
        match (&member.node, self.facts.host_of(member).and_then(|host| host.node_state)) {
            (Some(node), Some(NodeState::Missing)) => finding.and(format!("Its Node {node} is gone.")),
            (Some(node), Some(NodeState::NotReady | NodeState::Dead)) => {
                finding.and(format!("Its Node {node} is not Ready."))
            }
            _ => finding,
        }
    }

    /// The command that is likeliest to show the cause.
    fn look_at(&self, member: &MemberFacts) -> Option<String> {
        let (facts, host) = (self.facts, self.facts.host_of(member)?);
        Some(match (host.kind, &host.pod, host.node_state) {
            (HostKind::Machine, ..) => facts.kubectl(&["describe", "machines.cluster.x-k8s.io", &host.name]),
            (_, _, Some(NodeState::NotReady | NodeState::Dead)) => {
                format!("kubectl describe node {}", quoted(member.node.as_ref()?))
            }
            (_, Some(pod), _) if member.node.is_none() => facts.kubectl(&["describe", "pod", &pod.name]),
            (_, Some(pod), _) => facts.kubectl(&["logs", &pod.name, "-c", &pod.container, "--tail=20"]),
            (HostKind::Pod, None, _) => facts.kubectl(&["describe", &facts.target.as_ref()?.to_string()]),
            _ => return None,
        })
    }

    fn vacancy(&self, host: &HostFacts) -> Option<Finding> {
        let (facts, HostFacts { kind, name, .. }) = (self.facts, host);
        let is_vacant = |seat: &&Seat| seat.member.is_none() && seat.state == SeatState::Open;
        let seat = facts.cluster.seat(name).filter(is_vacant).filter(|_| facts.blind.is_none())?;
        let finding = |severity| {
            Finding::new(
                severity,
                Code::HostWithoutMember,
                format!("{kind} {name} is not in the member list."),
            )
        };
        let joins = !facts.product.joins_members;
        let repair = self.repair_for(&[Task::DeleteNode(name.clone())]);
        let repair = repair.or_else(|| self.repair_for(&[Task::Join(name.clone())]).filter(|_| joins));
        Some(match (repair, kind) {
            (_, HostKind::Endpoint) => finding(Severity::Advice)
                .and("No member answers there, or it does so at another endpoint too."),
            _ if facts.lock_holder.is_some() => return None,
            (Some(repair), _) => finding(Severity::Warning).run([repair]),
            _ if seat.young && !joins => finding(Severity::Advice).and("It may still be joining."),
            (_, HostKind::Machine) => {
                finding(Severity::Warning).run([facts.command("replace", &quoted(name))])
            }
            (_, HostKind::Node) => {
                finding(Severity::Warning).and("Reset that node and join it again, or retire it.")
            }
            _ => finding(Severity::Warning)
                .and(facts.product.own_way_to_replace.unwrap_or("It can join once every voter is healthy.")),
        })
    }

    fn repair_for(&self, tasks: &[Task]) -> Option<String> {
        let mends = tasks.iter().any(|task| self.repair.tasks.contains(task));
        (mends && self.facts.cluster.has_quorum()).then(|| super::repair(self.facts, &self.repair))
    }
}

fn terminating_claim(facts: &Facts, host: &HostFacts) -> Option<Finding> {
    let (DiskKind::Claim(claim), true) = (&host.disk, host.disk_terminating) else { return None };
    let member = facts.member(facts.cluster.seat(&host.name)?.member?)?;
    let message = format!(
        "Claim {} is being deleted, so {} loses its data when its Pod next goes.",
        printable(claim),
        member.name
    );
    let finding = Finding::new(Severity::Warning, Code::TerminatingClaim, message);
    Some(match facts.voters().all(|voter| voter.id == member.id) {
        true => finding.and("It is the only copy. Take a snapshot now, with etcdctl snapshot save."),
        false => finding.or_replace("Before that happens", facts, member),
    })
}

fn unfinished_command(facts: &Facts) -> Option<Finding> {
    let journal = facts.journal.as_ref()?;
    let command = printable(&journal.command);
    let finding = |severity, message| Finding::new(severity, Code::UnfinishedCommand, message);
    Some(match &facts.lock_holder {
        Some(holder) => finding(Severity::Advice, format!("`{command}` is under way, run by {holder}."))
            .and("If that run has ended, finish it.")
            .run([super::repair(facts, &journal.goal)]),
        None => finding(Severity::Warning, format!("`{command}` was started, and has not finished."))
            .run([super::repair(facts, &journal.goal)]),
    })
}
