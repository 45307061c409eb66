//! Certificates that have expired, or soon will.

use etcd_guard_shared::etcd::Failure;

use super::finding::{Code, Finding, Severity};
use crate::diagnosis::{Certificate, State};
use crate::terminal::words::span;

/// The one that ends first comes first.
pub(super) fn findings(state: &State) -> Vec<Finding> {
    let mut due: Vec<_> =
        state.background.certificates.iter().filter(|it| it.is_due(state.seen.now)).collect();
    due.sort_by_key(|certificate| certificate.not_after);
    due.into_iter().map(|certificate| finding(state, certificate)).collect()
}

/// Whether an expired certificate, which has a finding of its own, is why we were not let in.
pub(super) fn explain(state: &State, failure: &Failure) -> bool {
    matches!(failure, Failure::Tls(_))
        && state.background.certificates.iter().any(|it| it.not_after < state.seen.now)
}

fn finding(state: &State, Certificate { role, is_authority, source, not_after }: &Certificate) -> Finding {
    let left = not_after.duration_since(state.seen.now);
    let (severity, when) = match left.is_negative() {
        true => (Severity::Critical, format!("expired {} ago", span(left))),
        false => (Severity::Warning, format!("expires in {}", span(left))),
    };
    let message = format!("The {role} certificate {source} {when}, at {not_after:.0}.");
    let finding = Finding::new(severity, Code::CertificateExpiring, message);
    match (is_authority, state.background.can_renew) {
        (true, _) => finding.and("Renew it there, and then restart the members one at a time."),
        (false, true) => finding.run([state.name.command("certs renew", "")]),
        (false, false) => finding.and(
            "Renew it where it was issued. etcd reads it again for each new connection, with no restart.",
        ),
    }
}
