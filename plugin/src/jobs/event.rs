//! The Event that says who ran a command.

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

/// An Event that cannot be written must not hold up a repair, so that is only mentioned.
pub(crate) async fn record(etcd: &Etcd, topology: &Topology, command: &str) {
    let Some((place, subject)) = etcd.in_kubernetes().zip(topology.subject.as_ref()) else { return };
    let why = match tokio::time::timeout(PATIENCE, write(&place.kube, subject, command)).await {
        Ok(Ok(_)) => return,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server did not answer in time".to_owned(),
    };
    output::note(format_args!("No Event records this command: {}", why.lines().next().unwrap_or_default()));
}

async fn write(kube: &Client, subject: &ObjectReference, command: &str) -> Result<Event, ApiError> {
    // Only the API server knows whom a token or an exec plugin stands for.
    let review = api::create(&Api::all(kube.clone()), &SelfSubjectReview::default()).await?;
    let user = review.status.and_then(|status| status.user_info?.username).unwrap_or_default();
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta { generate_name: Some(format!("{FIELD_MANAGER}.")), ..ObjectMeta::default() },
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
