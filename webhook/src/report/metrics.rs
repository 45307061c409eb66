//! Prometheus metrics. Label values come from fixed lists, but for the callers, whose number is bounded.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::{fmt, time::Duration};

use etcd_guard_shared::names::is_name;

use prometheus_client::{
    encoding::{EncodeLabelSet, text},
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use super::answer::Class;
use crate::request::Request;

const RESOURCES: [&str; 14] = [
    "statefulsets",
    "statefulsets/scale",
    "pods",
    "pods/eviction",
    "pods/resize",
    "persistentvolumeclaims",
    "services",
    "secrets",
    "configmaps",
    "serviceaccounts",
    "namespaces",
    "machines",
    "nodes",
    Resource::OTHER.resource,
];
const MOST_CALLERS: usize = 64;
const BUCKETS: [f64; 11] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
pub(crate) struct Resource {
    resource: &'static str,
}

impl Resource {
    pub(crate) const OTHER: Self = Self { resource: "other" };

    pub(crate) fn of(request: &Request) -> Self {
        let asked = (request.resource.resource.as_str(), request.sub_resource.as_deref().unwrap_or(""));
        let known = RESOURCES.into_iter().find(|name| name.split_once('/').unwrap_or((name, "")) == asked);
        known.map_or(Self::OTHER, |resource| Self { resource })
    }
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Decided {
    resource: &'static str,
    outcome: &'static str,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Caller {
    caller: String,
}

pub(crate) struct Metrics {
    denials: Family<Caller, Counter>,
    callers: Mutex<BTreeSet<String>>,
    registry: Registry,
    decisions: Family<Decided, Counter>,
    durations: Family<Resource, Histogram>,
    blind: Counter,
    pub certificate_expiry: Gauge,
    pub certificate_errors: Counter,
    pub events_dropped: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("etcd_guard");
        macro_rules! register {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, metric.clone());
                metric
            }};
        }
        let metrics = Self {
            decisions: register!("decisions", "Reviews answered", Family::<Decided, Counter>::default()),
            denials: register!(
                "denials",
                "Denials, by the ServiceAccount that asked",
                Family::<Caller, Counter>::default()
            ),
            callers: Mutex::default(),
            durations: register!(
                "review_duration_seconds",
                "Time from the start of a review to its answer",
                Family::<Resource, Histogram>::new_with_constructor(|| Histogram::new(BUCKETS))
            ),
            blind: register!("blind_decisions", "Decisions made without reading etcd", <Counter>::default()),
            certificate_expiry: register!(
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires, or 0 before there is one",
                <Gauge>::default()
            ),
            certificate_errors: register!(
                "certificate_errors",
                "Failed attempts to load, renew or publish a certificate",
                <Counter>::default()
            ),
            events_dropped: register!("events_dropped", "Events that were not written", <Counter>::default()),
            registry,
        };
        // Prometheus's `increase` misses the first count of a series that did not start at zero.
        for resource in RESOURCES {
            for class in Class::ALL {
                drop(metrics.decisions.get_or_create(&Decided { resource, outcome: class.name() }));
            }
        }
        metrics
    }

    pub(crate) fn record(&self, resource: Resource, class: Class, blind: bool, took: Duration) {
        self.decisions.get_or_create(&Decided { resource: resource.resource, outcome: class.name() }).inc();
        self.durations.get_or_create(&resource).observe(took.as_secs_f64());
        if blind {
            self.blind.inc();
        }
    }

    pub(crate) fn record_denial(&self, user: &str) {
        let account = user.strip_prefix("system:serviceaccount:").and_then(|it| it.split_once(':'));
        let caller = match account.filter(|(namespace, name)| is_name(namespace) && is_name(name)) {
            Some((namespace, name)) => format!("{namespace}/{name}"),
            None if user == "system:kube-controller-manager" => "kube-controller-manager".to_owned(),
            None => "user".to_owned(),
        };
        let mut callers = self.callers.lock().unwrap_or_else(PoisonError::into_inner);
        if callers.len() < MOST_CALLERS {
            callers.insert(caller.clone());
        }
        let caller = if callers.contains(&caller) { caller } else { "other".to_owned() };
        self.denials.get_or_create(&Caller { caller }).inc();
    }

    pub(crate) fn encode(&self) -> Result<String, fmt::Error> {
        let mut page = String::new();
        text::encode(&mut page, &self.registry)?;
        Ok(page)
    }
}
