//! How far a `restore` or `recover` has got. It is noted on the StatefulSet, in the very writes that stop and start it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use k8s_openapi::api::apps::v1::StatefulSet;
use serde::{Deserialize, Serialize};

use crate::MOST_MEMBERS;
use crate::metadata::annotation;

pub const RESTORE: &str = "etcd-guard.io/restore";

/// Stored, so a field is never renamed or given another meaning. Whoever may edit the StatefulSet can write it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    pub version: Version,
    pub command: Verb,
    pub stage: Stage,
    /// By the name of each Pod that is to run at the end.
    pub peer_urls: BTreeMap<String, Vec<String>>,
    /// The StatefulSet had `whenScaled: Delete`.
    pub deletes_claims: bool,
    /// `scale` had made `replicas` ours, so that an apply with another count conflicts.
    pub owns_replicas: bool,
    /// It had a quorum, of one history.
    pub was_serving: bool,
    pub was_contested: bool,
    /// The highest that anyone is known to have seen.
    pub revision: u64,
    pub undo_file: Option<PathBuf>,
    /// Known from `Stage::Restoring` on.
    pub source: Option<Source>,
    /// The Pods whose volumes hold it, whole.
    pub restored: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Version {
    #[default]
    #[serde(rename = "1")]
    One,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    #[default]
    Restore,
    Recover,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The members still run.
    #[default]
    Preparing,
    /// They are stopped, and their volumes are as they were.
    Saving,
    Restoring,
    Starting,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub file: PathBuf,
    /// SHA-256, in hexadecimal.
    pub checksum: String,
    pub token: String,
    pub bump: u64,
    /// The Pod whose volume it was read from, which is the last to be replaced.
    pub survivor: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("has an annotation {RESTORE} that this version cannot read.")]
pub struct Unreadable;

impl Restore {
    pub fn of(set: &StatefulSet) -> Result<Option<Self>, Unreadable> {
        let Some(text) = annotation(&set.metadata, RESTORE) else { return Ok(None) };
        let is_plausible = |it: &Self| (1..=MOST_MEMBERS).contains(&it.peer_urls.len());
        serde_json::from_str(text).ok().filter(is_plausible).map(Some).ok_or(Unreadable)
    }

    /// A Pod that started now would take writes that are then lost, or serve half a database.
    pub fn needs_it_stopped(&self) -> bool {
        matches!(self.stage, Stage::Saving | Stage::Restoring)
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Restore => "restore",
            Self::Recover => "recover",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn read(record: &Value) -> Result<Option<Restore>, Unreadable> {
        Restore::of(&from_value(json!({"metadata": {"annotations": {RESTORE: record.to_string()}}})).unwrap())
    }

    #[test]
    fn version_1_opens_whole_and_a_later_one_is_not_guessed_at() {
        let source =
            json!({"file": "/a.db", "checksum": "00ff", "token": "t", "bump": 7, "survivor": "etcd-0"});
        let mut frozen = json!({
            "version": "1", "command": "recover", "stage": "restoring", "peerUrls": {"etcd-0": ["http://etcd-0.etcd:2380"]},
            "deletesClaims": true, "ownsReplicas": true, "wasServing": true, "wasContested": true, "revision": 9, "undoFile": "/a.db",
            "source": source, "restored": ["etcd-0"],
        });
        assert_eq!(json!(read(&frozen).unwrap()), frozen);
        frozen["version"] = "2".into();
        assert_eq!(read(&frozen), Err(Unreadable));
    }
}
