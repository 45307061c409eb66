//! Open connections to members, kept so that a review need not read Secrets and shake hands every time.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lru::LruCache;

use super::probe::Probes;
use crate::etcd::{Client, Etcdctl, Failure, Grpc, Session};
use crate::hosts::{Door, Site};

const MOST_CLUSTERS: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// Well inside a minted certificate's hour. It also bounds how long a withdrawn Secret stays in use.
const LIFETIME: Duration = Duration::from_secs(600);

/// A connection this new may only be slow to open, and dropping it would start that over.
const WARM_UP: Duration = Duration::from_secs(5);

pub(super) type Clients = BTreeMap<String, Result<Client, Failure>>;

pub(super) struct Connections(Mutex<LruCache<String, Realm>>);

struct Realm {
    session: Arc<Session>,
    opened: Instant,
    /// By the identity of their door.
    clients: HashMap<String, (Client, Instant)>,
}

impl Default for Connections {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MOST_CLUSTERS)))
    }
}

impl Connections {
    /// A client for each host that has a door, by the host's name, and where their credentials came from.
    pub(super) async fn open(&self, site: &Site) -> (Clients, Option<String>) {
        let doors: Vec<_> =
            site.hosts.iter().filter_map(|host| Some((host.name.clone(), host.door.as_ref()?))).collect();
        if doors.iter().all(|(_, door)| matches!(door, Door::Exec(_))) {
            let source =
                (!doors.is_empty()).then(|| "etcdctl in the Pod, with the node's certificates".to_owned());
            return (
                doors
                    .into_iter()
                    .map(|(name, door)| (name, enter(door, &Session::new(Default::default()))))
                    .collect(),
                source,
            );
        }
        let session = match self.session(site).await {
            Ok(session) => session,
            Err(failure) => {
                return (doors.into_iter().map(|(name, _)| (name, Err(failure.clone()))).collect(), None);
            }
        };

        let mut realms = self.lock();
        let realm = realms.get_or_insert_mut(site.keys.realm.clone(), || Realm {
            session,
            opened: Instant::now(),
            clients: HashMap::new(),
        });
        // Whatever is not asked for again leads to a process that is gone.
        let mut kept = std::mem::take(&mut realm.clients);
        let clients = doors.into_iter().map(|(name, door)| {
            let client = kept
                .remove(identity(door))
                .map_or_else(|| Ok((enter(door, &realm.session)?, Instant::now())), Ok);
            realm.clients.extend(client.clone().map(|client| (identity(door).to_owned(), client)));
            (name, client.map(|(client, _)| client))
        });
        (clients.collect(), Some(realm.session.credentials.source.clone()))
    }

    /// Forgets what did not work, so that the next observation starts afresh with the Secrets as they are then.
    pub(super) fn review(&self, site: &Site, probes: &Probes) {
        let mut realms = self.lock();
        for host in &site.hosts {
            let (Some(door), Some(Err(failure))) =
                (&host.door, probes.get(&host.name).map(|probe| &probe.status))
            else {
                continue;
            };
            if failure.is_permanent() {
                realms.pop(&site.keys.realm);
            } else if let Some(realm) = realms.peek_mut(&site.keys.realm) {
                realm
                    .clients
                    .retain(|kept, (_, opened)| kept != identity(door) || opened.elapsed() < WARM_UP);
            }
        }
    }

    async fn session(&self, site: &Site) -> Result<Arc<Session>, Failure> {
        let kept = {
            let mut realms = self.lock();
            if realms.peek(&site.keys.realm).is_some_and(|realm| realm.opened.elapsed() > LIFETIME) {
                realms.pop(&site.keys.realm);
            }
            realms.peek(&site.keys.realm).map(|realm| realm.session.clone())
        };
        match kept {
            Some(session) => Ok(session),
            None => site.keys.credentials.clone().await.map(Session::new),
        }
    }

    fn lock(&self) -> MutexGuard<'_, LruCache<String, Realm>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn enter(door: &Door, session: &Arc<Session>) -> Result<Client, Failure> {
    match door {
        Door::Grpc { route, tls_names, .. } => {
            Ok(Grpc::new(route.clone(), tls_names.as_deref(), session.clone())?.into())
        }
        Door::Exec(etcdctl) => Ok(Etcdctl::clone(etcdctl).into()),
    }
}

fn identity(door: &Door) -> &str {
    match door {
        Door::Grpc { identity, .. } => identity,
        Door::Exec(etcdctl) => &etcdctl.pod,
    }
}
