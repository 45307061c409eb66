use etcd_guard_shared::credentials::{CertificateFacts, CertificateRole, MountedCertificate};
use etcd_guard_shared::fixtures::{NOW, id};
use etcd_guard_shared::ledger::Journal;
use etcd_guard_shared::quorum::ManagedBy;
use jiff::SignedDuration;

use super::findings::{self, Code, Finding, Severity};
use super::{PeerService, Publishes, State};

const ETCDCTL: &str = "kubectl -n db exec etcd-0 -c etcd -- etcdctl --endpoints=http://127.0.0.1:2379";
const REPAIR: &str = "kubectl etcd repair sts/etcd -n db";
const REPAIR_AND_WIPE: &str = "kubectl etcd repair sts/etcd -n db --delete-data";

/// Asserts that there is this one finding, and the last command of its fix.
#[track_caller]
fn only(state: &State, code: Code, says: &str, fix: Option<&str>) -> Finding {
    let mut found = findings::of(state);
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
    for (hosts, fix) in [
        ("", "kubectl etcd replace sts/etcd -n db etcd-2 --delete-data"),
        ("(machines)", "kubectl etcd replace cluster/prod -n db etcd-2"),
        ("(control-plane)", "kubectl etcd remove control-plane etcd-2"),
    ] {
        only(
            &State::of(&format!("up up refuses+crashing {hosts}")),
            Code::MemberDown,
            "CrashLoopBackOff",
            Some(fix),
        );
    }
}

#[test]
fn a_product_that_replaces_members_itself_is_not_fought() {
    let managed = |line| {
        State::of(line)
            .with(|it| it.seen.topology.policy.members = ManagedBy::Product { replace: "Ask the operator." })
    };
    let logs = Some("kubectl -n db logs etcd-2 -c etcd --tail=20");
    only(&managed("up up refuses+crashing"), Code::MemberDown, "Ask the operator.", logs);
    only(&managed("up up refuses+crashing+log=bootstrapped"), Code::LostData, "Ask the operator.", None);
    only(&managed("up up up refuses+unlisted"), Code::HostWithoutMember, "Ask the operator.", None);
    // It promotes its own learners, so `repair` leaves them.
    assert!(findings::of(&managed("up up up up+learner")).iter().all(|it| it.fix.is_none()));
}

#[test]
fn what_a_join_or_a_shrink_has_left_is_found_with_no_journal() {
    only(&State::of("up up up+made-for-it"), Code::UnfinishedCommand, "has not finished", Some(REPAIR));
    let shrunk = State::of("up up up unprobed+dropped+no-pod+unlisted");
    only(&shrunk, Code::LeftoverClaim, "data-etcd-3", Some(REPAIR_AND_WIPE));
}

#[test]
fn no_command_is_offered_that_the_planner_would_refuse() {
    let fixes = |line| findings::of(&State::of(line)).into_iter().filter_map(|it| it.fix).collect::<String>();
    // Removing the healthy one would leave one of two.
    let state = State::of("up up refuses+crashing (machines)");
    let member = &state.seen.cluster.members[1];
    let finding = Finding::new(Severity::Warning, Code::Alarm, "").or_replace("Then", &state, member);
    assert!(finding.message.contains("would lose quorum") && finding.fix.is_none(), "{finding:#?}");
    // No member can join while another is down.
    assert!(!fixes("up up up refuses+crashing refuses+crashing").contains("etcd replace"));
}

#[test]
fn a_name_that_is_odd_or_shared_gives_way_to_the_id() {
    for name in ["$(reboot)", "--yes", "etcd-1"] {
        let state = State::of(&format!("up up refuses+crashing+name={name}"));
        let fix = format!("kubectl etcd replace sts/etcd -n db {} --delete-data", id(2));
        only(&state, Code::MemberDown, name, Some(&fix));
    }
}

#[test]
fn repair_is_offered_with_the_flag_that_it_needs() {
    for (line, code, says, fix) in [
        ("up refuses+crashing+log=bootstrapped up", Code::LostData, "etcd-1", REPAIR_AND_WIPE),
        ("up up up unprobed+dropped+no-pod", Code::MemberWithoutHost, "etcd-3 has no Pod", REPAIR),
        ("up up up refuses+unlisted", Code::HostWithoutMember, "Pod etcd-3", REPAIR_AND_WIPE),
        ("up up up up+learner", Code::StuckLearner, "not been promoted", REPAIR),
    ] {
        only(&State::of(line), code, says, Some(fix));
    }
}

#[test]
fn a_command_that_still_runs_is_only_advice() {
    let journal = Journal { command: "scale --replicas 5".into(), ..Journal::default() };
    let state = State::of("up up up").with(|it| it.seen.ledger.journal = Some(journal));
    assert_eq!(
        only(&state, Code::UnfinishedCommand, "--replicas 5", Some(REPAIR)).severity,
        Severity::Warning
    );
    let state = state.with(|it| it.background.lock_holder = Some("ops@bastion".into()));
    assert_eq!(only(&state, Code::UnfinishedCommand, "ops@bastion", Some(REPAIR)).severity, Severity::Advice);
}

#[test]
fn a_terminating_pvc_is_named() {
    let fix = "kubectl etcd replace sts/etcd -n db etcd-1 --delete-data";
    only(&State::of("up up+pvc=deleting up"), Code::TerminatingClaim, "data-etcd-1", Some(fix));
}

#[test]
fn alarms_of_a_kind_are_one_finding_and_outlive_their_member() {
    let errors = [id(1).0, 255].map(|id| format!("memberID:{id} alarm:NOSPACE"));
    let state =
        State::of("up up up").with(|it| it.seen.members[0].status.as_mut().unwrap().errors = errors.into());
    only(
        &state,
        Code::Alarm,
        "former member ff and etcd-1 raised a NOSPACE",
        Some(&format!("{ETCDCTL} alarm disarm")),
    );
}

#[test]
fn a_database_is_near_its_quota_from_80_percent() {
    assert!(findings::of(&State::of("up+size=79+quota=100")).is_empty());
    only(&State::of("up+size=80+quota=100"), Code::NearQuota, "80%", Some(&format!("{ETCDCTL} defrag")));
}

#[test]
fn a_certificate_is_named_from_30_days_before_its_end() {
    let ending_in = |left| {
        let (not_before, not_after) = (NOW - days(365), NOW + days(left));
        let facts = CertificateFacts { subject: "CN=etcd".into(), not_before, not_after, names: Vec::new() };
        let certificate =
            MountedCertificate { role: CertificateRole::Peer, source: "Secret tls".into(), facts };
        State::of("up").with(|it| it.background.certificates = vec![certificate])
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
    let fix = Some("kubectl etcd allow sts/etcd -n db --for 0");
    only(&State::of("up (set=allowed)"), Code::OverrideActive, "another 2 days", fix);
    only(&State::of("up (set=was-allowed)"), Code::OverrideExpired, "2 days ago", fix);
}

#[test]
fn an_even_size_is_offered_a_scale_only_where_that_works() {
    let scale = "kubectl etcd scale sts/etcd -n db --replicas 5";
    only(&State::of("up up up up"), Code::EvenSize, "than 3", Some(scale));
    only(&State::of("up up up up (bitnami)"), Code::EvenSize, "than 3", None);
}

#[test]
fn a_place_is_crowded_when_quorum_goes_with_it() {
    only(&State::of("up up+node=0 up"), Code::OneNode, "node-0 holds 2 of 3", None);
    assert!(findings::of(&State::of("up up+node=0 up up up")).is_empty());
    only(&State::of("up+zone=a up+zone=a up+zone=a"), Code::OneZone, "Zone a holds 3 of 3", None);
}

#[test]
fn ephemeral_storage_is_named() {
    only(&State::of("up (storage=emptyDir)"), Code::EphemeralStorage, "an emptyDir", None);
}

#[test]
fn a_peer_service_matters_when_it_hides_members() {
    let with = |name: &str, publishes| {
        State::of("up up up")
            .with(|it| it.background.peer_service = Some(PeerService { name: name.into(), publishes }))
    };
    let patch = r#"kubectl -n db patch service etcd -p '{"spec":{"publishNotReadyAddresses":true}}'"#;
    only(&with("etcd", Publishes::ReadyPods), Code::HiddenPeers, "not Ready", Some(patch));
    only(&with("etcd", Publishes::Nothing), Code::HiddenPeers, "does not exist", None);
    assert!(findings::of(&with("unused", Publishes::Nothing)).is_empty());
    assert!(findings::of(&with("etcd", Publishes::AllPods)).is_empty());
}

#[test]
fn a_leftover_force_new_cluster_is_named() {
    only(&State::of("up (flag=--force-new-cluster)"), Code::ForcesNewCluster, "--force-new-cluster", None);
}

#[test]
fn quorum_lost_to_a_scale_down_is_answered_with_the_scale_that_undoes_it() {
    let state = State::of("no-leader unprobed+dropped+no-pod unprobed+dropped+no-pod");
    let fix = findings::of(&state).remove(0).fix.unwrap();
    assert!(fix.starts_with("kubectl -n db scale sts/etcd --replicas=3\n"), "{fix}");
}

#[test]
fn a_template_that_says_new_gets_the_lasting_fix() {
    let pointer = "/spec/template/spec/containers/0/command/5";
    let patch = serde_json::json!([
      {"op": "test", "path": pointer, "value": "--initial-cluster-state=new"},
      {"op": "replace", "path": pointer, "value": "--initial-cluster-state=existing"},
    ]);
    let fix = format!("kubectl -n db patch sts/etcd --type=json -p '{patch}'");
    let severity = |line, says, fix| only(&State::of(line), Code::SecondCluster, says, fix).severity;
    assert_eq!(
        severity("up up up (founders=3)", "says that the cluster is new", Some(&fix)),
        Severity::Advice
    );
    severity(
        "up (founders=0)",
        "one at a time",
        Some("kubectl -n db set env sts/etcd -c etcd ETCD_INITIAL_CLUSTER_STATE=existing"),
    );
    severity("up up up (founders=3) (script)", "where the settings come from", None);
    assert!(
        findings::of(&State::of("up up up (founders=3) (flag=--initial-cluster-state=existing)")).is_empty()
    );
}

#[test]
fn restarts_are_not_called_safe_while_empty_pods_wait_to_bootstrap() {
    let found = findings::of(&State::of("EMPTY EMPTY no-leader+seen (founders=3)"));
    assert_eq!((found[0].code, found[0].severity), (Code::SecondCluster, Severity::Critical));
    assert!(!format!("{found:?}").contains("Restarts are safe"), "{found:#?}");
}

#[test]
fn no_command_gives_up_a_side_that_may_be_the_real_one() {
    for line in ["up+rev=1 up+rev=1 hangs (mark=68)", "up+rev=1+reread=1 up+rev=1+reread=1 no-leader+rev=68"]
    {
        let found = findings::of(&State::of(line));
        assert_eq!((found[0].code, found[0].severity), (Code::ContestedHistory, Severity::Critical));
        assert!(!format!("{found:?}").contains("--delete-data"), "{found:#?}");
    }
}
