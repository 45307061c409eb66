//! etcd's own member list.

use std::ops::Deref;

use serde::Deserialize;

use crate::command::Output;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: u64,
    /// Empty until it first starts.
    #[serde(default)]
    pub name: String,
    #[serde(default, rename = "isLearner")]
    pub learner: bool,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
}

impl Member {
    pub fn hex_id(&self) -> String {
        format!("{:x}", self.id)
    }
}

/// In the order of their peer URLs, which is that of their ordinals.
#[derive(Clone, Debug, PartialEq)]
pub struct Members(Vec<Member>);

impl Deref for Members {
    type Target = [Member];

    fn deref(&self) -> &[Member] {
        &self.0
    }
}

impl Members {
    /// `etcdctl` runs the words that it is given until etcd accepts them.
    #[track_caller]
    pub fn through(etcdctl: impl FnOnce(&str) -> Output) -> Self {
        let listed = etcdctl("member list -w json").json()["members"].take();
        Self::sorted(serde_json::from_value(listed).expect("a member list"))
    }

    fn sorted(mut members: Vec<Member>) -> Self {
        members.sort_by(|a, b| a.peer_urls.cmp(&b.peer_urls));
        Self(members)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.iter().filter(|member| !member.learner)
    }

    pub fn learner(&self) -> Option<&Member> {
        self.iter().find(|member| member.learner)
    }

    /// Whether it lists that many voters, and nobody else.
    pub fn are_voters(&self, count: usize) -> bool {
        self.len() == count && self.learner().is_none()
    }

    pub fn names(&self) -> Vec<&str> {
        self.iter().map(|member| member.name.as_str()).collect()
    }

    pub fn id_of(&self, name: &str) -> Option<u64> {
        self.iter().find(|member| member.name == name).map(|member| member.id)
    }
}

impl From<etcd_client::MemberListResponse> for Members {
    fn from(list: etcd_client::MemberListResponse) -> Self {
        let member = |listed: &etcd_client::Member| Member {
            id: listed.id(),
            name: listed.name().to_owned(),
            learner: listed.is_learner(),
            peer_urls: listed.peer_urls().to_vec(),
        };
        Self::sorted(list.members().iter().map(member).collect())
    }
}
