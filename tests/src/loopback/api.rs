//! A blocking HTTP client, for set-up and polling, where starting kubectl each time would cost too much.

use std::sync::LazyLock;
use std::time::Duration;

use axum::http::Request;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::Authority;

const DEADLINE: Duration = Duration::from_secs(60);

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Runtime::new().expect("a runtime")
});

#[derive(Clone)]
pub struct Api(pub(super) kube::Client);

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

    /// The body of a reply that must be a success.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(self.ok(), "{self:?}");
        serde_json::from_str(&self.text).expect("a reply in JSON")
    }
}

impl Api {
    pub(super) fn new(url: &str, authority: &Authority, token: Option<&str>) -> Self {
        let _context = RUNTIME.enter();
        let mut config = kube::Config::new(url.parse().expect("a URL"));
        config.root_cert = Some(vec![authority.der()]);
        config.auth_info.token = token.map(Into::into);
        // Tests must see a 429.
        config.default_retry = false;
        Self(config.try_into().expect("a client"))
    }

    /// The cluster that `KUBECONFIG` names.
    pub fn from_kubeconfig() -> Self {
        let _context = RUNTIME.enter();
        let mut config = RUNTIME.block_on(kube::Config::infer()).expect("a kubeconfig");
        config.default_retry = false;
        Self(config.try_into().expect("a client"))
    }

    pub fn send(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header("content-type", format);
        let request = request.body(body.into().into()).expect("a request");
        let exchange = async {
            let response = self.0.send(request).await?;
            let code = response.status().as_u16();
            let body = response.into_body().collect_bytes().await?;
            Ok::<_, kube::Error>(Reply { code, text: String::from_utf8_lossy(&body).into_owned() })
        };
        match RUNTIME.block_on(async { tokio::time::timeout(DEADLINE, exchange).await }) {
            Ok(Ok(reply)) => reply,
            failure => Reply { code: 0, text: format!("{method} {path}: {failure:?}") },
        }
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        let reply = self.send("GET", path, "");
        reply.ok().then(|| reply.json())
    }

    /// Creates `object` in the namespace that it names, if any, with its status.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let created = self.send("POST", &collection_of(object), object.to_string()).json();
        match object.get("status") {
            Some(status) => self.patch(&format!("{}/status", path_of(&created)), &json!({"status": status})),
            None => created,
        }
    }

    #[track_caller]
    pub fn patch(&self, path: &str, merge: &Value) -> Value {
        self.send("PATCH", path, merge.to_string()).json()
    }

    /// Merges `change` into the stored `object`.
    #[track_caller]
    pub fn update(&self, object: &Value, change: &Value) -> Value {
        let subresource = if change.get("status").is_some() { "/status" } else { "" };
        self.patch(&format!("{}{subresource}", path_of(object)), change)
    }

    /// The stored version of `object`, if there still is one.
    pub fn refresh(&self, object: &Value) -> Option<Value> {
        self.get(&path_of(object))
    }
}

fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), object["metadata"]["name"].as_str().expect("a name"))
}

fn collection_of(object: &Value) -> String {
    let version = object["apiVersion"].as_str().expect("an apiVersion");
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
    let kind = object["kind"].as_str().expect("a kind").to_lowercase();
    format!("/{root}/{version}{}/{kind}s", scope.unwrap_or_default())
}
