//! Reads from the API server that survive the death of one of its instances.
//!
//! A connection to a node that has lost power gives no error, only silence, and a review has no time to wait that
//! out. So a read that is slow is sent again on another connection, and the first answer wins.

use std::time::Duration;

use futures::future::select_ok;
use http::{Method, Request, Response};
use kube::Client;
use kube::client::Body;

/// When each attempt starts. They are few and far apart, so as to add little to an API server that is merely busy.
const STARTS: [Duration; 3] = [Duration::ZERO, Duration::from_millis(400), Duration::from_millis(1000)];

pub(crate) fn hedged(kube: Client) -> Client {
    let namespace = kube.default_namespace().to_owned();
    Client::new(tower::service_fn(move |request| send(kube.clone(), request)), namespace)
}

async fn send(kube: Client, request: Request<Body>) -> kube::Result<Response<Body>> {
    if request.method() != Method::GET {
        return kube.send(request).await;
    }
    let (head, _) = request.into_parts();
    let attempts = STARTS.map(|start| {
        let (kube, request) = (kube.clone(), Request::from_parts(head.clone(), Body::empty()));
        Box::pin(async move {
            // Even a sleep of no length waits for the timer's next tick.
            if !start.is_zero() {
                tokio::time::sleep(start).await;
            }
            kube.send(request).await
        })
    });
    select_ok(attempts).await.map(|(response, _)| response)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// A client whose first request is never answered, and the number of requests that it has had.
    fn with_a_dead_connection() -> (Client, Arc<AtomicUsize>) {
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let service = tower::service_fn(move |_: Request<Body>| {
            let is_first = counter.fetch_add(1, Ordering::SeqCst) == 0;
            async move {
                if is_first {
                    std::future::pending::<()>().await;
                }
                Ok::<_, kube::Error>(Response::new(Body::empty()))
            }
        });
        (hedged(Client::new(service, "default")), requests)
    }

    async fn is_answered(kube: &Client, method: Method) -> bool {
        let request = Request::builder().method(method).uri("/api").body(Body::empty()).unwrap();
        tokio::time::timeout(Duration::from_secs(2), kube.send(request)).await.is_ok()
    }

    #[tokio::test]
    async fn a_read_that_hangs_is_sent_again() {
        let (kube, _) = with_a_dead_connection();
        assert!(is_answered(&kube, Method::GET).await);
    }

    #[tokio::test]
    async fn a_write_is_sent_only_once() {
        let (kube, requests) = with_a_dead_connection();
        assert!(!is_answered(&kube, Method::PUT).await);
        assert_eq!(requests.load(Ordering::SeqCst), 1);
    }
}
