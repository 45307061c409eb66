//! The admission endpoints: read a review within the limits, have it judged, answer, and leave a record.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use futures::FutureExt;

use tokio::time::{Instant, timeout_at};
use tracing::{Instrument, debug, info, info_span, warn};

use super::{
    body::{self, Unread},
    limits::{Limits, Memory},
    meter,
};
use crate::{
    options::Mode,
    report::{
        answer::{Answer, Class, Entry, Verdict},
        decision::Decision,
        events::{Note, Recorder},
        metrics::{Metrics, Resource},
        text,
    },
    request::{self, Request},
    review::Guard,
};

/// The API server waits 3 s. Answering before that lets the caller see why.
const DEADLINE: Duration = Duration::from_millis(2800);

pub(crate) trait Reviewer: Send + Sync + 'static {
    fn review(&self, request: &Request) -> impl Future<Output = Decision> + Send;
}

impl Reviewer for Guard {
    async fn review(&self, request: &Request) -> Decision {
        Guard::review(self, request).await
    }
}

struct Webhook<R> {
    reviewer: R,
    mode: Mode,
    limits: Limits,
    metrics: Arc<Metrics>,
    events: Recorder,
}

pub(crate) fn router<R: Reviewer>(
    reviewer: R,
    mode: Mode,
    metrics: Arc<Metrics>,
    events: Recorder,
) -> Router {
    let endpoint = |entry| {
        post(move |State(webhook): State<Arc<Webhook<R>>>, body: Body| async move {
            webhook.handle(entry, body).await
        })
    };
    Router::new()
        .route("/validate", endpoint(Entry::Required))
        .route("/validate/optional", endpoint(Entry::Optional))
        .with_state(Arc::new(Webhook { reviewer, mode, limits: Limits::default(), metrics, events }))
}

impl<R: Reviewer> Webhook<R> {
    async fn handle(&self, entry: Entry, body: Body) -> Response {
        let started = Instant::now();
        let mut memory = self.limits.memory();
        let request = match body::read(body, &mut memory, started + DEADLINE).await {
            Ok(request) => request,
            Err(unread) => return self.turn_away(entry, unread, started),
        };
        let span = info_span!(
            "review",
            uid = request.uid,
            operation = ?request.operation,
            resource = request.resource.resource,
            subresource = request.sub_resource,
            namespace = request.namespace,
            object = request::name(&request),
            user = request.user_info.username,
            dry_run = request::is_dry_run(&request),
        );
        let verdict = self.judge(&request, memory, started + DEADLINE).instrument(span.clone()).await;
        let answer = Answer::new(verdict, entry, self.mode);
        span.in_scope(|| self.account(Resource::of(&request), &answer, started));
        self.announce(&request, &answer);
        Json(answer.into_review(&request.uid, request::is_eviction(&request))).into_response()
    }

    async fn judge(&self, request: &Request, memory: Memory, deadline: Instant) -> Verdict {
        let _slot = match self.limits.slot(request.namespace.as_deref().unwrap_or_default()) {
            Ok(slot) => slot,
            Err(exceeded) => return exceeded.into(),
        };
        let review = meter::within(memory, Box::pin(self.reviewer.review(request)));
        match timeout_at(deadline, AssertUnwindSafe(review).catch_unwind()).await {
            Ok(Ok(decided)) => decided.map_or_else(Verdict::from, Verdict::from),
            Ok(Err(_)) => Verdict::new(Class::Undecided, "etcd-guard hit a bug; its log has the details."),
            Err(_) => Verdict::overrun(),
        }
    }

    fn turn_away(&self, entry: Entry, Unread { uid, verdict }: Unread, started: Instant) -> Response {
        // An answer with no uid belongs to no request, so nothing may soften it into an admission.
        let (status, answer) = match uid {
            Some(_) => (StatusCode::OK, Answer::new(*verdict, entry, self.mode)),
            None => (StatusCode::BAD_REQUEST, Answer::new(*verdict, Entry::Required, Mode::Enforce)),
        };
        info_span!("review", uid).in_scope(|| self.account(Resource::OTHER, &answer, started));
        (status, Json(answer.into_review(uid.as_deref().unwrap_or_default(), false))).into_response()
    }

    fn account(&self, resource: Resource, answer: &Answer, started: Instant) {
        let Answer { allowed, verdict: Verdict { class, reason, blind, .. } } = answer;
        let took = started.elapsed();
        self.metrics.record(resource, *class, *blind, took);

        let (outcome, micros) = (class.name(), u64::try_from(took.as_micros()).unwrap_or(u64::MAX));
        match class {
            Class::Unrelated => debug!(outcome, allowed, micros, "answered"),
            _ if class.is_unjudged() => warn!(outcome, allowed, micros, reason, "answered"),
            _ => info!(outcome, allowed, micros, blind, reason, "answered"),
        }
    }

    fn announce(&self, request: &Request, Answer { verdict, .. }: &Answer) {
        let reason = match verdict.class {
            _ if request::is_dry_run(request) => return,
            Class::Denied => "Denied",
            Class::Warned => "WouldDeny",
            Class::Overridden => "Overridden",
            Class::Uninstalled => "Uninstalled",
            _ => return,
        };
        let is_denied = verdict.class == Class::Denied;
        if is_denied {
            self.metrics.record_denial(request::user(request));
        }
        let message = text::one_line(&format!("{}: {}", request::describe(request), verdict.reason));
        let subject = verdict.subject.clone().unwrap_or_else(|| request::reference(request));
        for subject in [subject].into_iter().chain(verdict.owner.clone().filter(|_| is_denied)) {
            self.events.record(Note { subject, reason, message: message.clone() });
        }
    }
}
