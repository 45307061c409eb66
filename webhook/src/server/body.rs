//! Reads an AdmissionReview, or as much of a bad one as an answer needs.

use std::fmt;

use axum::body::Body;
use etcd_guard_shared::gather::parsed_size;
use futures::StreamExt;

use kube::core::admission::{META_API_VERSION_V1, META_KIND, Operation};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use tokio::time::{Instant, timeout_at};

use super::limits::{Exceeded, MAX_BODY, Memory};
use crate::{
    report::answer::{Class, Verdict},
    request::Request,
};

/// The API server writes the uid within the first hundred bytes.
const UID_WITHIN: usize = 4096;

/// Its objects are held untyped, and copied on the way to their types.
const COPIES: usize = 2;
/// What each byte counts for until the whole body is there: the least that it will count for then.
const BYTE: usize = 8;

/// A review that cannot be judged. The API server treats an answer without its uid as a failed call.
pub(super) struct Unread {
    pub uid: Option<String>,
    pub verdict: Box<Verdict>,
}

pub(super) async fn read(body: Body, memory: &mut Memory, deadline: Instant) -> Result<Request, Unread> {
    let mut bytes = Vec::new();
    let received = timeout_at(deadline, receive(body, memory, &mut bytes)).await;
    received
        .unwrap_or_else(|_| Err(Verdict::overrun().into()))
        .and_then(|()| parse(&bytes).map_err(malformed))
        .map_err(|verdict| Unread { uid: salvage_uid(&bytes), verdict })
}

async fn receive(body: Body, memory: &mut Memory, bytes: &mut Vec<u8>) -> Result<(), Box<Verdict>> {
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(malformed)?;
        bytes.extend_from_slice(&chunk);
        let counted =
            if bytes.len() > MAX_BODY { Err(Exceeded::Body) } else { memory.grow(BYTE * chunk.len()) };
        if let Err(exceeded) = counted {
            bytes.truncate(UID_WITHIN);
            bytes.shrink_to_fit();
            memory.release();
            // A caller that is still sending would see a reset instead of our answer.
            while let Some(Ok(_)) = chunks.next().await {}
            return Err(Box::new(exceeded.into()));
        }
    }
    memory
        .grow((COPIES * parsed_size(bytes)).saturating_sub(BYTE * bytes.len()))
        .map_err(|exceeded| Box::new(exceeded.into()))
}

fn malformed(cause: impl fmt::Display) -> Box<Verdict> {
    Box::new(Verdict::new(Class::Malformed, &format!("etcd-guard cannot read this AdmissionReview: {cause}")))
}

fn parse(bytes: &[u8]) -> anyhow::Result<Request> {
    // kube's own envelope flattens its fields, which makes serde buffer them.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Envelope {
        api_version: String,
        kind: String,
        request: Request,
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
