//! Open connections to members, kept so that a review need not read Secrets and shake hands every time.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lru::LruCache;

use super::Reading;
use super::address::{Address, LazyCredentials};
use crate::etcd::{Client, Etcdctl, Failure, Grpc, Session};
use crate::facts::{Access, Probes};

const MOST_CLUSTERS: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// Well inside a minted certificate's hour. It also bounds how long a withdrawn Secret stays in use.
const LIFETIME: Duration = Duration::from_secs(600);

/// A connection this new may only be slow to open, and dropping it would start that over.
const WARM_UP: Duration = Duration::from_secs(5);

pub(super) type Clients = BTreeMap<String, Result<Client, Failure>>;

pub(super) struct Pool(Mutex<LruCache<String, Entry>>);

struct Entry {
    session: Arc<Session>,
    opened: Instant,
    /// By the identity of their address.
    clients: HashMap<String, (Client, Instant)>,
}

impl Default for Pool {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MOST_CLUSTERS)))
    }
}

impl Pool {
    /// A client for each host that has an address, by the host's name, and how we got in.
    pub(super) async fn open(&self, reading: &Reading) -> (Clients, Access) {
        let Reading { addresses, credentials, .. } = reading;
        let each = |client: &mut dyn FnMut(&Address) -> Result<Client, Failure>| {
            addresses.iter().map(|(host, address)| (host.clone(), client(address))).collect()
        };
        if addresses.is_empty() {
            return (
                Clients::new(),
                credentials.find.clone().await.map_or_else(Access::Failed, |_| Access::Unused),
            );
        }
        if addresses.values().all(|address| matches!(address, Address::Exec(_))) {
            let (session, source) =
                (Session::new(Default::default()), "etcdctl in the Pod, with the certificates there");
            return (each(&mut |address| connect(address, &session)), Access::From(source.to_owned()));
        }
        let session = match self.session(credentials).await {
            Ok(session) => session,
            Err(failure) => return (each(&mut |_| Err(failure.clone())), Access::Failed(failure)),
        };
        let mut pool = self.lock();
        let entry = pool.get_or_insert_mut(credentials.cache_key.clone(), || Entry {
            session,
            opened: Instant::now(),
            clients: HashMap::new(),
        });
        // Whatever is not asked for again leads to a process that is gone.
        let mut kept = std::mem::take(&mut entry.clients);
        let clients = each(&mut |address| {
            let (client, opened) = match kept.remove(address.identity()) {
                Some(open) => open,
                None => (connect(address, &entry.session)?, Instant::now()),
            };
            entry.clients.insert(address.identity().to_owned(), (client.clone(), opened));
            Ok(client)
        });
        (clients, Access::From(entry.session.credentials.source.clone()))
    }

    pub(super) fn has_credentials(&self, reading: &Reading) -> bool {
        self.lock().contains(&reading.credentials.cache_key)
    }

    /// Forgets what did not work, so that the next observation starts afresh with the Secrets as they are then.
    pub(super) fn drop_failed(&self, reading: &Reading, probes: &Probes) {
        let (mut pool, key) = (self.lock(), &reading.credentials.cache_key);
        // A member holds a call until it has applied the index in the token, which a restore has put out of reach.
        let answers = || probes.values().filter_map(|probe| probe.status.as_ref().ok());
        let is_leaderless = answers().next().is_some() && answers().all(|status| status.leader.is_none());
        if !is_leaderless && probes.values().all(|probe| probe.read.is_err()) {
            pool.peek(key).inspect(|entry| entry.session.forget_token());
        }
        for (host, address) in &reading.addresses {
            let Some(Err(failure)) = probes.get(host).map(|probe| &probe.status) else { continue };
            if failure.is_permanent() {
                pool.pop(key);
            } else if let Some(entry) = pool.peek_mut(key) {
                entry
                    .clients
                    .retain(|kept, (_, opened)| kept != address.identity() || opened.elapsed() < WARM_UP);
            }
        }
    }

    async fn session(&self, credentials: &LazyCredentials) -> Result<Arc<Session>, Failure> {
        let kept = {
            let (mut pool, key) = (self.lock(), &credentials.cache_key);
            if pool.peek(key).is_some_and(|entry| entry.opened.elapsed() > LIFETIME) {
                pool.pop(key);
            }
            pool.peek(key).map(|entry| entry.session.clone())
        };
        match kept {
            Some(session) => Ok(session),
            None => credentials.find.clone().await.map(Session::new),
        }
    }

    fn lock(&self) -> MutexGuard<'_, LruCache<String, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn connect(address: &Address, session: &Arc<Session>) -> Result<Client, Failure> {
    match address {
        Address::Grpc { route, tls_names, http_port, .. } => {
            Ok(Grpc::new(route.clone(), tls_names.as_deref(), session.clone())?
                .with_http_port(*http_port)
                .into())
        }
        Address::Exec(etcdctl) => Ok(Etcdctl::clone(etcdctl).into()),
    }
}
