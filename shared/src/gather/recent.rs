//! A little about each etcd that was read lately, which tells the next reading what to ask for without waiting.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;

use crate::hosts::Target;

const MOST_TARGETS: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

#[derive(Clone)]
pub struct Recent<T>(Arc<Mutex<LruCache<Target, T>>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(LruCache::new(MOST_TARGETS))))
    }
}

impl<T: Clone> Recent<T> {
    pub fn get_or_insert(&self, target: &Target, new: impl FnOnce() -> T) -> T {
        self.lock().get_or_insert_ref(target, new).clone()
    }

    pub(super) fn get(&self, target: &Target) -> Option<T> {
        self.lock().get(target).cloned()
    }

    pub(super) fn set(&self, target: &Target, value: Option<T>) {
        match value {
            Some(value) => self.lock().put(target.clone(), value),
            None => self.lock().pop(target),
        };
    }

    fn lock(&self) -> MutexGuard<'_, LruCache<Target, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
