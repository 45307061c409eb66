//! The evidence on which an etcd is no longer guarded.

/// Each is something that was read. Failing to read is never one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Teardown {
    NamespaceDeleting,
    /// Its StatefulSet or Cluster is being deleted, and takes the hosts along.
    Deleting,
    /// Its StatefulSet has gone, and every Pod still names that as its owner.
    PodsBeingCollected,
    OwnerDeleting,
    /// The API server says that the owner which it refers to does not exist.
    OwnerGone,
    /// Its owner asks for no members.
    Hibernating,
    /// Its product's own restore or recovery is under way.
    Restoring,
    /// It has never had a quorum, so there is nothing to lose.
    NotInitialized,
}
