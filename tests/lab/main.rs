//! Tests on a real cluster with the chart installed. Run them with `make lab`.

/// Each of these keeps to its namespace, so they run side by side.
mod shared {
    mod certs;
    mod chaos;
    mod create;
    mod disruptions;
    mod history;
    mod joins;
    mod layouts;
    mod release;
    mod repair;
    mod restarts;
    mod restore;
    mod scaling;
    mod tutorial;
}

/// These touch nodes or the chart. They run after the others, one at a time and in alphabetical order, which
/// puts those that add control planes, and take them away, last.
mod exclusive {
    mod chart;
    mod drain;
    mod static_pods;
    mod workload_cluster;
}
