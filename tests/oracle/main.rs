//! `judge` against real etcd: every Stop and Remove is done, whatever the verdict, and etcd shows who was right.
//!
//! From a quorum, what `judge` admits must leave etcd writable, apart from a sole member's restart. What it denies
//! must be refused by etcd too if it is a removal, and leave etcd unwritable if it is a stop.

use std::thread;
use std::time::{Duration, Instant};

use etcd_guard_shared::quorum::{
    Caution, Change, Cluster, Consensus, Data, Health, Member, MemberId, Role, judge,
};
use etcd_guard_tests::loopback::{Hosts, Sandbox};
use etcd_guard_tests::wait::eventually;

/// etcd refuses to remove a live member until its peers have been connected for 5 s. A refusal must outlast that.
const INSISTENCE: Duration = Duration::from_secs(8);

/// Members `0..live` run, and the others are dead.
struct Trial {
    hosts: Hosts,
    ids: Vec<MemberId>,
    live: u8,
    had_quorum: bool,
    /// It is no longer as it was set up.
    spent: bool,
}

impl Trial {
    fn start(size: u8, dead: u8) -> Self {
        let mut hosts = Hosts::start(Sandbox::unguarded(), size);
        let ids = hosts.ctl.members().iter().map(|member| MemberId(member.id)).collect();
        let live = size - dead;
        (live..size).for_each(|ordinal| hosts.kill(ordinal));
        let trial = Self { hosts, ids, live, had_quorum: live > dead, spent: false };
        trial.expect_writable(trial.had_quorum, "the start");
        trial
    }

    fn cluster(&self) -> Cluster {
        let member = |(ordinal, &id)| Member {
            id,
            name: self.hosts.name(ordinal),
            role: Role::Voter,
            leader: false,
            health: match (ordinal < self.live, self.had_quorum) {
                (true, true) => Health::Healthy,
                (true, false) => Health::Unknown,
                (false, _) => Health::Down,
            },
            leaving: false,
            data: Data::Intact,
            ephemeral: false,
        };
        let consensus = if self.had_quorum { Consensus::Serving } else { Consensus::Unclear };
        Cluster { members: (0..).zip(&self.ids).map(member).collect(), consensus, ..Cluster::default() }
    }

    fn stop(&mut self, victim: u8) -> String {
        let verdict = judge(&self.cluster(), &Change::Stop(self.ids[usize::from(victim)]));
        self.kill(victim);
        if !self.had_quorum {
            assert_eq!(verdict, Ok(None), "restarts are what brings quorum back");
        }
        let writable = self.had_quorum && verdict == Ok(None);
        self.expect_writable(writable, &format!("a stop judged {verdict:?}"));
        assert_eq!(verdict == Ok(Some(Caution::SoleMemberRestarts)), self.ids.len() == 1);
        format!("{verdict:?}; writable: {writable}")
    }

    fn remove(&mut self, victim: u8) -> String {
        let id = self.ids[usize::from(victim)];
        let verdict = judge(&self.cluster(), &Change::Remove(id));
        let ask = || {
            let answer = self.hosts.ctl.on(0, &format!("member remove {id}"));
            if answer.ok() || answer.contains("member not found") { Ok(()) } else { Err(answer.stderr) }
        };
        let start = Instant::now();
        let answer = eventually("etcd removes the member", || match ask() {
            Err(refusal) if verdict.is_ok() || start.elapsed() < INSISTENCE => Err(refusal),
            answer => Ok(answer),
        });
        if let Err(refusal) = answer {
            self.expect_writable(self.had_quorum, "a refused removal");
            assert!(!self.had_quorum || self.hosts.ctl.members().len() == self.ids.len());
            return format!(
                "{verdict:?}; etcd refuses: {}",
                refusal.trim().lines().last().unwrap_or_default()
            );
        }
        assert!(verdict.is_ok(), "etcd took a removal that was judged {verdict:?}");
        self.kill(victim);
        self.spent = true;
        self.expect_writable(true, "an admitted removal");
        assert!(self.hosts.ctl.members().iter().all(|member| member.id != id.0));
        format!("{verdict:?}; removed")
    }

    fn kill(&mut self, victim: u8) {
        self.hosts.kill(victim);
        self.spent |= victim < self.live;
    }

    /// Member 0 is the last to be stopped or removed. An unwritable etcd gets two tries, which outlast an election.
    fn expect_writable(&self, expected: bool, after: &str) {
        let write = || self.hosts.ctl.on(0, "put oracle yes");
        if expected {
            eventually(&format!("etcd takes a write after {after}"), write);
        } else {
            assert!(!write().ok() && !write().ok(), "etcd takes a write after {after}");
        }
    }
}

type Deed = fn(&mut Trial, u8) -> String;

fn compare_with_dead(size: u8, dead: u8) {
    let victims = (dead > 0).then_some(("dead", size - 1)).into_iter().chain([("live", size - dead - 1)]);
    let mut reusable = None;
    for (state, victim) in victims {
        for (verb, deed) in [("remove", Trial::remove as Deed), ("stop", Trial::stop)] {
            let mut trial = reusable.take().unwrap_or_else(|| Trial::start(size, dead));
            println!("{size} members, {dead} dead, {verb} a {state} one: {}", deed(&mut trial, victim));
            reusable = Some(trial).filter(|trial| !trial.spent);
        }
    }
}

/// Side by side, as most of the time goes on waiting for etcd to give up.
fn compare(size: u8) {
    thread::scope(|scope| {
        for dead in 0..size {
            let named = thread::Builder::new().name(format!("{size} members, {dead} dead"));
            named.spawn_scoped(scope, move || compare_with_dead(size, dead)).expect("a thread");
        }
    });
}

#[test]
fn one_member() {
    compare(1);
}

#[test]
fn two_members() {
    compare(2);
}

#[test]
fn three_members() {
    compare(3);
}

#[test]
fn four_members() {
    compare(4);
}

#[test]
fn five_members() {
    compare(5);
}
