//! `etcdctl`, run in an etcd Pod. This is the way in where the credentials exist only on the node.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::answer::{leader, printable_items};
use super::exec::{self, Output};
use super::{Failure, Hash, ListedMember, Status};
use crate::printable;
use crate::quorum::MemberId;
use crate::spec::Url;

const PROBE_TIMEOUT: &str = "--command-timeout=2s";
const JSON: &str = "--write-out=json";
const CHANGE_TIMEOUT: &str = "--command-timeout=8s";
const MAINTENANCE_TIMEOUT: &str = "--command-timeout=1h";

#[derive(Clone)]
pub(crate) struct Etcdctl {
    pub pods: Api<Pod>,
    pub pod: String,
    pub container: String,
    pub tls_flags: Vec<String>,
    /// As seen from that Pod: its own member on loopback, or a peer.
    pub endpoint: String,
    /// The flags for which the Pod has a variable. etcdctl refuses to be given both.
    pub preset: Vec<&'static str>,
    /// The hosts at which a preset endpoint is the Pod's own member.
    pub own_hosts: Vec<String>,
}

impl Etcdctl {
    pub(super) async fn status(&self) -> Result<Status, Failure> {
        let output = self.output(PROBE_TIMEOUT, &["endpoint", "status", JSON]).await?;
        own_status(&output, self.has_preset_endpoints().then_some(&self.own_hosts))
    }

    pub(crate) fn has_preset_endpoints(&self) -> bool {
        self.preset.contains(&"--endpoints")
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

    pub(super) async fn disarm_all(&self) -> Result<(), Failure> {
        self.run(CHANGE_TIMEOUT, &["alarm", "disarm"]).await.map(drop)
    }

    pub(super) async fn compact(&self, revision: u64) -> Result<(), Failure> {
        self.run(MAINTENANCE_TIMEOUT, &["compaction", "--physical", &revision.to_string()]).await.map(drop)
    }

    pub(super) async fn defragment(&self) -> Result<(), Failure> {
        self.check_it_asks_one_member().await?;
        self.run(MAINTENANCE_TIMEOUT, &["defrag"]).await.map(drop)
    }

    pub(super) async fn hash(&self, revision: Option<u64>) -> Result<Hash, Failure> {
        self.check_it_asks_one_member().await?;
        let flag = format!("--rev={}", revision.unwrap_or_default());
        let [EndpointHash { answer }] =
            parse(&self.run(MAINTENANCE_TIMEOUT, &["endpoint", "hashkv", &flag, JSON]).await?)?;
        Ok(Hash {
            value: answer.hash,
            compacted: answer.compact_revision,
            revision: revision.unwrap_or(answer.header.revision),
        })
    }

    /// With preset endpoints, a command would go through all of them.
    async fn check_it_asks_one_member(&self) -> Result<(), Failure> {
        if self.has_preset_endpoints()
            && self.json::<Vec<EndpointStatus>>(&["endpoint", "status"]).await?.len() > 1
        {
            return Err(Failure::NoAccess(
                "ETCDCTL_ENDPOINTS in its Pod names other members too. Use --endpoints.".to_owned(),
            ));
        }
        Ok(())
    }

    async fn json<T: DeserializeOwned>(&self, words: &[&str]) -> Result<T, Failure> {
        parse(&self.run(PROBE_TIMEOUT, &[words, &[JSON]].concat()).await?)
    }

    async fn run(&self, timeout: &str, words: &[&str]) -> Result<String, Failure> {
        let output = self.output(timeout, words).await?;
        if output.succeeded { Ok(output.stdout) } else { Err(classify(&output.stderr)) }
    }

    /// No shell is involved: recent images have none, and so no word needs quoting.
    async fn output(&self, timeout: &str, words: &[&str]) -> Result<Output, Failure> {
        let endpoint = format!("--endpoints={}", self.endpoint);
        let flags = self.tls_flags.iter().map(String::as_str);
        let command = ["etcdctl", &endpoint, "--dial-timeout=2s", timeout]
            .into_iter()
            .chain(flags)
            .chain(words.iter().copied());
        let command = command.filter(|word| !self.preset.iter().any(|flag| word.starts_with(flag)));
        exec::output(&self.pods, &self.pod, &self.container, command.map(str::to_owned).collect()).await
    }
}

fn parse<T: DeserializeOwned>(output: &str) -> Result<T, Failure> {
    serde_json::from_str(output)
        .map_err(|error| Failure::Transport(format!("cannot read etcdctl's output: {error}")))
}

/// With preset endpoints it prints those that answer, and fails if any does not.
fn own_status(output: &Output, own_hosts: Option<&Vec<String>>) -> Result<Status, Failure> {
    let is_own = |it: &EndpointStatus| {
        own_hosts.is_none_or(|own| it.endpoint.parse().is_ok_and(|url: Url| own.contains(&url.host)))
    };
    let answers = serde_json::from_str::<Vec<EndpointStatus>>(&output.stdout);
    let status =
        match answers.map(|answers| answers.into_iter().find(is_own)) {
            Ok(Some(own)) => own.status,
            // The error may be about another endpoint, and so must not count against this member.
            _ if !output.succeeded && own_hosts.is_some() => {
                return Err(Failure::Transport(classify(&output.stderr).to_string()));
            }
            _ if !output.succeeded => return Err(classify(&output.stderr)),
            Ok(None) => return Err(Failure::NoAccess(
                "ETCDCTL_ENDPOINTS in its Pod does not name its own member. Add that, or use --endpoints."
                    .to_owned(),
            )),
            Err(error) => return Err(Failure::Transport(format!("cannot read etcdctl's output: {error}"))),
        };
    Ok(Status {
        id: MemberId(status.header.member_id),
        cluster_id: MemberId(status.header.cluster_id),
        leader: leader(status.leader),
        learner: status.is_learner,
        version: printable(&status.version),
        db_size: status.db_size,
        db_size_in_use: status.db_size_in_use,
        db_quota: status.db_size_quota.filter(|quota| *quota > 0),
        term: status.raft_term,
        committed: status.raft_index,
        applied: status.raft_applied_index,
        revision: status.header.revision,
        errors: printable_items(&status.errors),
    })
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
    #[serde(rename = "Endpoint")]
    endpoint: String,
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
    db_size_in_use: u64,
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
struct EndpointHash {
    #[serde(rename = "HashKV")]
    answer: RawHash,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawHash {
    header: Header,
    hash: u32,
    compact_revision: i64,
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

    fn status(succeeded: bool, stdout: &str, own: Option<&str>) -> Result<Status, Failure> {
        let output = Output { succeeded, stdout: stdout.to_owned(), stderr: "connection refused".to_owned() };
        own_status(&output, own.map(|host| vec![host.to_owned()]).as_ref())
    }

    /// With every field that 3.6 and 3.7 define, which include three that 3.5 lacks.
    const NEWER: &str = r#"[{"Endpoint":"https://[::1]:2379","Status":{"header":{"cluster_id":18446744073709551615,
        "member_id":7,"revision":90,"raft_term":3},"version":"3.6.14","dbSize":4096,"leader":8,"raftIndex":120,"raftTerm":3,
        "raftAppliedIndex":119,"errors":["memberID:8 alarm:NOSPACE "],"dbSizeInUse":2048,"isLearner":true,
        "storageVersion":"3.6.0","dbSizeQuota":8192,"downgradeInfo":{"enabled":true,"targetVersion":"3.5.0"}}}]"#;

    #[test]
    fn a_status_in_the_form_of_3_6_is_read() {
        let read = status(true, NEWER, None).unwrap();
        assert_eq!((read.id, read.leader, read.learner), (MemberId(7), Some(MemberId(8)), true));
        assert_eq!((read.db_quota, read.revision, read.alarms().count()), (Some(8192), 90, 1));
    }

    #[test]
    fn of_preset_endpoints_only_its_own_speaks_for_a_member() {
        assert_eq!(status(false, NEWER, Some("::1")).unwrap().id, MemberId(7));
        assert!(matches!(status(true, NEWER, Some("127.0.0.9")), Err(Failure::NoAccess(_))));
        assert!(matches!(status(false, NEWER, Some("127.0.0.9")), Err(Failure::Transport(_))));
        assert_eq!(status(false, "[]", None), Err(Failure::Refused));
    }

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
