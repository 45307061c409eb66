//! The real router, called in process, with a scripted reviewer behind it.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, Bytes},
    http::StatusCode,
};
use futures::{future, stream};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::ObjectReference;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use tokio::sync::{Barrier, Semaphore};
use tower::ServiceExt;

use super::{
    admission::{Reviewer, router},
    limits::{MAX_BODY, REVIEWS_PER_NAMESPACE},
};
use crate::{
    options::Mode,
    report::{
        decision::{Decision, Outcome},
        events,
        metrics::Metrics,
    },
    request::Request,
};

const REQUIRED: &str = "/validate";
const OPTIONAL: &str = "/validate/optional";
const UID: &str = "34b3994e-e34e-4713-9d7b-393b3b364d61";

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(2379), failure_persistence: None, ..ProptestConfig::default() }
}

struct Script<F>(F);

impl<F, A> Reviewer for Script<F>
where
    F: Fn(&Request) -> A + Send + Sync + 'static,
    A: Future<Output = Decision> + Send,
{
    async fn review(&self, request: &Request) -> Decision {
        self.0(request).await
    }
}

struct Harness {
    router: Router,
    metrics: Arc<Metrics>,
    events: events::Writer,
}

impl Harness {
    fn new(mode: Mode, reviewer: impl Reviewer) -> Self {
        let metrics = Arc::new(Metrics::new());
        let (recorder, events) = events::channel(metrics.clone());
        Self { router: router(reviewer, mode, metrics.clone(), recorder), metrics, events }
    }

    fn deciding(mode: Mode, decision: impl Into<Decision>) -> Self {
        let decision = decision.into();
        Self::new(mode, Script(move |_: &Request| future::ready(decision.clone())))
    }

    async fn send(&self, path: &str, body: impl Into<Body>) -> (StatusCode, Value) {
        let request = http::Request::post(path).body(body.into()).unwrap();
        let (head, body) = self.router.clone().oneshot(request).await.unwrap().into_parts();
        let review: Value = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
        assert_eq!(review["apiVersion"], "admission.k8s.io/v1");
        assert_eq!(review["kind"], "AdmissionReview");
        (head.status, review["response"].clone())
    }

    async fn ask(&self, path: &str, review: &Value) -> Value {
        let (status, response) = self.send(path, review.to_string()).await;
        assert_eq!((status, response["uid"].as_str()), (StatusCode::OK, Some(UID)));
        response
    }
}

fn delete(namespace: &str) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": UID,
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": namespace,
        "operation": "DELETE",
        "userInfo": {"username": "admin"},
        "oldObject": {"metadata": {"name": "etcd-0", "namespace": namespace, "uid": "not-the-review's"}},
    }})
}

fn eviction() -> Value {
    let mut review = delete("db");
    review["request"]["operation"] = "CREATE".into();
    review["request"]["subResource"] = "eviction".into();
    review["request"]["object"] = review["request"]["oldObject"].take();
    review
}

/// The status code of a refusal, or `None` for an admission.
fn refusal(response: &Value) -> Option<u64> {
    (!response["allowed"].as_bool().unwrap()).then(|| response["status"]["code"].as_u64().unwrap())
}

fn says(response: &Value, words: &str) -> bool {
    let told =
        if refusal(response).is_some() { &response["status"]["message"] } else { &response["warnings"] };
    told.to_string().contains(words)
}

#[tokio::test]
async fn each_outcome_has_its_code_and_warn_mode_has_none() {
    let why = || String::from("the reason");
    for (outcome, review, required, optional) in [
        (Outcome::Overridden(why()), delete("db"), None, None),
        (Outcome::Denied(why()), delete("db"), Some(403), Some(403)),
        (Outcome::Denied(why()), eviction(), Some(429), Some(429)),
        (Outcome::Retry(why()), delete("db"), Some(429), Some(429)),
        (Outcome::Undecided(why()), delete("db"), Some(429), None),
    ] {
        for (mode, path, code) in [
            (Mode::Enforce, REQUIRED, required),
            (Mode::Enforce, OPTIONAL, optional),
            (Mode::Warn, REQUIRED, None),
            (Mode::Warn, OPTIONAL, None),
        ] {
            let response = Harness::deciding(mode, outcome.clone()).ask(path, &review).await;
            assert_eq!(refusal(&response), code, "{outcome:?} {mode:?} {path}");
            assert!(says(&response, "the reason"), "{response}");
            assert_eq!(response["auditAnnotations"]["reason"], "the reason");
        }
    }
}

#[tokio::test]
async fn a_plain_admission_is_silent() {
    for outcome in [Outcome::Unrelated, Outcome::Admitted] {
        let harness = Harness::deciding(Mode::Enforce, outcome);
        let response = harness.ask(REQUIRED, &delete("db")).await;
        assert_eq!(response, json!({"uid": UID, "allowed": true, "status": {}}));
        assert!(harness.events.queue.is_empty());
    }
}

#[tokio::test]
async fn warn_mode_gives_a_denial_line_by_line() {
    let denial = Decision { warnings: vec!["three".into()], ..Outcome::Denied("one\ntwo\x07".into()).into() };
    let mut harness = Harness::deciding(Mode::Warn, denial);
    let response = harness.ask(REQUIRED, &delete("db")).await;
    assert_eq!(response["warnings"].as_array().unwrap()[1..], ["one", r"two\u{7}", "three"]);
    assert_eq!(harness.events.queue.try_recv().unwrap().reason, "WouldDeny");
}

#[tokio::test]
async fn denials_and_overrides_leave_an_event_except_on_dry_runs() {
    let (mut dry, mut hidden) = (delete("db"), eviction());
    dry["request"]["dryRun"] = true.into();
    hidden["request"]["object"]["deleteOptions"] = json!({"dryRun": ["All"]});
    let subject = ObjectReference { name: Some("etcd".into()), ..ObjectReference::default() };

    for (outcome, reason) in
        [(Outcome::Denied("a\nb".into()), "Denied"), (Outcome::Overridden("a\nb".into()), "Overridden")]
    {
        let decision = Decision { subject: Some(subject.clone()), ..outcome.into() };
        let mut harness = Harness::deciding(Mode::Enforce, decision);
        for review in [&dry, &hidden, &delete("db")] {
            harness.ask(REQUIRED, review).await;
        }
        let note = harness.events.queue.try_recv().unwrap();
        assert_eq!((note.reason, &note.subject), (reason, &subject));
        assert_eq!(note.message, "Delete pods etcd-0 by admin: a b");
        assert!(harness.events.queue.is_empty());
    }
}

#[tokio::test]
async fn metrics_count_decisions_under_fixed_labels() {
    let decision = Decision { blind: true, ..Outcome::Denied("no".into()).into() };
    let harness = Harness::deciding(Mode::Enforce, decision);
    let mut strange = delete("db");
    strange["request"]["resource"]["resource"] = "widgets".into();
    harness.ask(REQUIRED, &eviction()).await;
    harness.ask(REQUIRED, &strange).await;

    let page = harness.metrics.encode().unwrap();
    for line in [
        r#"etcd_guard_decisions_total{resource="pods/eviction",outcome="denied"} 1"#,
        r#"etcd_guard_decisions_total{resource="other",outcome="denied"} 1"#,
        r#"etcd_guard_decisions_total{resource="pods",outcome="denied"} 0"#,
        r#"etcd_guard_review_duration_seconds_count{resource="pods/eviction"} 1"#,
        "etcd_guard_blind_decisions_total 2",
    ] {
        assert!(page.lines().any(|found| found == line), "{line} is not in\n{page}");
    }
}

#[tokio::test]
async fn a_review_that_hangs_or_panics_is_still_answered() {
    let hangs = Harness::new(Mode::Enforce, Script(|_: &Request| future::pending()));
    let panics = Harness::new(Mode::Enforce, Script(|_: &Request| async { panic!("on purpose") }));
    let review = delete("db");
    for (harness, words) in [(hangs, "ran out of time"), (panics, "hit a bug")] {
        let (required, optional) =
            tokio::join!(harness.ask(REQUIRED, &review), harness.ask(OPTIONAL, &review));
        assert_eq!((refusal(&required), refusal(&optional)), (Some(429), None));
        assert!(says(&required, words) && says(&optional, words));
    }
}

#[tokio::test]
async fn a_full_namespace_does_not_hold_up_another() {
    let gates = Arc::new((Barrier::new(REVIEWS_PER_NAMESPACE + 1), Semaphore::new(0)));
    let held = gates.clone();
    let reviewer = Script(move |request: &Request| {
        let (held, busy) = (held.clone(), request.namespace.as_deref() == Some("busy"));
        async move {
            if busy {
                held.0.wait().await;
                drop(held.1.acquire().await);
            }
            Outcome::Admitted.into()
        }
    });
    let (harness, busy) = (Harness::new(Mode::Enforce, reviewer), delete("busy"));

    let crowd = future::join_all((0..REVIEWS_PER_NAMESPACE).map(|_| harness.ask(REQUIRED, &busy)));
    let (crowd, ()) = tokio::join!(crowd, async {
        gates.0.wait().await;
        let response = harness.ask(REQUIRED, &busy).await;
        assert!(refusal(&response) == Some(429) && says(&response, "from this namespace"), "{response}");
        assert_eq!(refusal(&harness.ask(OPTIONAL, &busy).await), None);
        assert_eq!(refusal(&harness.ask(REQUIRED, &delete("quiet")).await), None);
        gates.1.add_permits(1);
    });
    assert!(crowd.iter().all(|response| refusal(response).is_none()));
}

#[tokio::test]
async fn an_oversized_review_is_answered_with_its_uid() {
    let harness = Harness::deciding(Mode::Enforce, Outcome::Admitted);
    for (path, code) in [(REQUIRED, Some(413)), (OPTIONAL, None)] {
        let head = Bytes::from(format!(r#"{{"request": {{"uid": "{UID}", "name": ""#));
        let chunks = std::iter::once(head).chain(vec![Bytes::from(vec![b'x'; MAX_BODY / 4]); 6]);
        let body = Body::from_stream(stream::iter(chunks.map(Ok::<_, std::io::Error>)));
        let (_, response) = harness.send(path, body).await;
        assert_eq!((response["uid"].as_str(), refusal(&response)), (Some(UID), code));
        assert!(says(&response, "limit of 4 MiB"), "{response}");
    }
}

#[tokio::test]
async fn a_malformed_review_is_refused_with_its_uid_and_the_cause() {
    let harness = Harness::deciding(Mode::Enforce, Outcome::Admitted);
    for (field, value, cause) in [
        ("/apiVersion", json!("admission.k8s.io/v1beta1"), "expected an AdmissionReview of"),
        ("/request/operation", json!("EXPLODE"), "EXPLODE"),
        ("/request/operation", json!("UPDATE"), "`object` is missing"),
        ("/request/oldObject", Value::Null, "`oldObject` is missing"),
        ("/request/oldObject/metadata", json!(7), "invalid type"),
    ] {
        let mut review = delete("db");
        *review.pointer_mut(field).unwrap() = value;
        for path in [REQUIRED, OPTIONAL] {
            let response = harness.ask(path, &review).await;
            assert!(refusal(&response) == Some(400) && says(&response, cause), "{response}");
        }
    }
}

/// Sends `body` to a webhook that denies whatever it can read, so that any admission is an accident.
fn send_to_a_denier(body: Vec<u8>) -> (StatusCode, Value) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(Harness::deciding(Mode::Enforce, Outcome::Denied("no".into())).send(OPTIONAL, body))
}

fn any_json() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
    ];
    scalar.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("metadata|name|uid|kind|.", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn noise_is_a_bad_request(
        body in prop_oneof![any::<Vec<u8>>(), any_json().prop_map(|json| json.to_string().into_bytes())],
    ) {
        let (status, response) = send_to_a_denier(body);
        prop_assert_eq!((status, refusal(&response)), (StatusCode::BAD_REQUEST, Some(400)));
    }

    #[test]
    fn a_review_cut_short_keeps_its_uid_if_that_arrived(cut in any::<prop::sample::Index>()) {
        let mut body = delete("db").to_string();
        body.truncate(cut.index(body.len()));
        let uid = if body.contains(&format!("{UID}\"")) { UID } else { "" };
        let (_, response) = send_to_a_denier(body.into_bytes());
        prop_assert_eq!((response["uid"].as_str(), refusal(&response)), (Some(uid), Some(400)));
    }

    #[test]
    fn no_value_in_any_field_loses_the_uid_or_passes(
        field in "kind|resource|subResource|name|namespace|operation|userInfo|object|oldObject|dryRun|options",
        value in any_json(),
    ) {
        let mut review = delete("db");
        review["request"][field] = value;
        let (status, response) = send_to_a_denier(review.to_string().into_bytes());
        prop_assert_eq!((status, response["uid"].as_str()), (StatusCode::OK, Some(UID)));
        prop_assert!(matches!(refusal(&response), Some(400 | 403)));
    }
}
