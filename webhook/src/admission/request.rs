//! Reads an AdmissionReview, or as much of a bad one as an answer needs.

use std::fmt;

use axum::body::Body;
use futures::StreamExt;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::admission::{META_API_VERSION_V1, META_KIND, Operation};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use tokio::time::{Instant, timeout_at};

use super::{
    Review,
    answer::{Class, Finding},
    limits::Memory,
};

/// The API server writes the uid within the first hundred bytes.
const UID_WITHIN: usize = 4096;

/// A review that cannot be judged. The API server treats an answer without its uid as a failed call.
pub(super) struct Unread {
    pub uid: Option<String>,
    pub finding: Box<Finding>,
}

pub(super) async fn read(body: Body, memory: &mut Memory<'_>, deadline: Instant) -> Result<Review, Unread> {
    let mut bytes = Vec::new();
    let received = timeout_at(deadline, receive(body, memory, &mut bytes)).await;
    received
        .unwrap_or_else(|_| Err(Finding::overrun().into()))
        .and_then(|()| parse(&bytes).map_err(malformed))
        .map_err(|finding| Unread { uid: salvage_uid(&bytes), finding })
}

async fn receive(body: Body, memory: &mut Memory<'_>, bytes: &mut Vec<u8>) -> Result<(), Box<Finding>> {
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(malformed)?;
        bytes.extend_from_slice(&chunk);
        if let Err(exceeded) = memory.grow(chunk.len()) {
            bytes.truncate(UID_WITHIN);
            bytes.shrink_to_fit();
            memory.release();
            // A caller that is still sending would see a reset instead of our answer.
            while let Some(Ok(_)) = chunks.next().await {}
            return Err(Box::new(exceeded.into()));
        }
    }
    Ok(())
}

fn malformed(cause: impl fmt::Display) -> Box<Finding> {
    Box::new(Finding::new(Class::Malformed, &format!("etcd-guard cannot read this AdmissionReview: {cause}")))
}

fn parse(bytes: &[u8]) -> anyhow::Result<Review> {
    // kube's own envelope flattens its fields, which makes serde buffer them.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Envelope {
        api_version: String,
        kind: String,
        request: Review,
    }

    let Envelope { api_version, kind, request } = serde_json::from_slice(bytes)?;
    anyhow::ensure!(
        api_version == META_API_VERSION_V1 && kind == META_KIND,
        "expected an {META_KIND} of {META_API_VERSION_V1}"
    );
    anyhow::ensure!(!request.uid.is_empty(), "its uid is empty");
    // Without its object, a change to an etcd would look unrelated.
    let operation = &request.operation;
    let needs_new = matches!(operation, Operation::Create | Operation::Update);
    let needs_old = matches!(operation, Operation::Update | Operation::Delete);
    anyhow::ensure!(!needs_new || request.object.is_some(), "`object` is missing");
    anyhow::ensure!(!needs_old || request.old_object.is_some(), "`oldObject` is missing");
    Ok(request)
}

/// Finds `request.uid` even if the JSON is cut off or broken after it.
fn salvage_uid(bytes: &[u8]) -> Option<String> {
    let mut found = None;
    let seek = Seek { path: &["request", "uid"], found: &mut found };
    let _ = seek.deserialize(&mut serde_json::Deserializer::from_slice(bytes));
    found.filter(|uid| !uid.is_empty())
}

/// Stores the string at `path` as soon as the parser passes it.
struct Seek<'a> {
    path: &'a [&'a str],
    found: &'a mut Option<String>,
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            *self.found = Some(String::deserialize(deserializer)?);
            return Ok(());
        }
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match self.path {
                [wanted, path @ ..] if key == *wanted => {
                    map.next_value_seed(Seek { path, found: self.found })?
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// The deletion of a collection leaves `request.name` empty.
pub(super) fn name(request: &Review) -> &str {
    let object = request.old_object.as_ref().or(request.object.as_ref());
    object.and_then(|object| object.metadata.name.as_deref()).unwrap_or(&request.name)
}

pub(super) fn is_eviction(request: &Review) -> bool {
    request.sub_resource.as_deref() == Some("eviction")
}

/// `kubectl drain --dry-run=server` says so only inside the Eviction.
pub(crate) fn is_dry_run(request: &Review) -> bool {
    let hidden = request.object.as_ref().and_then(|object| object.data.pointer("/deleteOptions/dryRun/0"));
    request.dry_run || (is_eviction(request) && hidden.is_some())
}

/// For example, `Update statefulsets/scale etcd by alice`.
pub(super) fn describe(request: &Review) -> String {
    let subresource = request.sub_resource.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
    let user = request.user_info.username.as_deref().unwrap_or("an unknown user");
    format!("{:?} {}{subresource} {} by {user}", request.operation, request.resource.resource, name(request))
}

pub(super) fn reference(request: &Review) -> ObjectReference {
    let metadata = request.old_object.as_ref().or(request.object.as_ref()).map(|object| &object.metadata);
    ObjectReference {
        api_version: Some(request.kind.api_version()),
        kind: Some(request.kind.kind.clone()),
        namespace: metadata.and_then(|metadata| metadata.namespace.clone()),
        name: Some(name(request).into()),
        uid: metadata.and_then(|metadata| metadata.uid.clone()),
        ..ObjectReference::default()
    }
}
