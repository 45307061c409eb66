//! One etcd cluster as it was observed, and the arithmetic over it.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Seat;

/// How many of `voters` make a quorum.
pub fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cluster {
    /// etcd's member list: dead and unstarted members too.
    pub members: Vec<Member>,
    pub consensus: Consensus,
    /// Where members run or could run. Plans need these; [`judge`](super::judge) does not.
    pub seats: Vec<Seat>,
    /// The size that an operator's own object asks for, where there is one.
    pub owner_size: Option<usize>,
    /// A join has left something behind: a seed Pod, a mark on an object, or an edit of the template.
    pub template_borrowed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Consensus {
    /// Some member served a linearizable read.
    Serving,
    /// None did, which an election or our own network could explain.
    #[default]
    Unclear,
    /// There has been no leader, or no Ready Pod, for too long to blame an election.
    Leaderless,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub id: MemberId,
    /// For people only: names can be empty or shared.
    pub name: String,
    pub role: Role,
    pub leader: bool,
    pub health: Health,
    /// Its host is being deleted, or a caller has reserved its stop or removal.
    pub leaving: bool,
    pub data: Data,
    /// Its data lives and dies with its Pod.
    pub ephemeral: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Voter,
    Learner {
        caught_up: bool,
        /// Its promotion is reserved, so it may be a voter by the time any other change lands.
        promoting: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Healthy,
    /// There is positive evidence that it does not vote.
    Down,
    /// Anything else. It is never counted on, and never removed unasked.
    Unknown,
}

/// What is known of a member's copy of the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Data {
    Intact,
    /// Nothing shows whether its volume holds the data.
    Unverified,
    /// A caller has reserved its erasure, which may yet be refused.
    Reserved,
    /// Its volume is being deleted.
    Going,
    /// Its volume is missing, or is not the one it wrote to.
    Empty,
}

impl Member {
    pub fn votes(&self) -> bool {
        self.role == Role::Voter
    }

    /// Whether it will still be voting once every change in flight has landed.
    pub fn is_dependable(&self) -> bool {
        self.health == Health::Healthy && !self.leaving
    }
}

impl Cluster {
    pub fn member(&self, id: MemberId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn seat(&self, name: &str) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.name == name)
    }

    pub fn seat_of(&self, id: MemberId) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.member == Some(id))
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| member.votes())
    }

    pub fn voter_count(&self) -> usize {
        self.voters().count()
    }

    pub fn count_voters(&self, health: Health) -> usize {
        self.voters().filter(|voter| voter.health == health).count()
    }

    pub fn has_quorum(&self) -> bool {
        self.consensus == Consensus::Serving
    }

    /// Not the opposite of [`has_quorum`](Self::has_quorum): between the two lies "we cannot tell".
    pub fn has_lost_quorum(&self) -> bool {
        let voters = self.voter_count();
        match self.consensus {
            Consensus::Serving => false,
            Consensus::Leaderless => true,
            Consensus::Unclear => voters > 0 && voters - self.count_voters(Health::Down) < majority(voters),
        }
    }

    /// How many more voters can fail before quorum does.
    pub fn fault_tolerance(&self) -> usize {
        self.count_voters(Health::Healthy).saturating_sub(majority(self.voter_count()))
    }
}

/// Shown and stored in hexadecimal, as etcdctl shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct MemberId(pub u64);

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

impl FromStr for MemberId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text);
        u64::from_str_radix(digits, 16).map(Self)
    }
}

impl From<MemberId> for String {
    fn from(id: MemberId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for MemberId {
    type Error = ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
