//! From what the user typed to one etcd that can be looked at.

pub(crate) mod endpoint_flags;
pub(crate) mod etcd;
pub(crate) mod file;
pub(crate) mod kubeconfig;
pub(crate) mod member;
pub(crate) mod name;
pub(crate) mod rbac;
pub(crate) mod target;
