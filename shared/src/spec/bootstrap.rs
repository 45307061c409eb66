//! What a member's settings make it do on an empty volume.

use k8s_openapi::api::apps::v1::StatefulSet;
use sha1::{Digest, Sha1};

use super::join::{find_flag, template_container};
use super::launch::{self, Style};
use super::{Setting, Settings};
use crate::quorum::{Bootstrap, MemberId};

/// Where a template has its `initial-cluster-state`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateSource {
    /// In `command` or `args`, at this JSON pointer, as the word `before`.
    Word {
        pointer: String,
        before: String,
        after: String,
    },
    /// In a variable of this container, or nowhere yet.
    Variable {
        container: String,
    },
    ConfigMap {
        name: String,
        key: String,
    },
}

impl StateSource {
    /// `None` if it is in a script or a config file. `settings` are those of any of its Pods.
    pub fn of(set: &StatefulSet, settings: &Settings) -> Option<Self> {
        let (index, container) = template_container(set)?;
        if settings.has(Setting::ConfigFile) || matches!(settings.style, Style::Script | Style::Launcher) {
            return None;
        }
        if let Some(flag) = find_flag(container, Setting::InitialClusterState) {
            let in_args = flag.index.checked_sub(container.command.as_ref().map_or(0, Vec::len));
            let place = in_args.map_or(format!("command/{}", flag.index), |at| format!("args/{at}"));
            return Some(Self::Word {
                pointer: format!("/spec/template/spec/containers/{index}/{place}"),
                before: launch::words(container).nth(flag.index)?.clone(),
                after: if flag.joined { "--initial-cluster-state=existing" } else { "existing" }.to_owned(),
            });
        }
        let variable =
            container.env.iter().flatten().rfind(|it| it.name == Setting::InitialClusterState.variable());
        Some(match variable.and_then(|it| it.value_from.as_ref()?.config_map_key_ref.as_ref()) {
            Some(source) => Self::ConfigMap { name: source.name.clone(), key: source.key.clone() },
            None => Self::Variable { container: container.name.clone() },
        })
    }
}

impl Settings {
    /// The cluster that it would start. `None` if it would not, or if the spec does not show.
    pub(crate) fn bootstrap(&self) -> Option<Bootstrap> {
        let discovers = [Setting::Discovery, Setting::DiscoverySrv, Setting::DiscoveryEndpoints]
            .into_iter()
            .any(|it| self.has(it));
        if (self.opaque && !self.script_says_new)
            || discovers
            || self.or_default(Setting::InitialClusterState, "new")? != "new"
        {
            return None;
        }
        let name = self.or_default(Setting::Name, "default")?.to_owned();
        let list = match self.has(Setting::InitialCluster) {
            true => self.initial_cluster.iter().map(|(name, _)| name.clone()).collect(),
            false => [name.clone()].into(),
        };
        // etcd refuses to start from a list that lacks its own name.
        Some(Bootstrap { name, list }).filter(|it| it.list.contains(&it.name))
    }

    /// The ID that a bootstrap gives a member with these peer URLs. That of one that joins also depends on the time.
    #[doc(hidden)]
    pub fn bootstrap_id(&self, peer_urls: &[String]) -> Option<MemberId> {
        let mut urls = peer_urls.to_vec();
        urls.sort();
        let hash =
            Sha1::digest(urls.concat() + self.or_default(Setting::InitialClusterToken, "etcd-cluster")?);
        hash.first_chunk().map(|bytes| MemberId(u64::from_be_bytes(*bytes)))
    }

    /// Whether it is known to listen for peers only in the other way: with TLS, or without.
    pub(crate) fn refuses_peers(&self, with_tls: bool) -> bool {
        let scheme = if with_tls { "http://" } else { "https://" };
        let urls = self.values.get(&Setting::ListenPeerUrls).filter(|_| !self.opaque);
        urls.is_some_and(|urls| urls.split(',').all(|url| url.trim().starts_with(scheme)))
    }

    /// `None` if it is set to something that is not known.
    fn or_default<'a>(&'a self, setting: Setting, default: &'a str) -> Option<&'a str> {
        if self.has(setting) { self.get(setting) } else { Some(default) }
    }
}
