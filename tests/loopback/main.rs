//! Both programs, as built, against real etcd and a real API server on loopback addresses.

// The webhook, on StatefulSets.
mod demo;
mod detection;
mod helm;
mod history;
mod memory;
mod modes;
mod pods;
mod pvcs;
mod races;
mod replay;
mod server;
mod snapshots;
mod statefulsets;
mod stuck;
mod teardown;

// The plugin, on StatefulSets.
mod bad_input;
mod create;
mod ctl;
mod defrag;
mod diagnosis;
mod kubectl;
mod remove;
mod repair;
mod resume;
mod scale;
mod status;

// Both, on all that is not a plain StatefulSet.
mod endpoints;
mod etcdadm;
mod hosted;
mod joins;
mod kubeadm_control_plane;
mod layouts;
mod nodes;
mod passwords;
mod products;
mod rancher;

// What a release holds.
mod certs;
mod chart;
mod cluster_role;
mod dist;

// What the other tests rest on.
mod simulation;
