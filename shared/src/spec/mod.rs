//! What a Pod's spec says about the etcd member in it.
//!
//! Tenants write these specs, so every size and count here has a bound, and what cannot be worked out is
//! reported as not known rather than as an error.

mod bootstrap;
mod config_file;
mod detect;
mod environment;
mod files;
#[cfg(test)]
pub(crate) mod fixtures;
mod inherited;
mod join;
mod launch;
mod listener;
mod needs;
mod pod;
mod setting;
mod settings;
mod shell;
mod sources;
mod statefulset;
mod storage;
#[cfg(test)]
mod tests;
mod url;

#[doc(hidden)]
pub use bootstrap::StateSource;
pub(crate) use detect::etcd_container;
pub(crate) use environment::{Environment, known};
pub(crate) use files::{File, mounted_objects, read_file};
#[doc(hidden)]
pub use inherited::{Inherited, Uninheritable};
pub use join::{CannotJoin, FieldEdit, join_edits};
pub(crate) use listener::Via;
pub(crate) use needs::missing;
pub(crate) use pod::{is_static, pod_of};
pub(crate) use setting::Setting;
pub use settings::Settings;
pub use sources::SecretAccess;
pub(crate) use sources::{Object, SourceError, Sources};
pub(crate) use statefulset::labels_of;
#[doc(hidden)]
pub use statefulset::{deletes_claims_when_deleted, is_observed};
pub use statefulset::{deletes_claims_when_scaled, etcd_container_of, ordinals, split_ordinal};
pub use storage::EphemeralKind;
pub(crate) use storage::{Storage, data_place, host_directories, node_selector, other_claims, storage};
pub use url::{InvalidUrl, Url};
