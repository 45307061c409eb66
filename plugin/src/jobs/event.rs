//! The Event that says who ran a command.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use etcd_guard_shared::api::{self, ApiError, FIELD_MANAGER};
use etcd_guard_shared::hosts::Topology;
use etcd_guard_shared::printable;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use kube::{Api, Client};

use crate::connect::etcd::Etcd;
use crate::terminal::output;

const REASON: &str = "CommandRun";
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) async fn record(etcd: &Etcd, topology: &Topology, command: &str) {
    record_for(etcd, topology, command, Timestamp::now().as_nanosecond()).await;
}

/// For what a script runs in a loop, which would bury the other Events: one for each user, command and clock hour.
pub(crate) async fn record_hourly(etcd: &Etcd, topology: &Topology, command: &str) {
    record_for(etcd, topology, command, (Timestamp::now().as_second() / 3600).into()).await;
}

/// An Event that cannot be written must not hold up a repair, so that is only mentioned.
async fn record_for(etcd: &Etcd, topology: &Topology, command: &str, period: i128) {
    let Some((place, subject)) = etcd.in_kubernetes().zip(topology.subject.as_ref()) else { return };
    let why = match tokio::time::timeout(PATIENCE, write(&place.kube, subject, command, period)).await {
        Ok(Ok(_)) => return,
        Ok(Err(error)) if error.is_conflict() => return,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server did not answer in time".to_owned(),
    };
    output::note(format_args!("No Event records this command: {}", why.lines().next().unwrap_or_default()));
}

async fn write(
    kube: &Client,
    subject: &ObjectReference,
    command: &str,
    period: i128,
) -> Result<Event, ApiError> {
    // Only the API server knows whom a token or an exec plugin stands for.
    let review = api::create(&Api::all(kube.clone()), &SelfSubjectReview::default()).await?;
    let user = review.status.and_then(|status| status.user_info?.username).unwrap_or_default();
    let mut name = DefaultHasher::new();
    (&subject.uid, &user, command, period).hash(&mut name);
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta {
            name: Some(format!("{FIELD_MANAGER}.{:016x}", name.finish())),
            ..ObjectMeta::default()
        },
        involved_object: subject.clone(),
        type_: Some("Normal".to_owned()),
        reason: Some(REASON.to_owned()),
        message: Some(printable(&format!("{user} ran: kubectl etcd {command}"))),
        source: Some(EventSource { component: Some(FIELD_MANAGER.to_owned()), host: None }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        count: Some(1),
        ..Event::default()
    };
    // Kubernetes keeps the Events of cluster-wide objects in `default`.
    api::create(&Api::namespaced(kube.clone(), subject.namespace.as_deref().unwrap_or("default")), &event)
        .await
}
