//! A place where one member runs or could run: a StatefulSet's ordinal, a Machine or a control-plane Node.

use super::MemberId;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Seat {
    /// The name of its Pod, Machine or Node.
    pub name: String,
    pub member: Option<MemberId>,
    pub state: SeatState,
    /// Counted from a StatefulSet's first ordinal. Only a seat with a position can be joined or closed.
    pub position: Option<usize>,
    pub volume: Volume,
    /// The Pod that its StatefulSet makes here will run as its learner.
    pub invited: bool,
    /// Its owner has been told to pick it when it next shrinks.
    pub marked: bool,
    /// Its host is so new that a join may still be under way.
    pub young: bool,
    /// Set for control planes only: a Pod can leave a dead node, and a control plane cannot.
    pub node: Option<NodeState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SeatState {
    /// Its host exists, or its controller will bring it back.
    Open,
    /// Its host still exists, but is going for good.
    Closing,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Volume {
    Absent,
    /// It belongs to the seat's present member.
    Current,
    /// A former member wrote it. etcd would start from it under the old ID, and be turned away.
    Stale,
    /// Stale, and only Kubernetes has work left to do on it.
    Wiping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NodeState {
    Ready,
    NotReady,
    /// Not Ready for longer than the grace period.
    Dead,
    Missing,
}
