//! What runs out with time: space, certificates, overrides and releases.

use etcd_guard_shared::credentials::{CertificateRole, MountedCertificate};
use etcd_guard_shared::hosts::Override;
use etcd_guard_shared::quorum::{Health, Member};
use jiff::SignedDuration;

use super::finding::{Code, Finding, Severity};
use crate::diagnosis::State;
use crate::terminal::words::{bytes, series, span};
use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::etcd::{Alarm, AlarmKind, Version};

const NEAR_QUOTA_PERCENT: u64 = 80;
const RENEW_WITHIN: SignedDuration = SignedDuration::from_hours(30 * 24);

pub(super) fn findings(state: &State) -> Vec<Finding> {
    let alarms = Vec::from_iter(state.seen.alarms());
    let alarms = alarms.chunk_by(|one, other| one.kind == other.kind).filter_map(|alike| alarm(state, alike));
    let certificates = state.background.certificates.iter().filter_map(|it| certificate(state, it));
    alarms
        .chain(near_quota(state))
        .chain(certificates)
        .chain(guard_override(state))
        .chain(promoted(state))
        .collect()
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

/// One finding for all alarms of a kind.
fn alarm(state: &State, alarms: &[Alarm]) -> Option<Finding> {
    let kind = &alarms.first()?.kind;
    let name = |alarm: &Alarm| match state.seen.cluster.member(alarm.member) {
        Some(member) => member.name.clone(),
        None if alarm.member.0 == 0 => "the leader".to_owned(),
        None => format!("former member {}", alarm.member),
    };
    let names: Vec<_> = alarms.iter().map(name).collect();
    let names = series(names.iter().map(String::as_str));
    let mut finding = Finding::new(
        Severity::Critical,
        Code::Alarm,
        format!("{names} raised a {kind} alarm, so etcd refuses writes."),
    );

    let raisers = alarms.iter().filter_map(|alarm| state.seen.cluster.member(alarm.member));
    let is_sound = |member: &&Member| member.health == Health::Healthy && member.votes();
    match kind {
        AlarmKind::NoSpace => {
            finding = finding
                .and("Delete keys and compact, or raise --quota-backend-bytes. Then defragment, and disarm.")
                .run(
                    state
                        .seen
                        .cluster
                        .members
                        .iter()
                        .filter(is_sound)
                        .map(|member| state.etcdctl(member, "defrag")),
                );
        }
        AlarmKind::Corrupt => {
            for member in raisers {
                finding =
                    finding.or_replace(&format!("As the data of {} differs", member.name), state, member);
            }
        }
        AlarmKind::Other(_) => {}
    }
    let through = state.seen.cluster.members.iter().find(is_sound).or(state
        .seen
        .cluster
        .voters()
        .find(|it| state.status(it).is_some()));
    Some(finding.run(through.map(|member| state.etcdctl(member, "alarm disarm"))))
}

fn near_quota(state: &State) -> Option<Finding> {
    if state.seen.alarms().iter().any(|alarm| alarm.kind == AlarmKind::NoSpace) {
        return None;
    }
    let percent =
        |member: &Member| state.status(member)?.db_size.saturating_mul(100).checked_div(state.quota(member)?);
    let full: Vec<_> =
        state.seen.cluster.members.iter().filter(|it| percent(it) >= Some(NEAR_QUOTA_PERCENT)).collect();
    let fullest = full.iter().max_by_key(|member| percent(member))?;
    let message = format!(
        "The database of {} fills {}% of its {} quota. At 100%, etcd refuses writes.",
        fullest.name,
        percent(fullest)?,
        bytes(state.quota(fullest)?)
    );
    Some(
        Finding::new(Severity::Warning, Code::NearQuota, message)
            .and("Defragment one member at a time, as each pauses meanwhile, or raise --quota-backend-bytes.")
            .run(full.iter().map(|member| state.etcdctl(member, "defrag"))),
    )
}

fn certificate(state: &State, certificate: &MountedCertificate) -> Option<Finding> {
    let MountedCertificate { role, source, .. } = certificate;
    let left = certificate.facts.not_after.duration_since(state.seen.now);
    let (severity, when) = match left {
        _ if left.is_negative() => (Severity::Critical, format!("expired {} ago", span(left))),
        _ if left < RENEW_WITHIN => (Severity::Warning, format!("expires in {}", span(left))),
        _ => return None,
    };
    let message =
        format!("The {role} certificate in {source} {when}, at {:.0}.", certificate.facts.not_after);
    Some(Finding::new(severity, Code::CertificateExpiring, message).and(match role {
        CertificateRole::Ca => "Renew it there, and then restart the members one at a time.",
        _ => "Renew it there. etcd reads it again for each new connection, with no restart.",
    }))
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
