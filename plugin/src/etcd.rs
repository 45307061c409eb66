//! The one etcd that a command is about, and looking at it.

use std::time::Duration;

use etcd_guard_shared::DEFAULT_GRACE;
use etcd_guard_shared::credentials::Credentials;
use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::hosts::{Scope, Site, Surveyor, Target, Vantage};
use etcd_guard_shared::ledger::{Entry, Ledger, LedgerError, Store};
use etcd_guard_shared::observe::{Observation, Observer};
use etcd_guard_shared::spec::{SecretAccess, Url};

use crate::context::{Context, Kube};
use crate::endpoint_flags::EndpointFlags;
use crate::error::{Error, Result};
use crate::{joining, target};

pub(crate) struct Etcd {
    observer: Observer,
    place: Place,
}

enum Place {
    Kubernetes(Box<InKubernetes>),
    Endpoints { urls: Vec<Url>, credentials: Credentials, flags: String },
}

pub(crate) struct InKubernetes {
    pub kube: kube::Client,
    pub target: Target,
    pub store: Store,
    surveyor: Surveyor,
}

impl Kube {
    pub(crate) fn surveyor(&self) -> Surveyor {
        Surveyor::new(self.client.clone(), Vantage::Outside { grace: DEFAULT_GRACE }, SecretAccess::Allowed)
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
        if let Some(urls) = endpoints.urls(target)? {
            let place = Place::Endpoints {
                credentials: endpoints.credentials(&urls)?,
                flags: endpoints.repeat(&joined(&urls)),
                urls,
            };
            return Ok(Self { observer: Observer::new(Vantage::Outside { grace }), place });
        }
        let kube = context.kube().await?;
        let target = target::resolve(&kube.surveyor(), &kube.namespace, target).await?;
        Ok(Self::at(kube.client, target, grace))
    }

    pub(crate) fn at(kube: kube::Client, target: Target, grace: Duration) -> Self {
        let vantage = Vantage::Outside { grace };
        let (store, surveyor) =
            (Store::new(kube.clone(), &target), Surveyor::new(kube.clone(), vantage, SecretAccess::Allowed));
        Self {
            observer: Observer::new(vantage),
            place: Place::Kubernetes(Box::new(InKubernetes { kube, target, store, surveyor })),
        }
    }

    /// `None` with `--endpoints`.
    pub(crate) fn in_kubernetes(&self) -> Option<&InKubernetes> {
        match &self.place {
            Place::Kubernetes(place) => Some(place),
            Place::Endpoints { .. } => None,
        }
    }

    /// A look to report on, and not to act on. It does without a ledger that the user may not read.
    pub(crate) async fn glance(&self) -> Result<Observation> {
        let scope = Scope::default();
        let (entry, site) = tokio::join!(self.read_ledger(), self.survey(&scope));
        let site = site?;
        let ledger = match entry {
            Err(LedgerError::Api(error)) if error.is_forbidden() => Ledger::default(),
            other => other?.ledger,
        };
        Ok(self.observer.observe(site, &ledger).await?)
    }

    /// A look to act on, which takes the ledger first. Being blind is an error here.
    pub(crate) async fn observe(&self, scope: &Scope) -> Result<(Entry, Observation)> {
        let entry = self.read_ledger().await?;
        let mut scope = scope.clone();
        scope
            .seats
            .extend(entry.ledger.journal.iter().flat_map(|journal| journal.goal.seats()).map(str::to_owned));
        let mut seen = self.observer.observe(self.survey(&scope).await?, &entry.ledger).await?;
        if let Some(why) = seen.blind.as_ref().filter(|_| !seen.cluster.has_lost_quorum()) {
            return Err(self.unreadable(why));
        }
        seen.remember_presumed_members();
        joining::mark_invited(&mut seen).await;
        Ok((entry, seen))
    }

    pub(crate) async fn survey(&self, scope: &Scope) -> Result<Site> {
        match &self.place {
            Place::Kubernetes(place) => Ok(place.surveyor.survey(&place.target, scope).await?),
            Place::Endpoints { urls, credentials, .. } => Ok(Site::at_endpoints(urls, credentials.clone())),
        }
    }

    /// Why no member could be read, and what to try.
    pub(crate) fn unreadable(&self, why: &Failure) -> Error {
        let error = Error::Failed(format!("cannot read etcd {}: {why}", self.title()));
        match (&self.place, why) {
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

    /// What follows the word "etcd" in a message.
    pub(crate) fn title(&self) -> String {
        match &self.place {
            Place::Kubernetes(place) => place.target.title(),
            Place::Endpoints { urls, .. } => format!("at {}", joined(urls)),
        }
    }

    /// A command for this etcd, ready to paste.
    pub(crate) fn command(&self, verb: &str, arguments: &str) -> String {
        match &self.place {
            Place::Kubernetes(place) => place.target.command(verb, arguments),
            Place::Endpoints { flags, .. } => {
                format!("kubectl etcd {verb} {flags} {arguments}").trim_end().to_owned()
            }
        }
    }

    /// Empty in Kubernetes.
    pub(crate) fn endpoint_flags(&self) -> &str {
        match &self.place {
            Place::Kubernetes(_) => "",
            Place::Endpoints { flags, .. } => flags,
        }
    }

    pub(crate) fn refusal(&self, predicate: impl std::fmt::Display) -> Error {
        Error::Refused(format!("etcd {} {predicate}", self.title()))
    }

    async fn read_ledger(&self) -> std::result::Result<Entry, LedgerError> {
        match self.in_kubernetes() {
            Some(place) => place.store.read().await,
            None => Ok(Entry::default()),
        }
    }
}

fn joined(urls: &[Url]) -> String {
    urls.iter().map(Url::to_string).collect::<Vec<_>>().join(",")
}
