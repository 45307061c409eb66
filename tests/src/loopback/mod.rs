//! Real etcd, kube-apiserver and kube-controller-manager on loopback addresses, with no root.
//!
//! A [`Level`] is one Kubernetes with a stand-in kubelet. Each test takes a [`Sandbox`] in it, and
//! starts etcd there from a [`Layout`] (a StatefulSet) or on [`Hosts`] (no Pods).

mod api;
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

pub use api::{Api, Reply};
pub use crds::ClusterApi;
pub use etcd_set::EtcdSet;
pub use etcdctl::{Etcdctl, Member};
pub use guard::{Guard, Replica};
pub use hosts::Hosts;
pub use layout::Layout;
pub use level::Level;
pub use pki::{Authority, Identity};
pub use sandbox::{Sandbox, owned_by};
