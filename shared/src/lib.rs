//! What kubectl-etcd and etcd-guard share.

pub mod credentials;
pub mod spec;
