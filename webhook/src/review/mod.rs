//! Turns a request into a [`Decision`]. One file for each resource says what its requests would change, as an
//! [`effect`]; [`decide`] observes, judges and reserves for them all.

mod batch;
mod budget;
mod decide;
mod effect;
mod look;
mod machine;
mod namespace;
mod node;
mod pod;
mod pvc;
mod release;
mod rollout;
mod service;
mod statefulset;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use etcd_guard_shared::facts::Location;
use etcd_guard_shared::gather::{Meter, Prober, Reader, Recent};
use etcd_guard_shared::hosts::{CLUSTER_GROUP, Target};
use etcd_guard_shared::ledger::Store;
use etcd_guard_shared::spec::SecretAccess;
use kube::core::DynamicObject;
use kube::core::admission::Operation;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use self::batch::Batches;
use self::look::Shared;
use crate::report::decision::{Decision, Outcome};
use crate::request::Request;

/// Leaves time to answer within the 3 s that the API server allows.
const DEADLINE: Duration = Duration::from_millis(2600);

/// While one is held, the memory of the review that took it stays counted.
pub(crate) type Charge = Arc<dyn Send + Sync>;

pub(crate) struct Options {
    pub strict: bool,
    pub secrets: bool,
    pub meter: Meter,
    pub charge: fn() -> Charge,
}

pub(crate) struct Guard {
    kube: kube::Client,
    reader: Reader,
    prober: Prober,
    stores: Recent<Store>,
    /// By the etcd, and whose ledger it uses.
    batches: Batches<(Target, Target), Shared>,
    charge: fn() -> Charge,
    strict: bool,
}

/// One request under review.
struct Review<'a> {
    guard: &'a Guard,
    request: &'a Request,
    deadline: Instant,
}

/// We could not learn whether the request touches an etcd.
struct Undecided(String);

type Reviewed = Result<Decision, Undecided>;

impl Guard {
    pub(crate) fn new(kube: kube::Client, options: Options) -> Self {
        let secrets = if options.secrets { SecretAccess::Allowed } else { SecretAccess::Forbidden };
        let reader =
            Reader::new(kube.clone(), Location::Inside, secrets).metered(options.meter).without_namespaces();
        Self {
            kube,
            reader,
            prober: Prober::new(Location::Inside),
            stores: Recent::default(),
            batches: Batches::new(),
            charge: options.charge,
            strict: options.strict,
        }
    }

    pub(crate) async fn review(&self, request: &Request) -> Decision {
        use Operation::{Create, Delete, Update};
        let review = Review { guard: self, request, deadline: Instant::now() + DEADLINE };
        let resource = (request.resource.group.as_str(), request.resource.resource.as_str());
        let subresource = request.sub_resource.as_deref().unwrap_or_default();
        let reviewed = match (resource, subresource, &request.operation) {
            (("apps", "statefulsets"), "", Create | Update) => statefulset::write(&review).await,
            (("apps", "statefulsets"), "scale", Update) => statefulset::scale(&review).await,
            (("apps", "statefulsets"), "", Delete) => statefulset::delete(&review).await,
            (("", "pods"), "", Delete) => pod::delete(&review).await,
            (("", "pods"), "" | "resize", Update) => pod::update(&review).await,
            (("", "pods"), "eviction", Create) => pod::evict(&review).await,
            (("", "persistentvolumeclaims"), "", Delete) => pvc::delete(&review).await,
            (("", "services"), "", Delete) => service::delete(&review).await,
            (("", "secrets" | "configmaps"), "", Update) => Box::pin(release::record(&review)).await,
            (("", "secrets" | "configmaps" | "serviceaccounts"), "", Delete) => {
                release::delete_part(&review).await
            }
            (("", "namespaces"), "", Delete) => namespace::delete(&review).await,
            (("", "nodes"), "", Delete) => node::delete(&review).await,
            (("", "nodes"), "", Update) => node::update(&review).await,
            ((CLUSTER_GROUP, "machines"), "", Delete) => machine::delete(&review).await,
            _ => unrelated(),
        };
        reviewed.unwrap_or_else(|Undecided(why)| Outcome::Undecided(why).into())
    }
}

impl Review<'_> {
    fn namespace(&self) -> &str {
        self.request.namespace.as_deref().unwrap_or_default()
    }

    fn new_object<K: DeserializeOwned>(&self) -> Result<K, Undecided> {
        parse("object", self.request.object.as_ref())
    }

    /// Its name is the one to go by: a delete of a whole collection names nothing in the request.
    fn old_object<K: DeserializeOwned>(&self) -> Result<K, Undecided> {
        parse("oldObject", self.request.old_object.as_ref())
    }

    /// A look-up that comes before we know of any etcd.
    async fn look_up<T>(
        &self,
        lookup: impl Future<Output = Result<T, impl Display>>,
    ) -> Result<T, Undecided> {
        match timeout_at(self.deadline, lookup).await {
            Ok(found) => found.map_err(|error| Undecided(error.to_string())),
            Err(_) => Err(Undecided("the API server did not answer in time".to_owned())),
        }
    }
}

fn parse<K: DeserializeOwned>(field: &str, object: Option<&DynamicObject>) -> Result<K, Undecided> {
    let object = object.ok_or_else(|| Undecided(format!("the review has no {field}")))?;
    let parsed = serde_json::to_value(object).and_then(serde_json::from_value);
    parsed.map_err(|error| Undecided(format!("the review's {field} is malformed: {error}")))
}

fn unrelated() -> Reviewed {
    Ok(Outcome::Unrelated.into())
}
