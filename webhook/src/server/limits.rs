//! Bounds on the work in hand. Each holds a share back from heavy users, so that they crowd out only
//! each other.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::report::answer::{Class, Verdict};

const MIB: usize = 1 << 20;

/// Room for an old and a new object, each at the 1.5 MiB that Kubernetes can store.
pub(super) const MAX_BODY: usize = 4 * MIB;
// For all that a review reads and makes. With the chart's limit of 256 MiB, these leave room for open connections,
// and for what the allocator does not give back.
const MOST_FOR_ONE: usize = 32 * MIB;
const SMALL_REVIEW: usize = 3 * MIB;
const BYTES: usize = 96 * MIB;
const BYTES_FOR_LARGE_REVIEWS: usize = 48 * MIB;

pub(super) const REVIEWS_PER_NAMESPACE: usize = 64;
const QUIET_NAMESPACE: usize = 4;
const REVIEWS: usize = 384;
const REVIEWS_FOR_BUSY_NAMESPACES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Exceeded {
    #[error("this review is over etcd-guard's limit of {} MiB. Make the object smaller.", MAX_BODY / MIB)]
    Body,
    #[error("this review would take more than etcd-guard's limit of {} MiB of memory. Make the objects smaller.", MOST_FOR_ONE / MIB)]
    Memory,
    #[error("etcd-guard is busy with {REVIEWS_PER_NAMESPACE} other requests from this namespace. Try again.")]
    Namespace,
    #[error("etcd-guard is busy with too many other requests. Try again.")]
    Overall,
}

impl From<Exceeded> for Verdict {
    fn from(exceeded: Exceeded) -> Self {
        let class = if matches!(exceeded, Exceeded::Body | Exceeded::Memory) {
            Class::Oversized
        } else {
            Class::Overloaded
        };
        Self::new(class, &exceeded.to_string())
    }
}

#[derive(Clone, Default)]
pub(super) struct Limits(Arc<Mutex<Usage>>);

#[derive(Default)]
struct Usage {
    bytes: usize,
    reviews: usize,
    namespaces: HashMap<String, usize>,
}

impl Limits {
    pub(super) fn memory(&self) -> Memory {
        Memory { limits: self.clone(), bytes: 0 }
    }

    pub(super) fn slot<'a>(&'a self, namespace: &'a str) -> Result<Slot<'a>, Exceeded> {
        let mut usage = self.usage();
        let own = usage.namespaces.get(namespace).copied().unwrap_or(0);
        if own >= REVIEWS_PER_NAMESPACE {
            return Err(Exceeded::Namespace);
        }
        if usage.reviews >= if own < QUIET_NAMESPACE { REVIEWS } else { REVIEWS_FOR_BUSY_NAMESPACES } {
            return Err(Exceeded::Overall);
        }
        usage.reviews += 1;
        usage.namespaces.insert(namespace.into(), own + 1);
        Ok(Slot { limits: self, namespace })
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What one review takes, counted until it ends.
pub(super) struct Memory {
    limits: Limits,
    bytes: usize,
}

impl Memory {
    pub(super) fn grow(&mut self, more: usize) -> Result<(), Exceeded> {
        let own = self.bytes + more;
        if own > MOST_FOR_ONE {
            return Err(Exceeded::Memory);
        }
        let mut usage = self.limits.usage();
        if usage.bytes + more > if own <= SMALL_REVIEW { BYTES } else { BYTES_FOR_LARGE_REVIEWS } {
            return Err(Exceeded::Overall);
        }
        usage.bytes += more;
        self.bytes = own;
        Ok(())
    }

    pub(super) fn release(&mut self) {
        self.limits.usage().bytes -= std::mem::take(&mut self.bytes);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.release();
    }
}

/// The right to run one review.
pub(super) struct Slot<'a> {
    limits: &'a Limits,
    namespace: &'a str,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut usage = self.limits.usage();
        usage.reviews -= 1;
        match usage.namespaces.get_mut(self.namespace) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(usage.namespaces.remove(self.namespace)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    #[test]
    fn busy_namespaces_leave_room_for_quiet_ones_up_to_the_overall_limit() {
        let limits = Limits::default();
        let names: Vec<_> = (0..100).map(|n| n.to_string()).collect();
        let take_all = |name| iter::from_fn(|| limits.slot(name).ok()).collect::<Vec<_>>();
        let held: Vec<_> = names.iter().map(|name| take_all(name)).collect();

        let counts: Vec<_> = held.iter().map(Vec::len).collect();
        assert_eq!(counts[..6], [64, 64, 64, 64, 4, 4]);
        assert_eq!(counts.iter().sum::<usize>(), REVIEWS);
        drop(held);
        let usage = limits.usage();
        assert_eq!((usage.reviews, usage.namespaces.len()), (0, 0));
    }

    #[test]
    fn large_reviews_leave_room_for_small_ones() {
        let limits = Limits::default();
        let mut large = [limits.memory(), limits.memory()];
        large.iter_mut().for_each(|memory| memory.grow(BYTES_FOR_LARGE_REVIEWS / 2).unwrap());

        assert_eq!(large[0].grow(MOST_FOR_ONE), Err(Exceeded::Memory));
        assert_eq!(limits.memory().grow(SMALL_REVIEW + 1), Err(Exceeded::Overall));
        assert_eq!(limits.memory().grow(SMALL_REVIEW), Ok(()));
        drop(large);
        assert_eq!(limits.usage().bytes, 0);
    }
}
