use etcd_guard_shared::etcd::Hash;
use etcd_guard_shared::fixtures::{NOW, id};
use etcd_guard_shared::ledger::Journal;
use etcd_guard_shared::quorum::ManagedBy;
use jiff::SignedDuration;

use super::findings::{self, Code, Finding, Severity};
use super::{Cause, Certificate, State};

const LOGS: &str = "kubectl -n db logs etcd-2 -c etcd --tail=20";
const REPLACE: &str = "kubectl etcd replace sts/etcd -n db etcd-2 --delete-data";
const COMPACT: &str = "kubectl etcd defrag sts/etcd -n db --compact";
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

fn with_log(line: &str, error: &str) -> State {
    let log = serde_json::json!({"level": "fatal", "msg": "failed", "error": error}).to_string();
    State::of(line).with(|it| it.background.logs = [("etcd-2".to_owned(), log)].into())
}

#[test]
fn a_member_that_crashes_is_replaced_only_for_damaged_data_or_on_a_machine() {
    const CRASHING: &str = "up up refuses+crashing";
    let cause = |state: &State, says, fix| only(state, Code::MemberDown, says, Some(fix)).cause.unwrap();
    assert_eq!(
        cause(&with_log(CRASHING, "walpb: crc mismatch"), "its data is damaged", REPLACE),
        Cause::DamagedData
    );
    assert_eq!(cause(&with_log(CRASHING, "no space left on device"), "larger volume", LOGS), Cause::DiskFull);
    assert_eq!(
        cause(&with_log(CRASHING, "permission denied"), "failed: permission denied", LOGS),
        Cause::Crash
    );
    cause(&State::of(CRASHING), REPLACE, LOGS);
    cause(
        &State::of(&format!("{CRASHING} (machines)")),
        "exit code 1",
        "kubectl etcd replace cluster/prod -n db etcd-2",
    );
    let static_pod = State::of(&format!("{CRASHING} (control-plane)"));
    cause(
        &static_pod,
        "kubectl etcd remove control-plane etcd-2",
        "kubectl -n kube-system logs etcd-2 -c etcd --tail=20",
    );
}

#[test]
fn a_member_that_runs_or_is_starting_is_never_offered_a_replacement() {
    for (member, cause) in [
        ("hangs", Cause::Hung),
        ("hangs+age=5", Cause::Restarting),
        ("refuses+creating", Cause::Restarting),
        ("refuses+creating+needs-missing", Cause::Configuration),
        ("unprobed+no-pod", Cause::Restarting),
        ("no-leader", Cause::CutOff),
    ] {
        let found = findings::of(&State::of(&format!("up up {member}")));
        assert_eq!(found[0].cause, Some(cause), "{member}: {found:#?}");
        assert!(!format!("{found:?}").contains("--delete-data"), "{member}: {found:#?}");
    }
}

#[test]
fn a_member_is_of_another_cluster_only_if_its_own_id_is_the_odd_one() {
    let etcd_3_5 =
        |own| format!(r#"{{"msg":"request cluster ID mismatch","local-member-cluster-id":"{own}"}}"#);
    let etcd_3_4 =
        |own| format!("E | rafthttp: request sent was ignored (cluster ID mismatch: peer[7]=9, local={own})");
    let hung =
        |line, log| State::of(line).with(|it| it.background.logs = [("etcd-2".to_owned(), log)].into());
    for log in [etcd_3_5, etcd_3_4] {
        let says = "it runs in cluster c2, and the healthy members in cluster c1";
        let found = only(&hung("up up hangs", log("c2")), Code::MemberUnknown, says, Some(REPLACE));
        assert_eq!(found.cause, Some(Cause::OtherCluster));
        assert_eq!(findings::of(&hung("up up hangs", log("c1")))[0].cause, Some(Cause::Hung));
        let never_ran = findings::of(&hung("up up hangs+unstarted", log("c2")));
        assert!(never_ran.iter().any(|it| it.cause == Some(Cause::OtherCluster)), "{never_ran:#?}");
        assert!(never_ran.iter().all(|it| it.fix.as_deref() != Some(REPLACE)), "{never_ran:#?}");
        let without_quorum = findings::of(&hung("no-leader refuses hangs", log("c2")));
        assert!(!format!("{without_quorum:?}").contains(says), "{without_quorum:#?}");
    }
}

#[test]
fn a_members_events_say_why_it_has_not_started_or_was_killed() {
    for (member, reason, message, cause) in [
        ("refuses+creating", "FailedAttachVolume", "Multi-Attach error", Cause::Mount),
        ("refuses+crashing", "Unhealthy", "Liveness probe failed: timeout", Cause::LivenessProbe),
    ] {
        let found = |age| {
            let event = serde_json::json!({"metadata": {}, "involvedObject": {"uid": "uid-etcd-2"}, "reason": reason, "message": message, "lastTimestamp": NOW - age});
            let state = State::of(&format!("up up {member}"))
                .with(|it| it.background.events = vec![serde_json::from_value(event).unwrap()]);
            findings::of(&state).remove(0)
        };
        let recent = found(SignedDuration::from_mins(1));
        assert!(recent.cause == Some(cause) && recent.message.contains(message), "{recent:#?}");
        assert_ne!(found(days(1)).cause, Some(cause));
    }
}

#[test]
fn without_quorum_the_first_finding_has_each_cause() {
    let first =
        findings::of(&with_log("no-leader refuses+creating+needs-missing refuses+crashing", "bad flag"))
            .remove(0);
    assert_eq!((first.code, first.cause), (Code::NoQuorum, Some(Cause::Configuration)));
    assert!(
        first.message.contains("- etcd-1: its Pod cannot start: ConfigMap")
            && first.message.contains("bad flag"),
        "{first:#?}"
    );
}

#[test]
fn only_a_member_that_differs_from_a_majority_is_offered_a_replacement() {
    let hashed = |values: [u32; 3]| {
        let hashes =
            (0..).zip(values).map(|(place, value)| (id(place), Hash { value, compacted: 0, revision: 9 }));
        State::of("up up up").with(|it| it.background.hashes = Some(Ok(hashes.collect())))
    };
    assert!(findings::of(&hashed([1, 1, 1])).is_empty());
    only(&hashed([1, 1, 2]), Code::HashMismatch, "etcd-0 and etcd-1: hash 1", Some(REPLACE));
    only(&hashed([1, 2, 3]), Code::HashMismatch, "No one member", None);
}

#[test]
fn a_product_that_replaces_members_itself_is_not_fought() {
    let managed = |line| {
        State::of(line)
            .with(|it| it.seen.topology.policy.members = ManagedBy::Product { replace: "Ask the operator." })
    };
    only(&managed("up up refuses+crashing"), Code::MemberDown, "Ask the operator.", Some(LOGS));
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
    let all = |line| format!("{:?}", findings::of(&State::of(line)));
    // Removing the healthy one would leave one of two.
    let state = State::of("up up refuses+crashing (machines)");
    let member = &state.seen.cluster.members[1];
    let finding = Finding::new(Severity::Warning, Code::Alarm, "").or_replace("Then", &state, member);
    assert!(finding.message.contains("would lose quorum") && finding.fix.is_none(), "{finding:#?}");
    // No member can join while another is down.
    assert!(!all("up up up refuses+crashing refuses+crashing").contains("etcd replace"));
    assert!(!all("up+size=90+quota=100 up refuses+crashing").contains("etcd defrag"));
    assert!(!all("up up hangs (storage=emptyDir)").contains("delete pod"));
}

#[test]
fn a_name_that_is_odd_or_shared_gives_way_to_the_id() {
    for name in ["$(reboot)", "--yes", "etcd-1"] {
        let state = with_log(&format!("up up refuses+crashing+name={name}"), "invalid database");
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
        Some("kubectl etcd defrag sts/etcd -n db"),
    );
}

#[test]
fn a_database_is_near_its_quota_from_80_percent() {
    assert!(findings::of(&State::of("up+size=79+quota=100")).is_empty());
    only(&State::of("up+size=80+quota=100"), Code::NearQuota, "80%", Some(COMPACT));
    let fragmented = State::of("up+size=102000000+in-use=1000000+quota=100000000");
    let finding = only(&fragmented, Code::NearQuota, "102%", Some("kubectl etcd defrag sts/etcd -n db"));
    assert_eq!(finding.severity, Severity::Critical);
    assert!(findings::of(&State::of("up+size=3000000000")).is_empty(), "its quota cannot be the default");
}

#[test]
fn a_certificate_is_named_from_30_days_before_its_end() {
    let ending_in = |left| {
        let certificate = Certificate {
            role: "peer",
            is_authority: false,
            source: "in Secret tls".into(),
            not_after: NOW + days(left),
        };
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
fn a_leftover_force_new_cluster_is_named() {
    only(&State::of("up (flag=--force-new-cluster)"), Code::ForcesNewCluster, "--force-new-cluster", None);
}

#[test]
fn quorum_lost_to_a_scale_down_is_answered_with_the_scale_that_undoes_it() {
    let state = State::of("no-leader unprobed+dropped+no-pod unprobed+dropped+no-pod");
    let fix = findings::of(&state).remove(0).fix.unwrap();
    assert_eq!(fix, "kubectl -n db scale sts/etcd --replicas=3");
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
    assert_eq!(found[0].fix, None, "a template edit restarts the survivor");
}

#[test]
fn no_one_is_told_to_wait_for_members_that_have_lost_their_data() {
    let found =
        findings::of(&State::of("unprobed+no-pod+pvc=gone refuses+crashing+log=bootstrapped no-leader"));
    let lost = found.iter().find(|it| it.code == Code::NoQuorum).unwrap();
    assert!(
        lost.message.contains("no restart brings quorum back") && lost.message.contains("etcd recover"),
        "{lost:#?}"
    );
    assert_eq!(lost.fix, None);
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
