//! Kubernetes Events for denials and overrides, written off the request path.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{self, Event, EventType, Reporter};
use tokio::{sync::mpsc, time::timeout};
use tracing::warn;

use super::metrics::Metrics;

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
        let reporter = Reporter { controller: COMPONENT.into(), instance: std::env::var("HOSTNAME").ok() };
        while let Some(note) = self.queue.recv().await {
            if let Err(error) = write(&kube, &reporter, note).await {
                self.metrics.events_dropped.inc();
                warn!(error = format!("{error:#}"), "cannot write an Event");
            }
        }
    }
}

async fn write(kube: &kube::Client, reporter: &Reporter, note: Note) -> anyhow::Result<()> {
    let event = Event {
        type_: EventType::Warning,
        action: "Review".into(),
        reason: note.reason.into(),
        note: Some(note.message),
        secondary: None,
    };
    // A recorder that is kept folds all denials on one object into the first, and so loses who asked for what.
    let recorder = events::Recorder::new(kube.clone(), reporter.clone());
    Ok(timeout(WRITE_TIMEOUT, recorder.publish(&event, &note.subject)).await.context("no answer")??)
}
