//! Taking one step. Each is a single call or can be repeated, so a kill anywhere leaves something to carry on from.

use etcd_guard_shared::api::{self, ApiError};
use etcd_guard_shared::etcd::{Client, Failure};
use etcd_guard_shared::hosts::{DELETE_NEXT, Host, Layout};
use etcd_guard_shared::ledger::LedgerError;
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::{Health, MemberId, Step};
use kube::Api;
use kube::api::{DynamicObject, Patch};
use serde_json::json;

use super::lock::Lock;
use crate::error::Error;
use crate::etcd::Etcd;
use crate::joining::{self, Workload};

pub(crate) enum Setback {
    /// Worth another look, and another try.
    Passing(Error),
    Final(Error),
}

pub(super) struct Failed {
    pub setback: Setback,
    /// True only where that is certain.
    pub took_no_effect: bool,
}

pub(super) async fn take(
    etcd: &Etcd,
    lock: &Lock<'_>,
    seen: &Observation,
    step: &Step,
) -> Result<(), Failed> {
    let workload = || Workload::of(etcd, seen).ok_or_else(|| gone("the StatefulSet"));
    let host = |name: &str| seen.site.host(name).ok_or_else(|| gone(name));
    match step {
        Step::MoveLeader(to) => leader_client(seen)?.move_leader(to.id).await?,
        Step::Remove(who) => survivor_client(seen, who.id)?.remove(who.id).await?,
        Step::Promote(who) => leader_client(seen)?.promote(who.id).await?,
        Step::AddLearner(seat) => {
            if let Some(volume) = &host(seat)?.disk.uid {
                lock.note(|journal| journal.stale_volumes.extend([volume.clone()])).await?;
            }
            let peer_urls = joining::peer_urls(seen, seat).await.ok_or_else(|| gone("a peer URL"))?;
            leader_client(seen)?.add_learner(&peer_urls).await?;
        }
        Step::Invite(seat) => workload()?.invite(lock, host(seat)?).await?,
        Step::RestoreTemplate => workload()?.restore_template(lock).await?,
        Step::Reopen(seat) => workload()?.open(host(seat)?).await?,
        Step::Close(seat) => workload()?.close(host(seat)?).await?,
        Step::Wipe(seat) => workload()?.wipe(host(seat)?).await?,
        Step::Retire(name) | Step::DeleteMachine(name) => delete(machines(seen)?, host(name)?).await?,
        Step::MarkMachine(name) => {
            api::patch(
                machines(seen)?,
                name,
                &Patch::Merge(json!({"metadata": {"annotations": {DELETE_NEXT: "yes"}}})),
            )
            .await?;
        }
        Step::DeleteNode(seat) => {
            let (nodes, node) =
                seen.site.nodes.as_ref().zip(host(seat)?.node.as_ref()).ok_or_else(|| gone("the Node"))?;
            api::delete(nodes, &node.name, node.uid.as_deref().unwrap_or_default()).await?;
        }
        Step::Resize(size) => {
            seen.site.product.size_field().ok_or_else(|| gone("the owner"))?.write(*size).await?
        }
        Step::Wait(_) => {}
    }
    Ok(())
}

pub(crate) fn leader_client(seen: &Observation) -> Result<&Client, Failure> {
    let leader = seen.cluster.members.iter().find(|member| member.leader);
    let client = leader.and_then(|leader| seen.sighting(leader.id)?.client.as_ref());
    client.ok_or_else(|| Failure::Etcd("its leader cannot be reached".to_owned()))
}

/// A member that is asked to remove itself stops before it can answer.
fn survivor_client(seen: &Observation, leaving: MemberId) -> Result<&Client, Failure> {
    let survivors =
        seen.cluster.voters().filter(|voter| voter.id != leaving && voter.health == Health::Healthy);
    let client =
        survivors.max_by_key(|voter| voter.leader).and_then(|voter| seen.sighting(voter.id)?.client.as_ref());
    client.ok_or_else(|| Failure::Etcd("no other member can be reached".to_owned()))
}

fn machines(seen: &Observation) -> Result<&Api<DynamicObject>, Setback> {
    match &seen.site.layout {
        Layout::Machines(machines) => Ok(machines),
        _ => Err(gone("the Machine")),
    }
}

async fn delete(machines: &Api<DynamicObject>, machine: &Host) -> Result<(), ApiError> {
    api::delete(machines, &machine.name, machine.uid.as_deref().unwrap_or_default()).await
}

fn gone(what: &str) -> Setback {
    Setback::Final(Error::Failed(format!("the plan needs {what}, which is no longer there.")))
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Passing(error)
    }
}

impl From<LedgerError> for Setback {
    fn from(error: LedgerError) -> Self {
        Self::Passing(error.into())
    }
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        if error.is_forbidden() { Self::Final(error.into()) } else { Self::Passing(error.into()) }
    }
}

impl<E: Into<Setback>> From<E> for Failed {
    fn from(error: E) -> Self {
        Self { setback: error.into(), took_no_effect: false }
    }
}

impl From<Failure> for Failed {
    fn from(failure: Failure) -> Self {
        let error = Error::Failed(failure.to_string());
        let setback = match &failure {
            _ if failure.wants_login() => Setback::Final(
                error.and("Changing members takes etcd's root role. Use credentials that have it."),
            ),
            _ if failure.is_permanent() => Setback::Final(error),
            _ => Setback::Passing(error),
        };
        Self { setback, took_no_effect: !failure.is_ambiguous() }
    }
}
