//! The words in which both programs give their reasons.

pub const ONE_OF_THREE: &str = "would lose quorum: 1 of 3 voters would remain, and 2 are needed.";
pub const ONE_OF_TWO: &str = "would lose quorum: 1 of 2 voters would remain, and 2 are needed.";
pub const NONE_OF_ONE: &str = "would lose quorum: 0 of 1 voters would remain";
pub const LOSES_QUORUM: &str = "would lose quorum";
pub const LAST_MEMBER: &str = "would lose its last member";
pub const FEW_COPIES: &str =
    "would keep too few copies of its data: 1 of 3 would remain intact, and 2 are needed.";
pub const LAST_COPY: &str = "would lose the last intact copy of its data.";
pub const CONTESTED: &str = "has hosts that hold different data";
pub const SECOND_CLUSTER: &str = "could start a second cluster";
pub const SOLE_RESTART: &str = "has one member, and is unavailable while it restarts";
pub const BLIND: &str = "Judged blind";
/// The plugin gave up waiting.
pub const TIMED_OUT: &str = "which is the --timeout";

// Why a StatefulSet cannot grow.
pub const ON_EMPTY_DIR: &str = "its data would be on an emptyDir";

/// Whether a request failed because its review took too long, in the words of the webhook or the API server.
pub fn is_late(error: &str) -> bool {
    let phrases =
        ["did not answer in time", "ran out of time to judge", "timeout=3s\": context deadline exceeded"];
    phrases.iter().any(|phrase| error.replace('\\', "").contains(phrase))
}
