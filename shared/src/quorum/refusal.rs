//! Why a change or a plan is refused. Each reads as the rest of a sentence that starts "etcd db/etcd".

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
}
