//! What a plan needs from the user, checked before its first write.

use etcd_guard_shared::hosts::{Layout, deletes_claims_when_scaled};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::Step;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;

use super::ChangeFlags;
use crate::error::Result;
use crate::etcd::Etcd;
use crate::joining::Workload;
use crate::rights::{self, Right};

/// The claims that these steps delete, themselves or through `whenScaled: Delete`.
pub(super) fn doomed_claims<'a>(seen: &'a Observation, steps: &[Step]) -> Vec<&'a str> {
    let closing_deletes = seen
        .site
        .statefulset()
        .and_then(|layout| layout.set.as_ref())
        .is_some_and(deletes_claims_when_scaled);
    let dooms = |seat: &str, position: Option<usize>| {
        steps.iter().any(|step| match step {
            Step::Wipe(name) => name == seat,
            Step::Close(name) => closing_deletes && name == seat,
            Step::Resize(size) => closing_deletes && position >= Some(*size),
            _ => false,
        })
    };
    let doomed =
        seen.site.hosts.iter().filter(|host| host.disk.uid.is_some() && dooms(&host.name, host.position));
    doomed.filter_map(|host| host.disk.claim()).collect()
}

pub(super) fn may_delete_data(
    etcd: &Etcd,
    seen: &Observation,
    steps: &[Step],
    flags: &ChangeFlags,
) -> Result<()> {
    let claims = doomed_claims(seen, steps);
    if flags.delete_data || claims.is_empty() {
        return Ok(());
    }
    let noun = if claims.len() == 1 { "claim" } else { "claims" };
    Err(etcd
        .refusal(format!("would have {noun} {} deleted, with the data.", claims.join(", ")))
        .and("To allow that, add --delete-data."))
}

pub(super) async fn has_rights(etcd: &Etcd, seen: &Observation, steps: &[Step]) -> Result<()> {
    let Some(place) = etcd.in_kubernetes() else { return Ok(()) };
    let leases = Api::<Lease>::namespaced(place.kube.clone(), place.target.namespace());
    let mut needed = vec![
        Right::new("create", &leases, None),
        Right::new("update", &leases, Some(&place.target.lease_name())),
    ];
    let workload = Workload::of(etcd, seen);
    for step in steps {
        needed.extend(workload.iter().flat_map(|workload| workload.rights(step)));
        needed.extend(match (step, &seen.site.layout) {
            (Step::Retire(name) | Step::DeleteMachine(name), Layout::Machines(machines)) => {
                Some(Right::new("delete", machines, Some(name)))
            }
            (Step::MarkMachine(name), Layout::Machines(machines)) => {
                Some(Right::new("patch", machines, Some(name)))
            }
            (Step::DeleteNode(name), Layout::ControlPlane) => {
                seen.site.nodes.as_ref().map(|nodes| Right::new("delete", nodes, Some(name)))
            }
            (Step::Resize(_), _) => seen
                .site
                .product
                .size_field()
                .map(|field| field.object())
                .map(|(api, name)| Right::new("patch", api, name)),
            _ => None,
        });
    }
    rights::require(&place.kube, needed).await
}
