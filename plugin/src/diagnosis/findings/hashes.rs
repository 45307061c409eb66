//! What `status --verify` has found.

use std::collections::BTreeMap;

use etcd_guard_shared::quorum::{Member, majority};

use super::finding::{Code, Finding, Severity};
use crate::diagnosis::State;
use crate::terminal::output::quoted;
use crate::terminal::words::series;

pub(super) fn finding(state: &State) -> Option<Finding> {
    let hashes = match state.background.hashes.as_ref()? {
        Ok(hashes) => hashes,
        Err(why) => {
            return Some(Finding::new(
                Severity::Warning,
                Code::NotVerified,
                format!("The members' keys were not compared: {why}."),
            ));
        }
    };
    let mut groups = BTreeMap::<_, Vec<&Member>>::new();
    for (id, hash) in hashes {
        groups.entry(hash.value).or_default().extend(state.seen.cluster.member(*id));
    }
    let revision = hashes.values().next().filter(|_| groups.len() > 1)?.revision;
    let finding = Finding::new(
        Severity::Critical,
        Code::HashMismatch,
        format!("The members hold different keys at revision {revision}."),
    );
    let finding = groups.iter().fold(finding, |finding, (hash, members)| {
        finding.and(format!("- {}: hash {hash}.", series(members.iter().map(|member| member.name.as_str()))))
    });

    let quorum = majority(state.seen.cluster.voter_count());
    let odd: Vec<_> = groups.values().filter(|members| members.len() < quorum).flatten().collect();
    Some(match odd.as_slice() {
        [odd] if hashes.len() > quorum => {
            let handle = quoted(&state.handle(odd));
            finding
                .run([state.name.command("snapshot save", &format!("{handle}.db --from {handle}"))])
                .or_replace(&format!("Save the keys of {}. Then", odd.name), state, odd)
        }
        _ => finding
            .and("No one member is the odd one. Save each with snapshot save --from, and look at the keys."),
    })
}
