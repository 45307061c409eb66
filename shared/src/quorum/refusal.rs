//! Why a change or a plan is refused. Each reads as the rest of a sentence that starts "etcd db/etcd".

use super::{Founders, Sizes};

/// The numbers behind a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tally {
    pub remaining: usize,
    pub voters: usize,
    pub needed: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    #[error("would lose quorum: {} of {} voters would remain, and {} are needed.", .0.remaining, .0.voters, .0.needed)]
    LosesQuorum(Tally),
    #[error("would lose its last member.")]
    LastMember,
    #[error(
        "would keep too few copies of its data: {} of {} would remain intact, and {} are needed.",
        .0.remaining, .0.voters, .0.needed
    )]
    TooFewCopies(Tally),
    #[error("would lose the last intact copy of its data.")]
    LastCopy,
    #[error("has no quorum, so its member list cannot change.")]
    NoQuorum,
    #[error("has no quorum, so a member that loses its data could not be replaced.")]
    NeedsEveryCopy,
    #[error("cannot promote {0} yet: a learner must be live, caught up and staying.")]
    LearnerNotReady(String),
    #[error("cannot take a new member while {0} is not healthy.")]
    UnhealthyVoter(String),
    #[error("cannot take a new member while {0} is still a learner.")]
    OtherLearner(String),
    #[error("lists {0}, which runs outside this StatefulSet.")]
    ForeignMember(String),
    #[error("cannot drop {0}: a StatefulSet shrinks only from its highest ordinal.")]
    NotTopOrdinal(String),
    #[error("has no other healthy voter to lead it.")]
    NoSuccessor,
    /// With what to do instead.
    #[error("cannot be scaled from here: {0}")]
    ScaledElsewhere(String),
    #[error("cannot have {size} members: {field} must be {sizes}.")]
    SizeNotAllowed { size: usize, field: String, sizes: Sizes },
    #[error(
        "cannot be scaled to {size}: setting {field} restarts every Pod, and on ephemeral storage such as an \
         emptyDir that would wipe each member."
    )]
    RolloutWipesData { size: usize, field: String },
    #[error("cannot be scaled to 2: setting {field} restarts every Pod, and two members can spare neither.")]
    RolloutOfTwo { field: String },
    #[error("may have an owner that would undo the change: {0}")]
    OwnerUnreadable(String),
    /// With the product's name.
    #[error(
        "cannot have a member replaced from here, because {} starts them.",
        .0.map_or_else(|| "something else".to_owned(), |name| format!("its operator or installer ({name})"))
    )]
    ReplacedElsewhere(Option<&'static str>),
    #[error("has no Pod or Machine for {0} to come back on.")]
    NoHostToReturnTo(String),
    #[error("has a controller that we do not know, which may manage its members.")]
    UnknownOwner,
    #[error("has hosts that hold different data, so none may be given up until you choose which to keep.")]
    Contested,
    #[error(
        "could start a second cluster: {} would be without its data, and a majority of the {} in an --initial-cluster \
         whose state is new.",
        .0.seats.join(", "), .0.listed
    )]
    SecondCluster(Founders),
    #[error("would not get {seat} back: {why}.")]
    CannotReturn { seat: String, why: String },
}
