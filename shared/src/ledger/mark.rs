//! What is known of the data's history. It has an annotation of its own, which an older release keeps as it is.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Mark {
    /// Of a linearizable read. It may be compared only with a read that began after the ledger was read.
    pub revision: Option<u64>,
    /// The IDs of the containers that were serving then.
    pub containers: BTreeSet<String>,
    /// The UIDs of the volumes, or else the hosts, whose data the user has chosen to give up.
    pub discarded: BTreeSet<String>,
}
