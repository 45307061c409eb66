//! What runs out with time: space, certificates and overrides.

use etcd_guard_shared::credentials::{CertificateRole, MountedCertificate};
use etcd_guard_shared::hosts::Allowance;
use etcd_guard_shared::quorum::Health;
use jiff::SignedDuration;

use super::{Code, Finding, Severity};
use crate::commands::status::alarm::{Alarm, AlarmKind};
use crate::commands::status::facts::{Facts, MemberFacts};
use crate::commands::status::words::{bytes, series, span};

const NEAR_QUOTA_PERCENT: u64 = 80;
const RENEW_WITHIN: SignedDuration = SignedDuration::from_hours(30 * 24);

pub(super) fn findings(facts: &Facts) -> Vec<Finding> {
    let alarms: Vec<_> = facts.alarms.iter().collect();
    let alarms = alarms.chunk_by(|one, other| one.kind == other.kind).filter_map(|alike| alarm(facts, alike));
    let certificates = facts.certificates.iter().filter_map(|it| certificate(facts, it));
    alarms.chain(near_quota(facts)).chain(certificates).chain(allowance(facts)).collect()
}

/// One finding for all alarms of a kind.
fn alarm(facts: &Facts, alarms: &[&Alarm]) -> Option<Finding> {
    let kind = &alarms.first()?.kind;
    let name = |alarm: &&Alarm| match facts.member(alarm.member) {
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

    let raisers = alarms.iter().filter_map(|alarm| facts.member(alarm.member));
    let is_sound = |member: &&MemberFacts| member.health == Health::Healthy && !member.learner;
    match kind {
        AlarmKind::NoSpace => {
            finding = finding
                .and("Delete keys and compact, or raise --quota-backend-bytes. Then defragment, and disarm.")
                .run(facts.members.iter().filter(is_sound).map(|member| facts.etcdctl(member, "defrag")));
        }
        AlarmKind::Corrupt => {
            for member in raisers {
                finding =
                    finding.or_replace(&format!("As the data of {} differs", member.name), facts, member);
            }
        }
        AlarmKind::Other(_) => {}
    }
    let through = facts.members.iter().find(is_sound).or(facts.voters().find(|it| it.version.is_some()));
    Some(finding.run(through.map(|member| facts.etcdctl(member, "alarm disarm"))))
}

fn near_quota(facts: &Facts) -> Option<Finding> {
    if facts.alarms.iter().any(|alarm| alarm.kind == AlarmKind::NoSpace) {
        return None;
    }
    let percent = |member: &MemberFacts| member.db_size?.saturating_mul(100).checked_div(member.db_quota?);
    let full: Vec<_> = facts.members.iter().filter(|it| percent(it) >= Some(NEAR_QUOTA_PERCENT)).collect();
    let fullest = full.iter().max_by_key(|member| percent(member))?;
    let message = format!(
        "The database of {} fills {}% of its {} quota. At 100%, etcd refuses writes.",
        fullest.name,
        percent(fullest)?,
        bytes(fullest.db_quota?)
    );
    Some(
        Finding::new(Severity::Warning, Code::NearQuota, message)
            .and("Defragment one member at a time, as each pauses meanwhile, or raise --quota-backend-bytes.")
            .run(full.iter().map(|member| facts.etcdctl(member, "defrag"))),
    )
}

fn certificate(facts: &Facts, certificate: &MountedCertificate) -> Option<Finding> {
    let MountedCertificate { role, source, .. } = certificate;
    let left = certificate.facts.not_after.duration_since(facts.now);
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

fn allowance(facts: &Facts) -> Option<Finding> {
    let leftover = "While the annotation stays, changes are admitted whenever the webhook is down.";
    let finding = match facts.allowance.as_ref()? {
        Allowance::Until(end) if *end > facts.now => {
            let left = span(end.duration_since(facts.now));
            let message = format!("The guard is overridden for another {left}, and admits every change.");
            Finding::new(Severity::Warning, Code::OverrideActive, message)
        }
        Allowance::Until(end) => {
            let message = format!("An override ended {} ago.", span(facts.now.duration_since(*end)));
            Finding::new(Severity::Advice, Code::OverrideExpired, message).and(leftover)
        }
        Allowance::Malformed(text) => {
            let message = format!("The override \"{text}\" is no RFC 3339 time.");
            Finding::new(Severity::Advice, Code::OverrideExpired, message).and(leftover)
        }
    };
    Some(finding.run([facts.command("allow", "--for 0")]))
}
