//! Choosing credentials for a member, without asking it.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod};

use super::Credentials;
use super::certificate::{Certificate, authority_of};
use super::inventory::{Bundle, EtcdContainer, Inventory};
use super::login::Login;
use super::tls::{Identity, Tls};
use super::verifier::Trust;
use crate::spec::{Object, Setting, Settings, SourceError, Sources, Via, is_static, mounted_objects};

const ANNOTATION: &str = "etcd-guard.io/client-secret";
const MAX_REPORTED: usize = 12;

/// What was missing, what was tried, and what to do next.
#[derive(Clone, Debug)]
pub(crate) struct NoCredentials {
    missing: &'static str,
    tried: Vec<String>,
    /// A Secret or ConfigMap that might have served could not be read for lack of permission.
    forbidden: bool,
}

impl NoCredentials {
    fn unreadable(missing: &'static str, error: &SourceError) -> Self {
        Self { missing, tried: vec![error.to_string()], forbidden: error.is_forbidden() }
    }
}

impl fmt::Display for NoCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "found no {}. Tried:", self.missing)?;
        for attempt in self.tried.iter().take(MAX_REPORTED) {
            writeln!(f, "  - {attempt}")?;
        }
        if self.tried.len() > MAX_REPORTED {
            writeln!(f, "  - and {} more", self.tried.len() - MAX_REPORTED)?;
        }
        if self.forbidden {
            return write!(f, "Allow `get` on the Secrets and ConfigMaps of this namespace.");
        }
        write!(
            f,
            "Put ca.crt, tls.crt and tls.key (or username and password) in a Secret in this namespace, and \
             name it in the annotation {ANNOTATION}."
        )
    }
}

impl std::error::Error for NoCredentials {}

impl Credentials {
    /// Finds what the member's listener at `via` asks for.
    ///
    /// `client_secret` is the Secret that the user named. What it holds comes before all else.
    pub(crate) async fn discover(
        pod: &Pod,
        container: &Container,
        settings: &Settings,
        sources: &Sources,
        client_secret: Option<&str>,
        via: Via,
    ) -> Result<Self, NoCredentials> {
        let member = EtcdContainer { pod, container, settings, sources };
        let named = client_secret.map(|name| Object::Secret(name.trim().to_owned()));
        let mut login = None;
        if let Some(object) = &named {
            let data = sources.get(object).await;
            let data =
                data.map_err(|error| NoCredentials::unreadable("Secret by the annotated name", &error))?;
            login = Login::in_secret(&data).map(|login| (login, object.to_string()));
        }
        if login.is_none() {
            login = Login::of(member).await.map_err(|error| NoCredentials::unreadable("password", &error))?;
        }
        let tls = if settings.listener(via).tls { Some(find_tls(member, named).await?) } else { None };

        let (tls, tls_source) = tls.unzip();
        let login_source = login.as_ref().map(|(_, source)| format!("password from {source}"));
        let parts: Vec<String> = tls_source.into_iter().chain(login_source).collect();
        if parts.is_empty() {
            return Ok(Self::default());
        }
        Ok(Self { tls, login: login.map(|(login, _)| login), source: parts.join("; ") })
    }
}

async fn find_tls(member: EtcdContainer<'_>, named: Option<Object>) -> Result<(Tls, String), NoCredentials> {
    let settings = member.settings;
    let mut search = Search::start(member, named).await;
    let must_show = settings.has(Setting::TrustedCaFile) || settings.is_on(Setting::ClientCertAuth);
    let may_ask = must_show || settings.opaque || search.named.is_some();
    let mut choice = search.choose().filter(|_| may_ask);
    let is_settled = !may_ask || choice.as_ref().is_some_and(|choice| choice.rank <= Rank::Client);
    if !is_settled || search.server_authorities().is_empty() {
        search.guess(member).await;
        choice = search.choose().filter(|_| may_ask);
    }

    let Ok(trust) = Trust::of(&search.server_authorities()) else {
        return Err(search.failure("CA certificate to verify etcd with", settings));
    };
    match choice {
        Some(Choice { identity, source, .. }) => Ok((Tls::new(trust, Some(identity)), source)),
        None if must_show || search.named_has_certificate() || search.is_hindered() && may_ask => {
            Err(search.failure("client certificate that etcd would accept", settings))
        }
        None => Ok((Tls::new(trust, None), "TLS with no client certificate".to_owned())),
    }
}

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Root,
    Hinted,
    Client,
    /// The server's or the peer's. With auth on, its name is seldom a user's.
    Borrowed,
    Minted,
}

struct Choice {
    rank: Rank,
    identity: Identity,
    source: String,
}

struct Search {
    inventory: Inventory,
    named: Option<Object>,
    server: Option<Bundle>,
    peer: Option<Bundle>,
    /// The authorities that etcd trusts for clients.
    trusted: Option<Bundle>,
    hinted_authority: Option<Bundle>,
    hinted_client: Option<Bundle>,
    /// Names that were guessed, and could not be read.
    guessed: Vec<SourceError>,
    guessed_names: Vec<String>,
}

impl Search {
    async fn start(member: EtcdContainer<'_>, named: Option<Object>) -> Self {
        let settings = member.settings;
        let mut inventory = member.mounted().await;
        let (server, peer) = member.own_certificates(&inventory).await;
        inventory.add(member.sources, named.iter().cloned().collect()).await;
        let hinted_client = settings.env("ETCDCTL_CERT").or(settings.get(Setting::WrapperClientCert));
        Self {
            inventory,
            named,
            server,
            peer,
            trusted: member.bundle_in(Setting::TrustedCaFile).await,
            hinted_authority: member.bundle(settings.env("ETCDCTL_CACERT")).await,
            hinted_client: member.bundle(hinted_client).await,
            guessed: Vec::new(),
            guessed_names: Vec::new(),
        }
    }

    async fn guess(&mut self, member: EtcdContainer<'_>) {
        let objects = likely_objects(member.pod, member.container);
        self.guessed_names = objects.iter().map(|object| object.name().escape_debug().to_string()).collect();
        let known_failures = self.inventory.failures.len();
        self.inventory.add(member.sources, objects).await;
        self.guessed = self.inventory.failures.split_off(known_failures);
    }

    /// Those that the spec or the user names, and whichever vouches for the server's certificate.
    fn server_authorities(&self) -> Vec<Certificate> {
        let annotated = self.inventory.bundles.iter().filter(|b| self.is_named(b) && b.leaf().is_none());
        let stated = self.trusted.iter().chain(&self.hinted_authority).chain(annotated);
        let mut authorities: Vec<_> = stated.flat_map(|bundle| bundle.certificates.clone()).collect();
        match &self.server {
            Some(server) if authority_of(&server.certificates, &authorities).is_none() => {
                match authority_of(&server.certificates, &self.inventory.authorities()) {
                    Some(issuer) => authorities.push(issuer.clone()),
                    // With its issuer nowhere to be found, the certificate itself says whom to expect.
                    None => authorities.extend(server.certificates.iter().cloned()),
                }
            }
            None if authorities.is_empty() => authorities = self.inventory.authorities(),
            _ => {}
        }
        authorities
    }

    fn client_authorities(&self) -> Vec<Certificate> {
        self.trusted
            .as_ref()
            .map_or_else(|| self.server_authorities(), |trusted| trusted.certificates.clone())
    }

    fn is_named(&self, bundle: &Bundle) -> bool {
        self.named.as_ref() == Some(&bundle.object)
    }

    fn named_has_certificate(&self) -> bool {
        self.inventory.bundles.iter().any(|bundle| self.is_named(bundle) && bundle.leaf().is_some())
    }

    fn is_hindered(&self) -> bool {
        self.inventory.failures.iter().any(|failure| !failure.is_missing())
    }

    /// A certificate that the user named is never passed over in silence for another.
    fn candidates(&self) -> impl Iterator<Item = &Bundle> {
        let only_named = self.named_has_certificate();
        self.inventory.bundles.iter().filter(move |bundle| !only_named || self.is_named(bundle))
    }

    fn choose(&self) -> Option<Choice> {
        let authorities = self.client_authorities();
        let mut candidates: Vec<_> = self.candidates().map(|bundle| (self.rank(bundle), bundle)).collect();
        candidates.sort_by_key(|(rank, bundle)| (*rank, !bundle.says("client")));
        candidates.into_iter().find_map(|(rank, bundle)| {
            let identity = self.try_bundle(bundle, &authorities).ok()?;
            let how = if rank == Rank::Minted { "minted with the CA in" } else { "from" };
            Some(Choice { rank, identity, source: format!("client certificate {how} {}", bundle.source()) })
        })
    }

    fn rank(&self, bundle: &Bundle) -> Rank {
        let Some(leaf) = bundle.leaf() else { return Rank::Minted };
        let is = |other: &Option<Bundle>| other.as_ref().and_then(Bundle::leaf) == Some(leaf);
        if leaf.is_root_user {
            Rank::Root
        } else if self.is_named(bundle) || is(&self.hinted_client) {
            Rank::Hinted
        } else if is(&self.server) || is(&self.peer) || leaf.for_servers && !bundle.says("client") {
            Rank::Borrowed
        } else {
            Rank::Client
        }
    }

    /// The identity that a bundle yields, or why etcd would not take it.
    fn try_bundle(&self, bundle: &Bundle, authorities: &[Certificate]) -> Result<Identity, String> {
        let identity = self.inventory.identity(bundle);
        let Some((own, identity)) = identity.as_ref().and_then(|found| Some((found.chain.first()?, found)))
        else {
            return Err("its private key was not found".to_owned());
        };
        if !own.facts.is_valid_at(Timestamp::now()) {
            return Err(format!("it is valid only from {} to {}", own.facts.not_before, own.facts.not_after));
        }
        if authority_of(&identity.chain, authorities).is_none() {
            return Err("it is not signed by the CA that etcd trusts".to_owned());
        }
        if own.is_ca {
            return identity.mint().map_err(|error| error.to_string());
        }
        if own.for_clients { Ok(identity.clone()) } else { Err("it lacks client usage".to_owned()) }
    }

    fn failure(&self, missing: &'static str, settings: &Settings) -> NoCredentials {
        let failures = &self.inventory.failures;
        let mut tried: Vec<String> = failures.iter().map(ToString::to_string).collect();
        if settings.is_on(Setting::AutoTls) && !settings.has(Setting::CertFile) {
            tried.push(
                "--auto-tls makes a certificate that no CA vouches for; give etcd one from a CA".into(),
            );
        } else if let (Some(path), None) = (settings.get(Setting::CertFile), &self.server) {
            tried.push(format!("{path:?} comes from no Secret or ConfigMap that can be read"));
        }
        tried.extend(self.inventory.faults.iter().cloned());
        let authorities = self.client_authorities();
        tried.extend(self.candidates().filter_map(|bundle| {
            Some(format!("{}: {}", bundle.source(), self.try_bundle(bundle, &authorities).err()?))
        }));
        if !self.guessed_names.is_empty() {
            tried.push(format!("the usual names: {}", self.guessed_names.join(", ")));
        }
        tried.extend(self.guessed.iter().find(|failure| !failure.is_missing()).map(ToString::to_string));
        let forbidden = failures.iter().chain(&self.guessed).any(SourceError::is_forbidden);
        NoCredentials { missing, tried, forbidden }
    }
}

/// Where charts and operators put a client certificate that the Pod does not mount. Listing Secrets would
/// need the right to read them all at once.
pub(super) fn likely_objects(pod: &Pod, container: &Container) -> Vec<Object> {
    if is_static(pod) {
        // OpenShift's. Other static Pods have their credentials only on the node.
        return vec![Object::Secret("etcd-client".into()), Object::ConfigMap("etcd-ca-bundle".into())];
    }
    const SUFFIXES: [&str; 7] = [
        "root-client-certs",
        "client-certs",
        "client-cert",
        "client-tls",
        "client",
        "etcd-client-cert",
        "ca",
    ];
    const FIXED: [&str; 3] = ["etcd-client-tls", "apiserver-etcd-client-certificate", "karmada-cert"];
    let name = pod.metadata.name.as_deref().unwrap_or_default();
    let set = name.rsplit_once('-').map_or(name, |(set, _)| set);
    let mounted = mounted_objects(pod, container);
    let siblings = mounted.iter().map(Object::name).filter(|name| name.contains("server")).take(2);
    let names: BTreeSet<String> = (SUFFIXES.iter().map(|suffix| format!("{set}-{suffix}")))
        .chain(siblings.map(|name| name.replace("server", "client")))
        .chain(FIXED.map(str::to_owned))
        .collect();
    names.into_iter().map(Object::Secret).filter(|object| !mounted.contains(object)).collect()
}
