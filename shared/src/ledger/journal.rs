//! What a plugin command writes down before it acts, so that another run can finish it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::quorum::Goal;
use crate::spec::FieldEdit;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    /// The verb and its argument, such as `replace etcd-1`.
    pub command: String,
    pub goal: Goal,
    /// UIDs of volumes that former members wrote. Once a learner is listed on the seat, nothing else tells.
    #[serde(default)]
    pub stale_volumes: BTreeSet<String>,
    #[serde(default)]
    pub template: Option<BorrowedTemplate>,
}

/// How to give a StatefulSet its own template back after a join.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BorrowedTemplate {
    /// The revision that every Pod had, and must have again if none is to restart.
    pub revision: String,
    /// Oldest first. A path has one edit for each member that joined.
    pub edits: Vec<FieldEdit>,
    /// `metadata.managedFields` as it was.
    #[serde(default)]
    pub managers: Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry>,
}
