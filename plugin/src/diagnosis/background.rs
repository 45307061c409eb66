//! What only findings need. Each part is empty where it was not read.

use std::collections::BTreeMap;
use std::fmt;

use etcd_guard_shared::etcd::Hash;
use etcd_guard_shared::quorum::MemberId;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use serde::Serialize;

const RENEW_WITHIN: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Default)]
pub(crate) struct Background {
    pub certificates: Vec<Certificate>,
    /// Whether `certs renew` would issue them again.
    pub can_renew: bool,
    /// The plugin that is changing this etcd right now.
    pub lock_holder: Option<String>,
    /// The ResourceQuota that has no room for the ledger's Lease.
    pub full_quota: Option<String>,
    /// Warnings about the StatefulSet, and the Pods that are in trouble.
    pub events: Vec<Event>,
    /// By host, for members that are not healthy.
    pub logs: BTreeMap<String, String>,
    /// The number of the last revision that every Pod ran, while another is being rolled out.
    pub settled_revision: Option<i64>,
    /// The revision before the template's, if its liveness or startup probe was another.
    pub revision_before_probes: Option<i64>,
    pub guarding: Option<Guarding>,
    /// With `--verify`: the hashes, or why they could not be compared.
    pub hashes: Option<Result<Hashes, String>>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Certificate {
    /// `server`, `peer`, `client` or `CA`.
    pub role: &'static str,
    pub is_authority: bool,
    /// Such as `in Secret tls, key tls.crt`.
    pub source: String,
    pub not_after: Timestamp,
}

/// What the webhook's configuration means for one etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Guarding {
    Yes,
    WarnOnly,
    Overridden,
    No,
}

/// All of the same revisions.
pub(crate) type Hashes = BTreeMap<MemberId, Hash>;

impl Certificate {
    pub(crate) fn is_due(&self, now: Timestamp) -> bool {
        self.not_after.duration_since(now) < RENEW_WITHIN
    }
}

impl fmt::Display for Guarding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
