//! A blocking HTTP client, for set-up and polling, where starting kubectl each time would cost too much.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use axum::http::Request;
use serde_json::{Value, json};

use crate::loopback::Authority;
use crate::messages::is_late;
use crate::runtime::RUNTIME;
use crate::wait::eventually;

const DEADLINE: Duration = Duration::from_secs(60);
/// A read can be sent again, so it need not wait long for an API server that has lost power.
const READ_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Api(kube::Client);

#[derive(Debug)]
pub struct Reply {
    /// 0 if there was no answer, and then `text` says why.
    pub code: u16,
    pub text: String,
}

impl Reply {
    pub fn ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    #[track_caller]
    pub fn assert_admitted(&self) {
        assert!(self.ok(), "{self:?}");
    }

    #[track_caller]
    pub fn assert_denied(&self, code: u16, reason: &str) {
        assert!(
            self.code == code && self.text.contains(reason),
            "expected {code} and {reason:?} in {self:?}"
        );
    }

    /// The body of a reply that must be a success.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(self.ok(), "{self:?}");
        serde_json::from_str(&self.text).expect("a reply in JSON")
    }
}

impl Api {
    pub(crate) fn new(url: &str, authority: &Authority, token: Option<&str>) -> Self {
        let mut config = kube::Config::new(url.parse().expect("a URL"));
        config.root_cert = Some(vec![authority.der()]);
        config.auth_info.token = token.map(Into::into);
        Self::with(config)
    }

    /// The cluster that `KUBECONFIG` names.
    pub fn from_kubeconfig() -> Self {
        Self::with(RUNTIME.block_on(kube::Config::infer()).expect("a kubeconfig"))
    }

    fn with(mut config: kube::Config) -> Self {
        let _context = RUNTIME.enter();
        // A denied eviction is a 429, which the client would otherwise retry for minutes.
        config.default_retry = false;
        Self(config.try_into().expect("a client"))
    }

    pub(crate) fn client(&self) -> kube::Client {
        self.0.clone()
    }

    pub fn send(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        self.send_within(DEADLINE, method, path, body.into())
    }

    fn send_within(&self, deadline: Duration, method: &str, path: &str, body: Vec<u8>) -> Reply {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header("content-type", format);
        let request = request.body(body.into()).expect("a request");
        let exchange = async {
            let response = self.0.send(request).await?;
            let code = response.status().as_u16();
            let body = response.into_body().collect_bytes().await?;
            Ok::<_, kube::Error>(Reply { code, text: String::from_utf8_lossy(&body).into_owned() })
        };
        match RUNTIME.block_on(async { tokio::time::timeout(deadline, exchange).await }) {
            Ok(Ok(reply)) => reply,
            failure => Reply { code: 0, text: format!("{method} {path}: {failure:?}") },
        }
    }

    /// One try, for callers that cannot wait.
    pub fn get(&self, path: &str) -> Option<Value> {
        let reply = self.send("GET", path, "");
        reply.ok().then(|| reply.json())
    }

    /// `None` only if the API server says that there is no such thing. It rides out one that comes or goes.
    #[track_caller]
    pub fn find(&self, path: &str) -> Option<Value> {
        eventually("the API server answers", || {
            match self.send_within(READ_DEADLINE, "GET", path, Vec::new()) {
                reply if reply.ok() => Ok(Some(reply.json())),
                reply if reply.code == 404 => Ok(None),
                reply => Err(reply),
            }
        })
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.find(path).expect("a collection")["items"].take()).expect("a list")
    }

    /// Creates `object` in the namespace that it names, if any, with its status.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let created = verdict(|| self.send("POST", &collection_of(object), object.to_string())).json();
        match object.get("status") {
            Some(status) => self.patch(&format!("{}/status", path_of(&created)), &json!({"status": status})),
            None => created,
        }
    }

    #[track_caller]
    pub fn patch(&self, path: &str, merge: &Value) -> Value {
        verdict(|| self.send("PATCH", path, merge.to_string())).json()
    }

    /// Merges `change` into the stored `object`.
    #[track_caller]
    pub fn update(&self, object: &Value, change: &Value) -> Value {
        let subresource = if change.get("status").is_some() { "/status" } else { "" };
        self.patch(&format!("{}{subresource}", path_of(object)), change)
    }

    /// The stored version of `object`, if there still is one.
    pub fn refresh(&self, object: &Value) -> Option<Value> {
        self.find(&path_of(object))
    }
}

/// Sends a request again for as long as its review runs out of time, as one can on a busy machine.
#[track_caller]
pub fn verdict(send: impl Fn() -> Reply) -> Reply {
    eventually("the request is judged", || Some(send()).filter(|reply| reply.ok() || !is_late(&reply.text)))
}

/// Sends a request for each item, all at the same moment.
pub fn at_once<T: Sync>(items: &[T], send: impl Fn(&T) -> Reply + Sync) -> Vec<Reply> {
    let start = Barrier::new(items.len());
    let send = |item| {
        start.wait();
        send(item)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| send(item))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a reply")).collect()
    })
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("a name")
}

fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), name_of(object))
}

fn collection_of(object: &Value) -> String {
    let version = object["apiVersion"].as_str().expect("an apiVersion");
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
    let kind = object["kind"].as_str().expect("a kind").to_lowercase();
    format!("/{root}/{version}{}/{kind}s", scope.unwrap_or_default())
}
