//! From what the user typed to one etcd that can be looked at.

mod client;
pub(crate) mod endpoint_flags;
pub(crate) mod etcd;
mod exec_plugin;
pub(crate) mod file;
pub(crate) mod kubeconfig;
pub(crate) mod kubectl_flags;
pub(crate) mod member;
pub(crate) mod name;
mod node;
pub(crate) mod rbac;
pub(crate) mod target;
