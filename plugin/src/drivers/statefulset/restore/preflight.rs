//! Whether a restore would work, asked before anything is changed.

use etcd_guard_shared::api::{self, FIELD_MANAGER};
use etcd_guard_shared::hosts::restore::{Restore, Stage, Verb};
use etcd_guard_shared::hosts::{Process, deletes_claims_when_scaled};
use etcd_guard_shared::quorum::SeatState;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde_json::json;

use super::{Restorer, seeds, workload};
use crate::connect::rbac::{self, Permission};
use crate::drivers::Observed;
use crate::drivers::statefulset::seed::rehearse;
use crate::drivers::statefulset::{peer_urls, preflight};
use crate::terminal::error::Result;

impl Restorer<'_> {
    /// What must be known later, and will not show once the members are stopped.
    pub(crate) fn begin(&self, at: Observed<'_>, command: Verb) -> Result<Restore> {
        let (seen, name) = (at.seen, &at.etcd.name);
        if seen.topology.hosts.iter().any(|host| host.is_sibling) {
            return Err(name.refusal("spans several StatefulSets, and only one can be restored.\nRestore the snapshot into a new etcd."));
        }
        let mut restore = Restore { command, ..Restore::default() };
        for host in seen.topology.hosts.iter().filter(|host| host.state == SeatState::Open) {
            let unknown = || {
                name.refusal(format!("does not show the peer URL of {}.\nSet ETCD_INITIAL_ADVERTISE_PEER_URLS in `env`, in place of the flag.", host.name))
            };
            restore.peer_urls.insert(host.name.clone(), peer_urls::kept(seen, host).ok_or_else(unknown)?);
        }
        if restore.peer_urls.is_empty() {
            return Err(name.refusal("has 0 replicas, so its size is not known.\nRaise them first."));
        }
        let was_contested = seen.history.contest.is_some();
        Ok(Restore {
            deletes_claims: deletes_claims_when_scaled(&self.set),
            owns_replicas: self.set.managed_fields().iter().any(|entry| {
                entry.manager.as_deref() == Some(FIELD_MANAGER)
                    && json!(entry.fields_v1).pointer("/f:spec/f:replicas").is_some()
            }),
            was_serving: seen.cluster.has_quorum() && seen.blind.is_none() && !was_contested,
            was_contested,
            revision: seen.highest_revision(),
            ..restore
        })
    }

    /// `saves`: the present data is to be read.
    pub(crate) async fn check(&self, at: Observed<'_>, restore: &Restore, saves: bool) -> Result<()> {
        let (workload, name) = (workload(at.wiping_with(self.wipe_image))?, &at.etcd.name);
        let mut rehearsed = Vec::new();
        for seed in seeds(&workload, restore.peer_urls.keys()).await? {
            let seat = seed.seat;
            let refusal = |why: &str| name.refusal(format!("cannot have {} restored: {why}", seat.name));
            preflight::can_be_filled(&workload, seat).map_err(|why| refusal(&why))?;
            if seat.disk.is_ephemeral() || seed.data_dir().is_empty() {
                return Err(refusal(
                    "its data directory is on no volume that outlives its Pod.\nRestore the snapshot into a new etcd.",
                ));
            }
            let is_last_chance =
                seat.disk.is_terminating() && matches!(seat.process, Process::Running { .. });
            if saves && restore.stage == Stage::Preparing && !restore.was_serving && is_last_chance {
                let save = name.command("snapshot save", &format!("survivor.db --from {}", seat.name));
                return Err(refusal(&format!(
                    "its PVC is being deleted, so its data would go with its Pod.\nSave it, and restore that with --no-backup: {save}"
                )));
            }
            for (claim, _) in seat.disk.claims().filter(|_| self.wipe_image.is_none()) {
                if api::get(&workload.claims, claim).await?.is_some_and(|claim| is_bound_by_hand(&claim)) {
                    return Err(refusal(&format!(
                        "no provisioner made the volume of PVC {claim}, so a new PVC might get none.\nTo wipe the volumes in place, name an image that has `rm`, such as busybox, with --wipe-image."
                    )));
                }
            }
            let pod = seed.receiving(self.wipe_image);
            rehearsed.push((seed, pod));
        }
        rehearse(&workload, &rehearsed)
            .await
            .map_err(|why| name.refusal(format!("cannot be restored: {why}")))
    }

    pub(crate) async fn check_permissions(&self, at: Observed<'_>, restore: &Restore) -> Result<()> {
        let workload = workload(at)?;
        let service = restore.peer_urls.values().find_map(|urls| workload.hiding_service(urls));
        let on_objects = ["create", "delete"].into_iter().flat_map(|verb| {
            [Permission::new(verb, &self.pods, None), Permission::new(verb, &workload.claims, None)]
        });
        let in_pods =
            ["exec", "log", "portforward"].map(|part| Permission::new("get", &self.pods, None).on(part));
        let all = on_objects.chain(in_pods).chain([Permission::new(
            "patch",
            &self.sets,
            Some(&self.set.name_any()),
        )]);
        rbac::require(
            workload.kube,
            all.chain(service.map(|it| Permission::new("patch", &workload.services, Some(&it.name_any())))),
        )
        .await
    }
}

fn is_bound_by_hand(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_some())
        && !claim.annotations().keys().any(|key| key.ends_with("kubernetes.io/storage-provisioner"))
}
