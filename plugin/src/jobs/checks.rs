//! What a plan needs from the user, checked before its first write.

use etcd_guard_shared::etcd::Version;
use etcd_guard_shared::quorum::Step;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;

use crate::connect::rbac::{self, Permission};
use crate::drivers::Observed;
use crate::snapshot::Snapshot;
use crate::terminal::error::Result;

pub(super) fn may_delete_data(at: Observed<'_>, steps: &[Step], delete_data: bool) -> Result<()> {
    let pvcs = at.driver().deleted_pvcs(at.seen, steps);
    let wiped = at.driver().wiped_in_place(at.seen, steps);
    if !delete_data && !wiped.is_empty() {
        let refusal = at.etcd.name.refusal(format!("would have the hostPath of {} wiped.", wiped.join(", ")));
        return Err(refusal.and("To allow that, add --delete-data."));
    }
    if delete_data || pvcs.is_empty() {
        return Ok(());
    }
    let noun = if pvcs.len() == 1 { "PVC" } else { "PVCs" };
    let refusal =
        at.etcd.name.refusal(format!("would have {noun} {} deleted, with the data.", pvcs.join(", ")));
    Err(refusal.and("To allow that, add --delete-data."))
}

pub(super) async fn has_permissions(at: Observed<'_>, steps: &[Step]) -> Result<()> {
    let Some(place) = at.etcd.in_kubernetes() else { return Ok(()) };
    let leases = Api::<Lease>::namespaced(place.kube.clone(), place.target.namespace());
    let for_lock = [
        Permission::new("create", &leases, None),
        Permission::new(
            "update",
            &leases,
            Some(&at.seen.topology.shared_ledger().unwrap_or(&place.target).lease_name()),
        ),
    ];
    rbac::require(&place.kube, for_lock.into_iter().chain(steps.iter().flat_map(|step| at.permissions(step))))
        .await
}

/// Writing our own journal would lose what that command has yet to undo.
pub(super) fn knows_journal(at: Observed<'_>) -> Result<()> {
    if !at.seen.ledger.has_foreign_journal() {
        return Ok(());
    }
    let refusal =
        at.etcd.name.refusal("has an unfinished command that this version of the plugin cannot read.");
    Err(refusal
        .and("Upgrade the plugin, and finish it with: ".to_owned() + &at.etcd.name.command("repair", "")))
}

/// For a command that changes no member, and so must not take the place of one that does. True if it was interrupted itself.
pub(super) fn resumes_or_is_alone(at: Observed<'_>, verb: &str) -> Result<bool> {
    knows_journal(at)?;
    super::restore::check_none_is_unfinished(&at.etcd.name, &at.seen.topology)?;
    match &at.seen.ledger.journal {
        Some(journal) if !journal.goal.tasks.is_empty() || journal.template.is_some() => {
            let refusal = at.etcd.name.refusal(format!("has an unfinished `{}`.", journal.command));
            Err(refusal.and(format!("Finish it first: {}", at.etcd.name.command("repair", ""))))
        }
        journal => Ok(journal.as_ref().is_some_and(|journal| journal.command.starts_with(verb))),
    }
}

/// etcdutl restores a newer release's file without a word, and the member then refuses to start on it.
pub(super) fn can_open(at: Observed<'_>, snapshot: &Snapshot) -> Result<()> {
    let image = at
        .seen
        .topology
        .hosts
        .iter()
        .find_map(|host| Version::of_image(host.template()?.container.image.as_ref()?));
    let running = at.seen.members.iter().find_map(|member| Version::parse(&member.status.as_ref()?.version));
    match snapshot.contents.storage_version.zip(image.or(running)) {
        Some((stored, own)) if stored > own.minor() => Err(at
            .etcd
            .name
            .refusal(format!("runs {own}, and cannot open a snapshot that {}.{} wrote.", stored.0, stored.1))
            .and("Restore it into an etcd of that release, or a later one.")),
        _ => Ok(()),
    }
}
