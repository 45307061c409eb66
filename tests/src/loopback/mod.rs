//! Real etcd, kube-apiserver and kube-controller-manager on loopback addresses, with no root.
//!
//! A [`Level`] is one Kubernetes with a simulated kubelet. Each test takes a [`Sandbox`] in it, and
//! starts etcd there from a [`Layout`] (a StatefulSet) or on [`Hosts`] (no Pods).

pub mod cluster_api;
mod control_plane;
mod crds;
mod etcd_set;
mod etcdctl;
mod guard;
mod hosts;
mod kubelet;
mod layout;
mod level;
mod network;
mod pki;
mod process;
mod sandbox;

pub use crds::ClusterApi;
pub use etcd_set::EtcdSet;
pub use etcdctl::Etcdctl;
pub use guard::{Guard, Replica};
pub use hosts::Hosts;
pub use layout::Layout;
pub use level::Level;
pub use pki::{Authority, Identity};
pub use sandbox::{Sandbox, owned_by};
