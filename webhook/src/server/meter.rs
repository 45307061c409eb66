//! Counts what a review reads from the API server, and what it makes of that, against its memory.
//!
//! A review that goes over is ended from outside. Failing only the read could pass for a missing object.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;

use etcd_guard_shared::gather::parsed_size;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::Response;
use http_body_util::BodyExt;
use kube::Client;
use kube::client::Body;
use tokio::sync::Semaphore;

use super::limits::{Exceeded, Memory};
use crate::review::Charge;

/// Each request in flight takes a connection, which outlives its review.
static TURNS: Semaphore = Semaphore::const_new(128);

tokio::task_local! {
    static METER: (Arc<Mutex<Memory>>, Cell<Option<Exceeded>>);
}

pub(super) async fn within<T>(memory: Memory, review: impl Future<Output = T>) -> Result<T, Exceeded> {
    let mut review = pin!(review);
    let watched = poll_fn(|context| {
        let polled = review.as_mut().poll(context);
        METER
            .with(|(_, exceeded)| exceeded.get())
            .map_or(polled.map(Ok), |exceeded| Poll::Ready(Err(exceeded)))
    });
    METER.scope((Arc::new(Mutex::new(memory)), Cell::new(None)), watched).await
}

/// Never returns once the review is over its limit.
pub(super) fn charge(bytes: usize) -> BoxFuture<'static, ()> {
    let is_over = METER.try_with(|(memory, exceeded)| {
        let mut memory = memory.lock().unwrap_or_else(PoisonError::into_inner);
        exceeded.set(exceeded.get().or_else(|| memory.grow(bytes).err()));
        exceeded.get().is_some()
    });
    if is_over.unwrap_or_default() { pending().boxed() } else { async {}.boxed() }
}

pub(super) fn held() -> Charge {
    Arc::new(METER.try_with(|(memory, _)| memory.clone()))
}

pub(super) fn metered(kube: Client) -> Client {
    let namespace = kube.default_namespace().to_owned();
    let send = move |request| {
        let kube = kube.clone();
        async move {
            let _turn = TURNS.acquire().await;
            let (head, mut body) = kube.send(request).await?.into_parts();
            let mut bytes = Vec::new();
            while let Some(frame) = body.frame().await {
                let data = frame?.into_data().unwrap_or_default();
                charge(data.len()).await;
                bytes.extend_from_slice(&data);
            }
            charge(parsed_size(&bytes)).await;
            Ok::<_, kube::Error>(Response::from_parts(head, Body::from(bytes)))
        }
    };
    Client::new(tower::service_fn(send), namespace)
}

#[cfg(test)]
mod tests {
    use super::super::limits::Limits;
    use super::*;

    #[tokio::test]
    async fn memory_stays_counted_after_its_review_while_a_charge_is_held() {
        const LARGE: usize = 30 << 20;
        let limits = Limits::default();
        let charged = within(limits.memory(), async {
            charge(LARGE).await;
            held()
        })
        .await;
        assert_eq!(limits.memory().grow(LARGE), Err(Exceeded::Overall));
        drop(charged);
        assert_eq!(limits.memory().grow(LARGE), Ok(()));
    }
}
