//! Alarms, and databases that are about to raise one.

use etcd_guard_shared::etcd::{Alarm, AlarmKind};
use etcd_guard_shared::quorum::Member;

use super::finding::{Code, Finding, Severity};
use crate::diagnosis::{Space, State, defrag_order, judge_defrag};
use crate::terminal::words::{bytes, series};

const COMPACTING: &str = "Drop the old revisions, and give their space back. If the keys themselves fill it, delete some, or raise --quota-backend-bytes.";

pub(super) fn findings(state: &State) -> Vec<Finding> {
    let alarms = Vec::from_iter(state.seen.alarms());
    let alarms = alarms.chunk_by(|one, other| one.kind == other.kind).filter_map(|alike| alarm(state, alike));
    alarms.chain(near_quota(state)).collect()
}

/// One finding for all alarms of a kind.
fn alarm(state: &State, alarms: &[Alarm]) -> Option<Finding> {
    let kind = &alarms.first()?.kind;
    let name = |alarm: &Alarm| match state.seen.cluster.member(alarm.member) {
        Some(member) => member.name.clone(),
        None if alarm.member.0 == 0 => "the leader".to_owned(),
        None => format!("former member {}", alarm.member),
    };
    let names: Vec<_> = alarms.iter().map(name).collect();
    let message = format!(
        "{} raised a {kind} alarm, so etcd refuses writes.",
        series(names.iter().map(String::as_str))
    );
    let finding = Finding::new(Severity::Critical, Code::Alarm, message);
    Some(match kind {
        AlarmKind::NoSpace
            if state
                .seen
                .cluster
                .voters()
                .all(|it| Space::of(&state.seen, it).is_some_and(|space| !space.may_lack_room())) =>
        {
            or_defrag(finding.and("There is room again, so it only needs to be disarmed."), state, "")
        }
        AlarmKind::NoSpace => or_defrag(finding.and(COMPACTING), state, "--compact"),
        // The contested history says how to choose a side. Disarming would only hide it.
        AlarmKind::Corrupt => finding.and("It ends when the member whose data differs is replaced."),
        AlarmKind::Other(_) => finding.run([state.name.command("ctl", "-- alarm disarm")]),
    })
}

fn near_quota(state: &State) -> Option<Finding> {
    let spaces = state
        .seen
        .cluster
        .members
        .iter()
        .filter_map(|member| Some((member, Space::of(&state.seen, member)?)));
    let (Member { name, .. }, fullest) = spaces.max_by_key(|(_, space)| space.percent())?;
    if !fullest.is_near_quota() || state.seen.is_out_of_space() {
        return None;
    }
    let (severity, outlook) = match fullest.is_full() {
        true => (Severity::Critical, "The next write raises a NOSPACE alarm."),
        false => (Severity::Warning, "At 100%, etcd refuses writes."),
    };
    let message = format!(
        "The database of {name} fills {}% of its {} quota. {outlook}",
        fullest.percent()?,
        bytes(fullest.quota?)
    );
    let finding = Finding::new(severity, Code::NearQuota, message);
    Some(match fullest.is_worth_defragmenting() && !fullest.defragmented().is_near_quota() {
        true => or_defrag(finding.and(format!("Only {} of it is in use.", bytes(fullest.in_use))), state, ""),
        false => or_defrag(finding.and(COMPACTING), state, "--compact"),
    })
}

fn or_defrag(finding: Finding, state: &State, flags: &str) -> Finding {
    match judge_defrag(&state.seen, &defrag_order(&state.seen, |_, _| true)) {
        Ok(_) => finding.run([state.name.command("defrag", flags)]),
        Err(refusal) => finding.and(format!("No member can pause to be defragmented now: etcd {refusal}")),
    }
}
