//! etcd's own member list.

use etcd_guard_tests::command::Command;
use etcd_guard_tests::wait::eventually;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: u64,
    /// Empty until it has started.
    #[serde(default)]
    pub name: String,
    #[serde(default, rename = "isLearner")]
    pub learner: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Members {
    members: Vec<Member>,
}

impl Members {
    /// Asks through a command that ends in etcdctl and its connection flags.
    #[track_caller]
    pub fn through(etcdctl: Command) -> Self {
        let list = etcdctl.line("member list -w json");
        let json = eventually("etcd lists its members", || list.clone().run()).json();
        serde_json::from_value::<Self>(json).expect("a member list").members.into_iter().collect()
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.learner)
    }

    pub fn has_learner(&self) -> bool {
        self.members.iter().any(|member| member.learner)
    }

    /// Whether it lists that many voters, and nobody else.
    pub fn are_voters(&self, count: usize) -> bool {
        self.members.len() == count && !self.has_learner()
    }

    pub fn names(&self) -> Vec<&str> {
        self.members.iter().map(|member| member.name.as_str()).collect()
    }

    pub fn id_of(&self, name: &str) -> Option<u64> {
        self.members.iter().find(|member| member.name == name).map(|member| member.id)
    }
}

impl FromIterator<Member> for Members {
    fn from_iter<I: IntoIterator<Item = Member>>(members: I) -> Self {
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_by_key(|member| (member.name.clone(), member.id));
        Self { members }
    }
}

impl From<etcd_client::MemberListResponse> for Members {
    fn from(list: etcd_client::MemberListResponse) -> Self {
        let members = list.members().iter();
        members.map(|m| Member { id: m.id(), name: m.name().to_owned(), learner: m.is_learner() }).collect()
    }
}
