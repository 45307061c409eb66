//! Putting the peers' Service back. That takes no quorum, and may be what brings it back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::quorum::Health;
use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::api::{ObjectMeta, Patch};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Consent, Report, event};
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::rbac::{self, Permission};
use crate::diagnosis::{Fault, PeerService};
use crate::terminal::error::Result;
use crate::terminal::progress::Progress;

/// Cluster DNS may remember for 30 s that a name did not exist.
const RETURN_TIME: Duration = Duration::from_secs(45);

/// The report on it and what was seen last, if there was anything to do.
pub(crate) async fn repair(
    context: &Context,
    etcd: &Etcd,
    consent: &Consent,
) -> Result<Option<(Report, Observation)>> {
    let Some(place) = etcd.in_kubernetes() else { return Ok(None) };
    let seen = etcd.look(&Scope::default()).await?.into_seen();
    let Some(service) = PeerService::of(&seen) else { return Ok(None) };
    let (Some(wanted), existing) = (&service.wanted, seen.topology.peer_service()) else { return Ok(None) };
    let verb = if existing.is_some() { "patch" } else { "create" };
    let report = Report {
        name: etcd.name.clone(),
        format: context.format,
        dry_run: consent.is_dry_run(),
        steps: vec![format!("{service}: {} it", if existing.is_some() { "correct" } else { "create" })],
        notes: Vec::from_iter(service.faults.contains(&Fault::NotHeadless).then(|| {
            "Its cluster IP goes, and its name then leads to the Pods. Clients that use that address must change.".to_owned()
        })),
        afterwards: Vec::new(),
    };
    report.show_plan();
    let services = Api::<Service>::namespaced(place.kube.clone(), place.target.namespace());
    if consent.asks_server() {
        rbac::require(
            &place.kube,
            [Permission::new(verb, &services, existing.map(|_| service.name.as_str()))],
        )
        .await?;
    }
    if consent.is_dry_run() {
        return Ok(Some((report, seen)));
    }
    consent.ask()?;
    event::record(etcd, &seen.topology, "repair").await;
    match existing {
        Some(existing) => correct(&services, existing, wanted).await?,
        None => {
            let metadata = ObjectMeta { name: Some(service.name.clone()), ..ObjectMeta::default() };
            api::create(&services, &Service { metadata, spec: Some(wanted.clone()), status: None }).await?;
        }
    }
    Ok(Some((report, await_members(etcd, &service).await?)))
}

async fn correct(services: &Api<Service>, existing: &Service, wanted: &ServiceSpec) -> Result<()> {
    let (name, spec) = (existing.name_any(), existing.spec.clone().unwrap_or_default());
    // A cluster IP can be given up only by way of this type. Unlike a delete, that keeps the object and its owners.
    if spec.cluster_ip.is_some_and(|address| !address.is_empty() && address != "None") {
        let detour = json!({"spec": {"type": "ExternalName", "externalName": "invalid", "clusterIP": null, "clusterIPs": null}});
        api::patch(services, &name, &Patch::Merge(detour)).await?;
    }
    // A merge keeps the labels that it does not name.
    let dropped = spec.selector.iter().flatten().map(|(key, _)| (key, None));
    let selector = BTreeMap::from_iter(
        dropped.chain(wanted.selector.iter().flatten().map(|(key, value)| (key, Some(value)))),
    );
    let patch = json!({"spec": {
        "type": "ClusterIP", "externalName": null, "clusterIP": "None",
        "publishNotReadyAddresses": true, "selector": selector, "ports": wanted.ports,
    }});
    Ok(api::patch(services, &name, &Patch::Merge(patch)).await.map(drop)?)
}

/// Members that could not find their peers must not be taken for broken ones.
async fn await_members(etcd: &Etcd, service: &PeerService) -> Result<Observation> {
    let (progress, started) = (Progress::new(), Instant::now());
    let hid_members =
        service.faults.iter().any(|fault| matches!(fault, Fault::Missing | Fault::WrongSelector));
    loop {
        let seen = etcd.look(&Scope::default()).await?.into_seen();
        if !hid_members
            || seen.cluster.count_voters(Health::Healthy) == seen.cluster.voter_count()
            || started.elapsed() > RETURN_TIME
        {
            progress.finish(true);
            return Ok(seen);
        }
        progress.step("Wait for the members to find each other".to_owned());
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
