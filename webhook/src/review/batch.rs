//! Lets reviews that arrive together share one look at an etcd.
//!
//! A batch takes no one once it has begun. So what it sees is newer than each of its requests, and nothing is cached.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// For the batch before, which may be waiting on a member that hangs. Any shorter, and a busy API server splits the batches.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

pub(super) struct Batches<K, T>(Mutex<BTreeMap<K, Weak<Batch<T>>>>);

pub(super) struct Batch<T> {
    pub shared: T,
    has_begun: AtomicBool,
    /// Closes when the last of its reviews has ended.
    alive: watch::Sender<()>,
    previous: Option<(watch::Receiver<()>, Instant)>,
}

impl<K: Ord, T: Default> Batches<K, T> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Returns when the batch begins: at once, unless another is under way.
    pub(super) async fn join(&self, key: K) -> Arc<Batch<T>> {
        let batch = self.open(key);
        if let Some((mut previous, until)) = batch.previous.clone() {
            let _ = timeout_at(until, previous.changed()).await;
        }
        batch.has_begun.store(true, Ordering::SeqCst);
        batch
    }

    fn open(&self, key: K) -> Arc<Batch<T>> {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let previous = match latest.get(&key).and_then(Weak::upgrade) {
            Some(waiting) if !waiting.has_begun.load(Ordering::SeqCst) => return waiting,
            running => running.map(|running| (running.alive.subscribe(), Instant::now() + LONGEST_WAIT)),
        };
        let (shared, alive) = (T::default(), watch::Sender::new(()));
        let batch = Arc::new(Batch { shared, has_begun: AtomicBool::new(false), alive, previous });
        latest.retain(|_, batch| batch.strong_count() > 0);
        latest.insert(key, Arc::downgrade(&batch));
        batch
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn those_that_arrive_during_a_batch_share_the_next_and_never_that_one() {
        let batches = Batches::<_, ()>::new();
        let running = batches.join("db").now_or_never().expect("alone, it does not wait");
        let (mut second, mut third) = (pin!(batches.join("db")), pin!(batches.join("db")));
        assert!((&mut second).now_or_never().is_none() && (&mut third).now_or_never().is_none());
        assert!(batches.join("another").now_or_never().is_some());

        drop(running);
        let [second, third] = [second, third].map(|it| it.now_or_never().expect("its turn has come"));
        assert!(Arc::ptr_eq(&second, &third));
        assert!(!Arc::ptr_eq(&second, &batches.join("db").await), "a batch that hangs is passed");
    }

    #[tokio::test]
    async fn nothing_is_kept_of_a_batch_that_has_ended() {
        let batches = Batches::<_, ()>::new();
        for key in 0..100 {
            batches.join(key).await;
        }
        assert_eq!(batches.0.lock().unwrap().len(), 1);
    }
}
