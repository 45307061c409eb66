//! `etcdctl`, run in an etcd Pod. This is the way in where the credentials exist only on the node.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::answer::{leader, printable_items};
use super::exec;
use super::{Failure, ListedMember, Status};
use crate::printable;
use crate::quorum::MemberId;

const PROBE_TIMEOUT: &str = "--command-timeout=2s";
const CHANGE_TIMEOUT: &str = "--command-timeout=8s";

#[derive(Clone)]
pub(crate) struct Etcdctl {
    pub pods: Api<Pod>,
    pub pod: String,
    pub container: String,
    pub tls_flags: Vec<String>,
    /// As seen from that Pod: its own member on loopback, or a peer.
    pub endpoint: String,
}

impl Etcdctl {
    pub(super) async fn status(&self) -> Result<Status, Failure> {
        let [EndpointStatus { status }] = self.json(&["endpoint", "status"]).await?;
        Ok(Status {
            id: MemberId(status.header.member_id),
            cluster_id: MemberId(status.header.cluster_id),
            leader: leader(status.leader),
            learner: status.is_learner,
            version: printable(&status.version),
            db_size: status.db_size,
            db_quota: status.db_size_quota.filter(|quota| *quota > 0),
            term: status.raft_term,
            committed: status.raft_index,
            applied: status.raft_applied_index,
            revision: status.header.revision,
            errors: printable_items(&status.errors),
        })
    }

    pub(super) async fn members(&self) -> Result<Vec<ListedMember>, Failure> {
        let MemberList { members } = self.json(&["member", "list"]).await?;
        let listed = members.into_iter().map(|member| ListedMember {
            id: MemberId(member.id),
            name: printable(&member.name),
            peer_urls: printable_items(&member.peer_urls),
            client_urls: printable_items(&member.client_urls),
            learner: member.is_learner,
        });
        Ok(listed.collect())
    }

    pub(super) async fn read(&self) -> Result<u64, Failure> {
        self.json(&["get", "health", "--keys-only"]).await.map(|Range { header }| header.revision)
    }

    pub(super) async fn add_learner(&self, peer_urls: &[String]) -> Result<(), Failure> {
        let urls = format!("--peer-urls={}", peer_urls.join(","));
        self.run(CHANGE_TIMEOUT, &["member", "add", "learner", "--learner", &urls]).await.map(drop)
    }

    pub(super) async fn promote(&self, id: MemberId) -> Result<(), Failure> {
        self.run(CHANGE_TIMEOUT, &["member", "promote", &id.to_string()]).await.map(drop)
    }

    pub(super) async fn remove(&self, id: MemberId) -> Result<(), Failure> {
        self.run(CHANGE_TIMEOUT, &["member", "remove", &id.to_string()]).await.map(drop)
    }

    pub(super) async fn move_leader(&self, to: MemberId) -> Result<(), Failure> {
        self.run(CHANGE_TIMEOUT, &["move-leader", &to.to_string()]).await.map(drop)
    }

    async fn json<T: DeserializeOwned>(&self, words: &[&str]) -> Result<T, Failure> {
        let output = self.run(PROBE_TIMEOUT, &[words, &["--write-out=json"]].concat()).await?;
        serde_json::from_str(&output)
            .map_err(|error| Failure::Transport(format!("cannot read etcdctl's output: {error}")))
    }

    /// No shell is involved: recent images have none, and so no word needs quoting.
    async fn run(&self, timeout: &str, words: &[&str]) -> Result<String, Failure> {
        let endpoint = format!("--endpoints={}", self.endpoint);
        let flags = self.tls_flags.iter().map(String::as_str);
        let command = ["etcdctl", &endpoint, "--dial-timeout=2s", timeout]
            .into_iter()
            .chain(flags)
            .chain(words.iter().copied());
        exec(&self.pods, &self.pod, &self.container, command.map(str::to_owned).collect())
            .await?
            .map_err(|stderr| classify(&stderr))
    }
}

/// etcdctl ends every failure to connect with "deadline exceeded". The cause is in the log lines before.
fn classify(stderr: &str) -> Failure {
    let last_line = printable(stderr.lines().last().unwrap_or_default().trim_start_matches("Error: "));
    if last_line.contains("etcdserver: ") {
        Failure::Etcd(last_line)
    } else if stderr.contains("connection refused") {
        Failure::Refused
    } else if stderr.contains("x509: ") || stderr.contains("tls: ") {
        Failure::Tls("etcdctl and the member do not accept each other's certificates".into())
    } else if stderr.contains("deadline exceeded") {
        Failure::Unreached
    } else {
        Failure::Transport(last_line)
    }
}

#[derive(Deserialize)]
struct EndpointStatus {
    #[serde(rename = "Status")]
    status: RawStatus,
}

/// Go leaves out every field that is zero.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct RawStatus {
    header: Header,
    version: String,
    db_size: u64,
    db_size_quota: Option<u64>,
    leader: u64,
    raft_index: u64,
    raft_term: u64,
    raft_applied_index: u64,
    is_learner: bool,
    errors: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Header {
    cluster_id: u64,
    member_id: u64,
    #[serde(default)]
    revision: u64,
}

#[derive(Deserialize)]
struct Range {
    header: Header,
}

#[derive(Deserialize)]
struct MemberList {
    members: Vec<RawMember>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawMember {
    #[serde(rename = "ID")]
    id: u64,
    name: String,
    #[serde(rename = "peerURLs")]
    peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    is_learner: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_of_a_failure_is_taken_from_the_log_lines() {
        let ending = "\nError: context deadline exceeded";
        let refused =
            format!(r#"{{"error":"dial tcp 127.0.0.1:2379: connect: connection refused"}}{ending}"#);
        let untrusted = format!(r#"{{"error":"handshake failed: x509: certificate has expired"}}{ending}"#);
        assert_eq!(classify(&refused), Failure::Refused);
        assert!(matches!(classify(&untrusted), Failure::Tls(_)));
        assert_eq!(classify(ending), Failure::Unreached);
        assert_eq!(
            classify("Error: etcdserver: unhealthy cluster"),
            Failure::Etcd("etcdserver: unhealthy cluster".into())
        );
    }
}
