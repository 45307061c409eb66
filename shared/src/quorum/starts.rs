//! What happens when a StatefulSet's Pod next starts: whether it bootstraps a second cluster, and whether it returns.
//!
//! A Pod that starts on an empty volume, from settings that say `new`, bootstraps unless a member answers and
//! turns it away. If such Pods are a majority of their initial list, they take writes.

use std::collections::BTreeSet;

use super::{Cluster, Data, Health, Refusal, majority};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub seat: String,
    /// Its volume is known to hold this etcd's data, and is staying.
    pub holds_history: bool,
    /// `None` unless its settings are known to say `new`.
    pub bootstrap: Option<Bootstrap>,
    /// Positive evidence that the Pod would not come back as a member, as the rest of a sentence.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bootstrap {
    pub name: String,
    /// The names in its `--initial-cluster`, its own among them.
    pub list: BTreeSet<String>,
}

/// Pods that could form a cluster of their own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Founders {
    pub seats: Vec<String>,
    /// How many their initial list has.
    pub listed: usize,
}

impl Founders {
    /// Those there are now or, with `erased`, once those seats' volumes have gone too.
    pub fn among(cluster: &Cluster, starts: &[Start], erased: &[&str]) -> Option<Self> {
        Self::with_list(cluster, starts, erased).map(|(founders, _)| founders)
    }

    fn with_list<'a>(
        cluster: &Cluster,
        starts: &'a [Start],
        erased: &[&str],
    ) -> Option<(Self, &'a BTreeSet<String>)> {
        // With no data anywhere, it is a first install.
        if cluster.members.iter().all(|member| member.data == Data::Empty) {
            return None;
        }
        let empty =
            starts.iter().filter(|start| !start.holds_history || erased.contains(&start.seat.as_str()));
        let empty: Vec<_> =
            empty.filter_map(|start| Some((&start.seat, start.bootstrap.as_ref()?))).collect();
        empty.iter().find_map(|(_, Bootstrap { list, .. })| {
            let together = empty.iter().filter(|(_, other)| list.contains(&other.name));
            let seats: Vec<_> = together.map(|(seat, _)| (*seat).clone()).collect();
            (seats.len() >= majority(list.len())).then_some((Self { seats, listed: list.len() }, list))
        })
    }
}

pub(super) fn judge_erase(cluster: &Cluster, starts: &[Start], seats: &[&str]) -> Result<(), Refusal> {
    // A volume that is only not known to hold the data may yet be what keeps its Pod from bootstrapping.
    let may_hold_data = |seat: &String| {
        let member = cluster.seat(seat).and_then(|seat| cluster.member(seat.member?));
        seats.contains(&seat.as_str())
            && member.is_some_and(|it| matches!(it.data, Data::Intact | Data::Unverified))
    };
    let after =
        Founders::among(cluster, starts, seats).filter(|founders| founders.seats.iter().any(may_hold_data));
    after.map_or(Ok(()), |founders| Err(Refusal::SecondCluster(founders)))
}

pub(super) fn judge_edit(cluster: &Cluster, before: &[Start], after: &[Start]) -> Result<(), Refusal> {
    let before = Founders::among(cluster, before, &[]);
    let was_one = |seat: &String| before.as_ref().is_some_and(|before| before.seats.contains(seat));
    let after = Founders::among(cluster, after, &[]).filter(|after| !after.seats.iter().all(was_one));
    after.map_or(Ok(()), |founders| Err(Refusal::SecondCluster(founders)))
}

/// Even without quorum, a running member turns empty Pods away. The last one that does must stay.
pub(super) fn judge_stop(cluster: &Cluster, starts: &[Start], seats: &[&str]) -> Result<(), Refusal> {
    let Some((founders, list)) = Founders::with_list(cluster, starts, &[]) else { return Ok(()) };
    let turns_them_away = |start: &&Start| {
        let member = cluster.seat(&start.seat).and_then(|seat| cluster.member(seat.member?));
        start.bootstrap.as_ref().is_some_and(|own| list.contains(&own.name))
            && member.is_some_and(|member| {
                member.data != Data::Empty
                    && member.health != Health::Down
                    && (!member.leaving || seats.contains(&start.seat.as_str()))
            })
    };
    let (stopped, staying): (Vec<_>, Vec<_>) =
        starts.iter().filter(turns_them_away).partition(|start| seats.contains(&start.seat.as_str()));
    if stopped.is_empty() || !staying.is_empty() { Ok(()) } else { Err(Refusal::SecondCluster(founders)) }
}

pub(super) fn judge_return(starts: &[Start], seats: &[&str]) -> Result<(), Refusal> {
    let stopped = starts.iter().filter(|start| seats.contains(&start.seat.as_str()));
    match stopped.filter_map(|start| Some((start.seat.clone(), start.obstacle.clone()?))).next() {
        Some((seat, why)) => Err(Refusal::CannotReturn { seat, why }),
        None => Ok(()),
    }
}
