//! The one etcd that a command is about, and looking at it.

use std::sync::OnceLock;
use std::time::Duration;

use etcd_guard_shared::DEFAULT_GRACE;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::credentials::Credentials;
use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::facts::Location;
use etcd_guard_shared::gather::{Connections, Prober, ReadError, Reader, Reading, Scope};
use etcd_guard_shared::hosts::{Target, Topology};
use etcd_guard_shared::ledger::{Journal, Ledger, LedgerError, Store};
use etcd_guard_shared::spec::{SecretAccess, Url};
use etcd_guard_shared::transaction::Transaction;

use super::endpoint_flags::EndpointFlags;
use super::kubeconfig::{Context, Kube};
use super::name::Name;
use super::{node, target};
use crate::terminal::error::{Error, Result};

pub(crate) struct Etcd {
    pub name: Name,
    prober: Prober,
    place: Place,
    may_be_blind: bool,
}

enum Place {
    Kubernetes(Box<InKubernetes>),
    Endpoints { urls: Vec<Url>, credentials: Credentials },
}

pub(crate) struct InKubernetes {
    pub kube: kube::Client,
    pub target: Target,
    store: Store,
    /// Set once a reading has shown that this etcd uses another StatefulSet's ledger.
    shared_store: OnceLock<Store>,
    reader: Reader,
}

impl InKubernetes {
    pub(crate) fn store(&self) -> &Store {
        self.shared_store.get().unwrap_or(&self.store)
    }
}

impl Etcd {
    pub(crate) async fn open(
        context: &Context,
        target: Option<&str>,
        endpoints: &EndpointFlags,
    ) -> Result<Self> {
        Self::open_with_grace(context, target, endpoints, DEFAULT_GRACE).await
    }

    pub(crate) async fn open_with_grace(
        context: &Context,
        target: Option<&str>,
        endpoints: &EndpointFlags,
        grace: Duration,
    ) -> Result<Self> {
        if let Some(urls) = endpoints.urls(context, target)? {
            let joined = urls.iter().map(Url::to_string).collect::<Vec<_>>().join(",");
            return Ok(Self {
                name: Name::Endpoints { flags: endpoints.repeat(&joined), urls: joined },
                may_be_blind: false,
                prober: Prober::new(Location::Outside { grace }),
                place: Place::Endpoints { credentials: endpoints.credentials(context, &urls)?, urls },
            });
        }
        let kube = context.kube().await?;
        let target = target::resolve(&kube.reader(), &kube.namespace, target).await?;
        Ok(Self::at(&kube, target, grace))
    }

    /// For a command that has no use for `--endpoints`.
    pub(crate) async fn in_cluster(context: &Context, target: Option<&str>) -> Result<Self> {
        let kube = context.kube().await?;
        let target = target::resolve(&kube.reader(), &kube.namespace, target).await?;
        Ok(Self::at(&kube, target, DEFAULT_GRACE))
    }

    pub(crate) fn at(Kube { client: kube, flags, .. }: &Kube, target: Target, grace: Duration) -> Self {
        let (kube, location) = (kube.clone(), Location::Outside { grace });
        let on_node = (target == Target::ControlPlane).then(node::credentials).flatten();
        let reader = Reader::new(kube.clone(), location, SecretAccess::Allowed).with_credentials(on_node);
        let store = Store::new(kube.clone(), &target);
        Self {
            name: Name::Target { target: target.clone(), flags: flags.clone() },
            may_be_blind: false,
            prober: Prober::new(location),
            place: Place::Kubernetes(Box::new(InKubernetes {
                kube,
                target,
                store,
                shared_store: OnceLock::new(),
                reader,
            })),
        }
    }

    /// For `remove`, which k3s and RKE2 do themselves, and which their word on each member is enough to judge.
    pub(crate) fn trusting_its_servers(self) -> Self {
        Self { may_be_blind: true, ..self }
    }

    /// `None` with `--endpoints`.
    pub(crate) fn in_kubernetes(&self) -> Option<&InKubernetes> {
        match &self.place {
            Place::Kubernetes(place) => Some(place),
            Place::Endpoints { .. } => None,
        }
    }

    /// What Kubernetes alone says.
    pub(crate) async fn topology(&self) -> Result<Topology> {
        Ok(self.read(Scope::default()).await?.topology)
    }

    /// A look to report on, and not to act on. It does without a ledger that the user may not read.
    pub(crate) async fn observe(&self) -> Result<(Observation, Connections)> {
        let (ledger, reading) = tokio::join!(self.ledger_if_allowed(), self.read(Scope::default()));
        let reading = reading?;
        let ledger =
            if reading.topology.shared_ledger().is_some() { self.ledger_if_allowed().await } else { ledger };
        Ok(self.prober.observe(reading, ledger?).await?)
    }

    /// A look to act on. Being blind is an error here.
    pub(crate) async fn begin(&self, scope: &Scope) -> Result<Transaction> {
        let mut transaction = self.look(scope).await?;
        let seen = transaction.seen();
        let is_vouched_for =
            self.may_be_blind && seen.topology.rancher.is_some() && seen.cluster.has_quorum();
        if let Some(why) = seen.blind.as_ref().filter(|_| !seen.cluster.has_lost_quorum() && !is_vouched_for)
        {
            return Err(self.unreadable(why));
        }
        transaction.remember_presumed_members();
        Ok(transaction)
    }

    /// The same for a command that can do without any member.
    pub(crate) async fn look(&self, scope: &Scope) -> Result<Transaction> {
        let read = |journal: Option<&Journal>| {
            let mut scope = scope.clone();
            scope.seats.extend(journal.iter().flat_map(|journal| journal.goal.seats()).map(str::to_owned));
            self.read(scope)
        };
        let store = || self.in_kubernetes().map(InKubernetes::store);
        let first = store();
        let mut begun = Transaction::begin(first, read).await?;
        if first.zip(store()).is_some_and(|(first, now)| !std::ptr::eq(first, now)) {
            begun = Transaction::begin(store(), read).await?;
        }
        Ok(begun.observe(&self.prober).await?)
    }

    /// Why no member could be read, and what to try.
    pub(crate) fn unreadable(&self, why: &Failure) -> Error {
        let error = Error::Failed(format!("cannot read etcd {}: {why}", self.name.title()));
        match (&self.place, why) {
            _ if why.has_no_leader() => self
                .name
                .refusal("has no leader, so no one can log in.")
                .and(format!("For the way back: {}", self.name.command("status", ""))),
            (_, Failure::NoAccess(_)) => error,
            (Place::Endpoints { .. }, _) if why.wants_login() => {
                error.and("Log in with --user NAME:PASSWORD.")
            }
            (Place::Endpoints { .. }, _) => {
                error.and("Check the addresses, their scheme, and --cacert, --cert, --key and --user.")
            }
            (_, _) if why.is_permanent() => error
                .and("Name a Secret with working credentials in the annotation etcd-guard.io/client-secret."),
            _ => error
                .and("Check that its hosts are running. If Kubernetes cannot reach them, use --endpoints."),
        }
    }

    pub(crate) fn no_snapshot(&self, why: &Failure) -> Error {
        let error = Error::Failed(format!("etcd {} gave no snapshot: {why}.", self.name.title()));
        error.and(if why.is_permanent() {
            "That takes credentials with etcd's root role."
        } else {
            "Run the same command again. A login by password needs a quorum."
        })
    }

    async fn read(&self, scope: Scope) -> std::result::Result<Reading, ReadError> {
        match &self.place {
            Place::Kubernetes(place) => {
                let reading = place.reader.read(&place.target, &scope).await?;
                if let Some(first) = reading.topology.shared_ledger() {
                    place.shared_store.get_or_init(|| Store::new(place.kube.clone(), first));
                }
                Ok(reading)
            }
            Place::Endpoints { urls, credentials } => Ok(Reading::at_endpoints(urls, credentials.clone())),
        }
    }

    async fn ledger_if_allowed(&self) -> Result<Ledger> {
        let Some(place) = self.in_kubernetes() else { return Ok(Ledger::default()) };
        match place.store().read().await {
            Err(LedgerError::Api(error)) if error.is_forbidden() => Ok(Ledger::default()),
            entry => Ok(entry?.ledger),
        }
    }
}
