//! What `kubectl etcd status -o json` prints.

use serde::Deserialize;

use crate::command::{Command, Output};
use crate::namespace::Namespace;
use crate::wait::eventually;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub quorum: bool,
    pub blind: bool,
    pub voters: u8,
    pub healthy_voters: u8,
    pub fault_tolerance: u8,
    pub members: Vec<MemberStatus>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Deserialize)]
pub struct MemberStatus {
    pub id: String,
    pub name: String,
    pub learner: bool,
    pub leader: bool,
    pub health: String,
}

#[derive(Debug, Deserialize)]
pub struct Finding {
    pub code: String,
    pub severity: String,
    pub cause: Option<String>,
    pub message: String,
    pub fix: Option<String>,
}

impl Finding {
    #[track_caller]
    pub fn commands(&self) -> &str {
        self.fix.as_deref().unwrap_or_else(|| panic!("no fix in {self:#?}"))
    }
}

/// The rest of the first line that has `lead` in it.
#[track_caller]
pub fn command_after<'a>(text: &'a str, lead: &str) -> &'a str {
    let (_, rest) = text.split_once(lead).unwrap_or_else(|| panic!("no {lead:?} in {text}"));
    rest.trim_start().lines().next().unwrap_or_default()
}

impl Status {
    /// Asks about the namespace's only etcd.
    #[track_caller]
    pub fn of(namespace: &Namespace, exit_code: i32) -> Self {
        Self::from(namespace.plugin("status -o json").exits(exit_code))
    }

    /// Waits until this `status` command exits 0. It must then report that many voters, all healthy.
    #[track_caller]
    pub fn once_healthy(status: Command, voters: u8) -> Self {
        let status = Self::from(&status.line("-o json").run_until_ok());
        assert!(status.counts(voters, voters).quorum && !status.blind, "{status:#?}");
        status
    }

    /// Waits until the namespace's only etcd has that finding, and `status` that exit code.
    #[track_caller]
    pub fn once_it_finds(namespace: &Namespace, code: &str, exit_code: i32) -> Self {
        eventually(&format!("status finds {code}, and exits {exit_code}"), || {
            let output = namespace.plugin("status -o json");
            let status = Self::from(&output);
            if status.finds(code) && output.code == Some(exit_code) { Ok(status) } else { Err(output) }
        })
    }

    #[track_caller]
    pub fn from(output: &Output) -> Self {
        serde_json::from_value(output.json()).unwrap_or_else(|error| panic!("{error}: {output:?}"))
    }

    #[track_caller]
    pub fn counts(&self, healthy: u8, voters: u8) -> &Self {
        assert_eq!((self.healthy_voters, self.voters), (healthy, voters), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn member(&self, name: &str) -> &MemberStatus {
        let found = self.members.iter().find(|member| member.name == name);
        found.unwrap_or_else(|| panic!("no member {name} in {self:#?}"))
    }

    pub fn finds(&self, code: &str) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }

    #[track_caller]
    pub fn finding(&self, code: &str) -> &Finding {
        let found = self.findings.iter().find(|finding| finding.code == code);
        found.unwrap_or_else(|| panic!("no finding {code} in {self:#?}"))
    }
}
