//! What a request or a step does to members.

use std::slice;

use super::MemberId;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    /// The process goes, and can come back. The member stays listed.
    Stop(MemberId),
    /// The data goes.
    Erase(MemberId),
    /// Stop and Erase at once.
    Destroy(MemberId),
    /// The processes go for good, all at once, and the members stay listed.
    Drop { members: Vec<MemberId>, erases: bool },
    /// The member leaves the list.
    Remove(MemberId),
    /// The host goes, and its controller removes the member on the way.
    Retire(MemberId),
    /// A learner gets a vote.
    Promote(MemberId),
}

impl Change {
    pub fn members(&self) -> &[MemberId] {
        match self {
            Self::Drop { members, .. } => members,
            Self::Stop(id)
            | Self::Erase(id)
            | Self::Destroy(id)
            | Self::Remove(id)
            | Self::Retire(id)
            | Self::Promote(id) => slice::from_ref(id),
        }
    }
}
