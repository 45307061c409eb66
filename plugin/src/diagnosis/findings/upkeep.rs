//! Overrides that were left, and releases that need care.

use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::etcd::Version;
use etcd_guard_shared::hosts::Override;

use super::finding::{Code, Finding, Severity};
use crate::diagnosis::State;
use crate::terminal::words::span;

pub(super) fn findings(state: &State) -> impl Iterator<Item = Finding> {
    guard_override(state).into_iter().chain(promoted(state))
}

/// What to know about a promotion, on the releases that do not save one.
pub(crate) fn unsaved_promotions(seen: &Observation) -> Option<String> {
    let mut versions =
        seen.members.iter().filter_map(|member| Version::parse(&member.status.as_ref()?.version));
    let version = versions.find(|it| it.forgets_promotions())?;
    Some(format!(
        "etcd {version} does not save a promotion where 3.6 looks for it. Before an upgrade to 3.6, roll every member to 3.5.32 or later."
    ))
}

fn promoted(state: &State) -> Option<Finding> {
    let is_founder = |member: &MemberDetail| {
        let etcd = state.seen.host_of(member.listed.id)?.pod.as_ref()?;
        Some(etcd.settings.bootstrap_id(&member.listed.peer_urls)? == member.listed.id)
    };
    let has_joined = state.seen.members.iter().any(|member| is_founder(member) == Some(false));
    Some(Finding::new(
        Severity::Advice,
        Code::UnsavedPromotion,
        unsaved_promotions(&state.seen).filter(|_| has_joined)?,
    ))
}

fn guard_override(state: &State) -> Option<Finding> {
    let leftover = "While the annotation stays, changes are admitted whenever the webhook is down.";
    let finding = match state.seen.topology.exemptions.allow.as_ref()? {
        Override::Until(end) if *end > state.seen.now => {
            let left = span(end.duration_since(state.seen.now));
            let message = format!("The guard is overridden for another {left}, and admits every change.");
            Finding::new(Severity::Warning, Code::OverrideActive, message)
        }
        Override::Until(end) => {
            let message = format!("An override ended {} ago.", span(state.seen.now.duration_since(*end)));
            Finding::new(Severity::Advice, Code::OverrideExpired, message).and(leftover)
        }
        Override::Malformed(text) => {
            let message = format!("The override \"{text}\" is no RFC 3339 time.");
            Finding::new(Severity::Advice, Code::OverrideExpired, message).and(leftover)
        }
    };
    Some(finding.run([state.name.command("allow", "--for 0")]))
}
