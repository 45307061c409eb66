//! Kubernetes Events for denials and overrides, written off the request path.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta, Time},
};
use kube::{Api, api::PostParams};
use tokio::{sync::mpsc, time::timeout};
use tracing::warn;

use crate::metrics::Metrics;

const COMPONENT: &str = "etcd-guard";
const QUEUE: usize = 256;
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
/// The API server refuses a longer message.
const MAX_MESSAGE: usize = 1024;

#[derive(Debug)]
pub(crate) struct Note {
    pub subject: ObjectReference,
    pub reason: &'static str,
    pub message: String,
}

pub(crate) struct Recorder {
    queue: mpsc::Sender<Note>,
    metrics: Arc<Metrics>,
}

pub(crate) struct Writer {
    pub queue: mpsc::Receiver<Note>,
    metrics: Arc<Metrics>,
}

pub(crate) fn channel(metrics: Arc<Metrics>) -> (Recorder, Writer) {
    let (sender, receiver) = mpsc::channel(QUEUE);
    (Recorder { queue: sender, metrics: metrics.clone() }, Writer { queue: receiver, metrics })
}

impl Recorder {
    /// Never waits: an Event is worth less than a prompt answer.
    pub(crate) fn record(&self, mut note: Note) {
        note.message.truncate(note.message.floor_char_boundary(MAX_MESSAGE));
        if self.queue.try_send(note).is_err() {
            self.metrics.events_dropped.inc();
        }
    }
}

impl Writer {
    pub(crate) async fn run(mut self, kube: kube::Client) {
        let instance = std::env::var("HOSTNAME").unwrap_or_else(|_| COMPONENT.into());
        while let Some(note) = self.queue.recv().await {
            if let Err(error) = write(&kube, &instance, note).await {
                self.metrics.events_dropped.inc();
                warn!(error = format!("{error:#}"), "cannot write an Event");
            }
        }
    }
}

async fn write(kube: &kube::Client, instance: &str, note: Note) -> anyhow::Result<()> {
    // An Event about a cluster-scoped object may live only in `default` or `kube-system`.
    let events = Api::namespaced(kube.clone(), note.subject.namespace.as_deref().unwrap_or("kube-system"));
    let now = Timestamp::now();
    let event = Event {
        metadata: ObjectMeta { generate_name: Some(format!("{COMPONENT}-")), ..ObjectMeta::default() },
        involved_object: note.subject,
        type_: Some("Warning".into()),
        action: Some("Review".into()),
        reason: Some(note.reason.into()),
        message: Some(note.message),
        count: Some(1),
        event_time: Some(MicroTime(now)),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        source: Some(EventSource { component: Some(COMPONENT.into()), host: None }),
        reporting_component: Some(COMPONENT.into()),
        reporting_instance: Some(instance.into()),
        ..Event::default()
    };
    timeout(WRITE_TIMEOUT, events.create(&PostParams::default(), &event)).await.context("no answer")??;
    Ok(())
}
