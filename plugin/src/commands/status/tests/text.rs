use etcd_guard_shared::etcd::Failure;
use insta::assert_snapshot;

use super::super::render::Text;
use super::super::report::Report;
use super::*;

#[track_caller]
fn shown(facts: Facts, wide: bool, exit_code: u8) -> String {
    let report = Report::of("db/etcd".into(), facts);
    assert_eq!(report.summary.condition.exit_code(), exit_code);
    anstream::adapter::strip_str(&Text { report: &report, wide }.to_string()).to_string()
}

#[test]
fn healthy() {
    assert_snapshot!(shown(etcd_of(3), false, 0));
}

#[test]
fn wide() {
    assert_snapshot!(shown(etcd_of(1), true, 0));
}

#[test]
fn degraded() {
    let facts = etcd_of(5).crash(1).silence(4, Health::Unknown, "no answer in time");
    assert_snapshot!(shown(facts.with(|it| it.hosts[4].node_state = Some(NodeState::Dead)), false, 4));
}

#[test]
fn without_quorum() {
    let facts = etcd_of(3).crash(1).crash(2).with(|it| {
        (it.cluster.consensus, it.cluster.members[0].health) = (Consensus::Unclear, Health::Unknown);
        (it.members[0].health, it.members[0].leader, it.members[0].lag) = (Health::Unknown, false, None);
    });
    assert_snapshot!(shown(facts, false, 5));
}

fn blinded(facts: Facts) -> Facts {
    facts.with(|it| (it.blind, it.cluster.consensus) = (Some(Failure::TimedOut), Consensus::Unclear))
}

#[test]
fn blind() {
    let facts =
        etcd_of(1).silence(0, Health::Unknown, "no answer in time").with(|it| it.members[0].leader = false);
    assert_snapshot!(shown(blinded(facts), false, 1));
}

#[test]
fn stopped_containers_prove_lost_quorum_even_when_blind() {
    assert!(shown(blinded(etcd_of(1).crash(0)), false, 5).contains("Quorum is lost"));
}

#[test]
fn knowing_no_member_is_not_lost_quorum() {
    assert!(shown(blinded(etcd_of(0)), false, 1).contains("cannot be read"));
}

#[test]
fn json() {
    let report = Report::of("db/etcd".into(), etcd_of(1).with(|it| it.hosts[0].disk_terminating = true));
    assert_snapshot!(serde_json::to_string_pretty(&report).unwrap());
}
