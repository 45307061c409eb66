use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use futures::future::join_all;
use kube::client::Body;
use serde_json::{Value, json};

use crate::spec::{SecretAccess, Sources};

/// Sources whose API server gives one answer to everything, and the paths that it was asked for.
fn served(access: SecretAccess, code: u16, answer: Value) -> (Sources, Arc<Mutex<Vec<String>>>) {
    let paths = Arc::new(Mutex::new(Vec::new()));
    let log = paths.clone();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        log.lock().unwrap().push(request.uri().path().to_owned());
        let response =
            http::Response::builder().status(code).body(Body::from(answer.to_string().into_bytes()));
        async move { Ok::<_, Infallible>(response.unwrap()) }
    });
    (Sources::new(kube::Client::new(service, "default"), "db", access), paths)
}

#[tokio::test]
async fn concurrent_readers_share_one_request() {
    let (sources, paths) = served(SecretAccess::Allowed, 200, json!({"metadata": {}, "data": {"a": "Yg=="}}));
    for data in join_all((0..5).map(|_| sources.secret("certs"))).await {
        assert_eq!(data.unwrap()["a"], b"b");
    }
    assert_eq!(*paths.lock().unwrap(), ["/api/v1/namespaces/db/secrets/certs"]);
}

#[tokio::test]
async fn a_denial_names_the_verb_and_the_resource() {
    let status = json!({"status": "Failure", "code": 403, "reason": "Forbidden", "message": "no"});
    let error = served(SecretAccess::Allowed, 403, status).0.secret("certs").await.unwrap_err();
    assert!(error.is_forbidden());
    assert!(error.to_string().contains("`get` on `secrets` in namespace db"), "{error}");
}

#[tokio::test]
async fn no_request_is_made_for_a_bad_name_or_without_access() {
    let (sources, paths) = served(SecretAccess::Forbidden, 200, json!({}));
    for name in ["", "..", "../../other/secrets/x", "x?watch=true", "x%2f"] {
        assert!(sources.secret(name).await.unwrap_err().to_string().contains("not a valid name"));
    }
    assert!(sources.secret("certs").await.unwrap_err().is_forbidden());
    assert!(paths.lock().unwrap().is_empty());
}
