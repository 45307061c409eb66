//! Tests on a real four-node cluster with the chart installed. Run them with `make lab`.
//!
//! They run one at a time, in alphabetical order. That puts `static_pods` and `workload_cluster`, which take
//! control planes away, last.

mod harness;

mod chaos;
mod chart;
mod create;
mod disruptions;
mod layouts;
mod release;
mod repair;
mod scaling;
mod static_pods;
mod workload_cluster;
