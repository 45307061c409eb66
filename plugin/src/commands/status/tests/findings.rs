use etcd_guard_shared::credentials::{CertificateFacts, CertificateRole, MountedCertificate};
use etcd_guard_shared::hosts::Allowance;
use etcd_guard_shared::ledger::Journal;
use etcd_guard_shared::spec::EphemeralKind;
use jiff::SignedDuration;

use super::super::alarm::Alarm;
use super::super::background::{PeerService, Publishes};
use super::super::findings::{self, Code, Finding, Severity};
use super::*;

const REPAIR: &str = "kubectl etcd repair sts/etcd -n db";
const REPAIR_AND_WIPE: &str = "kubectl etcd repair sts/etcd -n db --delete-data";

/// Asserts that there is this one finding, and the last command of its fix.
#[track_caller]
fn only(facts: &Facts, code: Code, says: &str, fix: Option<&str>) -> Finding {
    let mut found = findings::of(facts);
    assert_eq!(found.iter().map(|it| it.code).collect::<Vec<_>>(), [code], "{found:#?}");
    let finding = found.remove(0);
    assert!(finding.message.contains(says), "{finding:#?}");
    assert_eq!(finding.fix.as_deref().and_then(|fix| fix.lines().last()), fix, "{finding:#?}");
    finding
}

fn days(number: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * number)
}

#[test]
fn a_dead_member_gets_the_command_for_its_kind_of_host() {
    let dead = || etcd_of(3).crash(2);
    let cluster = Target::Cluster { namespace: "db".into(), name: "prod".into() };
    for (facts, fix) in [
        (dead(), "kubectl etcd replace sts/etcd -n db etcd-2 --delete-data"),
        (dead().on(HostKind::Machine, cluster), "kubectl etcd replace cluster/prod -n db etcd-2"),
        (dead().on(HostKind::Node, Target::ControlPlane), "kubectl etcd remove control-plane etcd-2"),
    ] {
        only(&facts, Code::MemberDown, "CrashLoopBackOff", Some(fix));
    }
}

#[test]
fn a_product_that_replaces_members_itself_is_not_fought() {
    let facts = etcd_of(3).crash(2).with(|it| it.product.own_way_to_replace = Some("Delete its claim."));
    only(&facts, Code::MemberDown, "Delete its claim.", Some("kubectl -n db logs etcd-2 -c etcd --tail=20"));
}

#[test]
fn a_name_that_is_odd_or_shared_gives_way_to_the_id() {
    for name in ["$(reboot)", "--yes", "etcd-1"] {
        let facts = etcd_of(3).crash(2).with(|it| it.members[2].name = name.into());
        let fix = format!("kubectl etcd replace sts/etcd -n db {} --delete-data", id(2));
        only(&facts, Code::MemberDown, name, Some(&fix));
    }
}

#[test]
fn repair_is_offered_with_the_flag_that_it_needs() {
    let emptied = etcd_of(3).crash(1).with(|it| it.cluster.members[1].data = Data::Empty);
    only(&emptied, Code::LostData, "etcd-1", Some(REPAIR_AND_WIPE));

    let dropped = etcd_of(4).crash(3).with(|it| it.cluster.seats[3].state = SeatState::Closed);
    only(&dropped, Code::MemberWithoutHost, "etcd-3 has no Pod", Some(REPAIR));

    let removed = etcd_of(4).with(|it| {
        it.members.pop();
        it.cluster.members.pop();
        (it.cluster.seats[3].member, it.cluster.seats[3].volume) = (None, Volume::Stale);
    });
    only(&removed, Code::HostWithoutMember, "Pod etcd-3", Some(REPAIR_AND_WIPE));

    let learner = etcd_of(4).with(|it| {
        it.members[3].learner = true;
        it.cluster.members[3].role = Role::Learner { caught_up: true, promoting: false };
    });
    only(&learner, Code::StuckLearner, "not been promoted", Some(REPAIR));
}

#[test]
fn a_command_that_still_runs_is_only_advice() {
    let journal = Journal { command: "scale --replicas 5".into(), ..Journal::default() };
    let facts = etcd_of(3).with(|it| it.journal = Some(journal));
    assert_eq!(
        only(&facts, Code::UnfinishedCommand, "--replicas 5", Some(REPAIR)).severity,
        Severity::Warning
    );

    let facts = facts.with(|it| it.lock_holder = Some("ops@bastion".into()));
    assert_eq!(only(&facts, Code::UnfinishedCommand, "ops@bastion", Some(REPAIR)).severity, Severity::Advice);
}

#[test]
fn a_terminating_claim_is_named() {
    let fix = "kubectl etcd replace sts/etcd -n db etcd-1 --delete-data";
    only(
        &etcd_of(3).with(|it| it.hosts[1].disk_terminating = true),
        Code::TerminatingClaim,
        "data-etcd-1",
        Some(fix),
    );
}

#[test]
fn alarms_of_a_kind_are_one_finding_and_outlive_their_member() {
    let alarms = [id(1).0, 255].map(|id| Alarm::parse(&format!("memberID:{id} alarm:NOSPACE")).unwrap());
    let fix = "kubectl -n db exec etcd-0 -c etcd -- etcdctl alarm disarm";
    let facts = etcd_of(3).with(|it| it.alarms = alarms.into());
    only(&facts, Code::Alarm, "former member ff and etcd-1 raised a NOSPACE", Some(fix));
}

#[test]
fn a_database_is_near_its_quota_from_80_percent() {
    let of_size = |size| {
        etcd_of(1).with(|it| (it.members[0].db_size, it.members[0].db_quota) = (Some(size), Some(100)))
    };
    assert!(findings::of(&of_size(79)).is_empty());
    only(&of_size(80), Code::NearQuota, "80%", Some("kubectl -n db exec etcd-0 -c etcd -- etcdctl defrag"));
}

#[test]
fn a_certificate_is_named_from_30_days_before_its_end() {
    let ending_in = |left| {
        etcd_of(1).with(|it| {
            let (not_before, not_after) = (it.now - days(365), it.now + days(left));
            let facts =
                CertificateFacts { subject: "CN=etcd".into(), not_before, not_after, names: Vec::new() };
            it.certificates =
                vec![MountedCertificate { role: CertificateRole::Peer, source: "Secret tls".into(), facts }];
        })
    };
    assert!(findings::of(&ending_in(30)).is_empty());
    only(&ending_in(29), Code::CertificateExpiring, "Secret tls expires in 29 days", None);
    assert_eq!(
        only(&ending_in(-1), Code::CertificateExpiring, "expired 1 day ago", None).severity,
        Severity::Critical
    );
}

#[test]
fn an_override_is_shown_until_it_is_removed() {
    let until = |left| etcd_of(1).with(|it| it.allowance = Some(Allowance::Until(it.now + days(left))));
    let fix = Some("kubectl etcd allow sts/etcd -n db --for 0");
    only(&until(2), Code::OverrideActive, "another 2 days", fix);
    only(&until(-2), Code::OverrideExpired, "2 days ago", fix);
}

#[test]
fn an_even_size_is_offered_a_scale_only_where_that_works() {
    only(&etcd_of(4), Code::EvenSize, "than 3", Some("kubectl etcd scale sts/etcd -n db --replicas 5"));
    only(&etcd_of(4).with(|it| it.product.refuses_scaling = true), Code::EvenSize, "than 3", None);
}

#[test]
fn a_place_is_crowded_when_quorum_goes_with_it() {
    let sharing_a_node = |size| etcd_of(size).with(|it| it.members[1].node = Some("node-0".into()));
    only(&sharing_a_node(3), Code::OneNode, "node-0 holds 2 of 3", None);
    assert!(findings::of(&sharing_a_node(5)).is_empty());

    let one_zone = etcd_of(3).with(|it| it.members.iter_mut().for_each(|it| it.zone = Some("a".into())));
    only(&one_zone, Code::OneZone, "Zone a holds 3 of 3", None);
}

#[test]
fn ephemeral_storage_is_named() {
    let facts = etcd_of(1).with(|it| it.hosts[0].disk = DiskKind::Ephemeral(EphemeralKind::EmptyDir));
    only(&facts, Code::EphemeralStorage, "an emptyDir", None);
}

#[test]
fn a_peer_service_matters_when_it_hides_members() {
    let with = |name: &str, publishes| {
        etcd_of(3).with(|it| it.peer_service = Some(PeerService { name: name.into(), publishes }))
    };
    let patch = r#"kubectl -n db patch service etcd -p '{"spec":{"publishNotReadyAddresses":true}}'"#;
    only(&with("etcd", Publishes::ReadyPods), Code::HiddenPeers, "not Ready", Some(patch));
    only(&with("etcd", Publishes::Nothing), Code::HiddenPeers, "does not exist", None);
    assert!(findings::of(&with("unused", Publishes::Nothing)).is_empty());
    assert!(findings::of(&with("etcd", Publishes::AllPods)).is_empty());
}

#[test]
fn a_leftover_force_new_cluster_is_named() {
    let facts = etcd_of(1).with(|it| it.hosts[0].pod.as_mut().unwrap().forces_new_cluster = true);
    only(&facts, Code::ForcesNewCluster, "--force-new-cluster", None);
}

#[test]
fn quorum_lost_to_a_scale_down_is_answered_with_the_scale_that_undoes_it() {
    let facts = etcd_of(3).with(|it| {
        it.cluster.consensus = Consensus::Unclear;
        it.cluster.members[1..].iter_mut().for_each(|member| member.health = Health::Down);
        it.cluster.seats[1..].iter_mut().for_each(|seat| seat.state = SeatState::Closed);
    });
    let fix = findings::of(&facts).remove(0).fix.unwrap();
    assert!(fix.starts_with("kubectl -n db scale sts/etcd --replicas=3\n"), "{fix}");
}
