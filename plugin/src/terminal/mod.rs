//! What the user sees and types. Nothing here knows of etcd or Kubernetes.

mod duration;
pub(crate) mod error;
pub(crate) mod format;
mod jsonpath;
pub(crate) mod output;
pub(crate) mod progress;
pub(crate) mod prompt;
pub(crate) mod signal;
pub(crate) mod table;
pub(crate) mod words;

pub(crate) use duration::duration;
mod quantity;

pub(crate) use quantity::quantity;
