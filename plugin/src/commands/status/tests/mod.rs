//! Reports on made-up facts.

mod findings;
mod text;

use etcd_guard_shared::hosts::{DiskKind, HostKind, Target};
use etcd_guard_shared::quorum::{
    Cluster, Consensus, Data, Health, Member, MemberId, NodeState, Role, Seat, SeatState, Volume,
};

use super::facts::{Facts, HostFacts, MemberFacts, PodFacts};

fn id(ordinal: usize) -> MemberId {
    MemberId(0x8e9e_05c5_2164_6940 + ordinal as u64)
}

/// A healthy StatefulSet with a node for each member. The first leads.
fn etcd_of(size: usize) -> Facts {
    let mut facts = Facts {
        now: "2030-01-01T00:00:00Z".parse().unwrap(),
        target: Some(Target::StatefulSet { namespace: "db".into(), name: "etcd".into() }),
        cluster: Cluster { consensus: Consensus::Serving, ..Cluster::default() },
        credentials: Some("client certificate from Secret etcd-client".into()),
        ..Facts::default()
    };
    (0..size).for_each(|ordinal| facts.add(ordinal));
    facts
}

impl Facts {
    fn add(&mut self, ordinal: usize) {
        let (id, name, leader, health) =
            (id(ordinal), format!("etcd-{ordinal}"), ordinal == 0, Health::Healthy);
        self.cluster.members.push(Member {
            id,
            name: name.clone(),
            role: Role::Voter,
            leader,
            health,
            leaving: false,
            data: Data::Intact,
            ephemeral: false,
        });
        self.cluster.seats.push(Seat {
            name: name.clone(),
            member: Some(id),
            state: SeatState::Open,
            position: Some(ordinal),
            volume: Volume::Current,
            invited: false,
            marked: false,
            young: false,
            node: None,
        });
        self.hosts.push(HostFacts {
            kind: HostKind::Pod,
            name: name.clone(),
            node_state: Some(NodeState::Ready),
            disk: DiskKind::Claim(format!("data-{name}")),
            disk_terminating: false,
            pod: Some(PodFacts {
                name: name.clone(),
                container: "etcd".into(),
                etcdctl_flags: Vec::new(),
                forces_new_cluster: false,
            }),
        });
        self.members.push(MemberFacts {
            id,
            learner: false,
            leader,
            health,
            reason: None,
            leaving: false,
            host: Some(name.clone()),
            node: Some(format!("node-{ordinal}")),
            zone: None,
            version: Some("3.6.4".into()),
            db_size: Some(24 << 20),
            db_quota: Some(2 << 30),
            raft_term: Some(4),
            raft_index: Some(1200),
            lag: Some(0),
            peer_urls: vec![format!("https://{name}.etcd:2380")],
            client_urls: vec![format!("https://{name}.etcd:2379")],
            name,
        });
    }

    fn silence(mut self, ordinal: usize, health: Health, reason: &str) -> Self {
        self.cluster.members[ordinal].health = health;
        let member = &mut self.members[ordinal];
        (member.health, member.reason) = (health, Some(reason.into()));
        (member.version, member.db_size, member.lag, member.raft_term, member.raft_index) =
            Default::default();
        self
    }

    fn crash(self, ordinal: usize) -> Self {
        self.silence(ordinal, Health::Down, "its container is not running (CrashLoopBackOff)")
    }

    fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    /// The same members on Machines or Nodes.
    fn on(mut self, kind: HostKind, target: Target) -> Self {
        self.target = Some(target);
        self.hosts.iter_mut().for_each(|host| (host.kind, host.disk) = (kind, DiskKind::Fixed));
        self.cluster
            .seats
            .iter_mut()
            .for_each(|seat| (seat.position, seat.node) = (None, Some(NodeState::Ready)));
        self
    }
}
