//! The user's choice of one side of a contested history.

use super::Observation;
use crate::quorum::MemberId;

pub struct Choice {
    pub kept: Vec<String>,
    pub discarded: Vec<String>,
    pub(crate) cluster: MemberId,
    pub(crate) volumes: Vec<String>,
}

impl Observation {
    /// Keeps the side that `seat` is on, and gives every other up. `None` unless that side serves.
    pub fn choose(&self, seat: &str) -> Option<Choice> {
        let contest = self.history.contest.as_ref()?;
        let (kept, others): (Vec<_>, Vec<_>) =
            contest.sides.iter().partition(|side| side.seats.iter().any(|it| it == seat));
        let (kept, cluster) = kept.first().and_then(|side| Some((side.seats.clone(), side.cluster?)))?;
        let discarded: Vec<_> = others.iter().flat_map(|side| side.seats.clone()).collect();
        let volumes =
            discarded.iter().filter_map(|seat| self.topology.host(seat)?.data_uid().cloned()).collect();
        Some(Choice { kept, discarded, cluster, volumes })
    }
}
