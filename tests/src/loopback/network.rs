//! Who gets which loopback address. A run has `127.R.0.0/16` to itself, and a test `127.R.T.0/24`,
//! so ports can be fixed and nothing collides.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU8, Ordering};

const LOCK_PORT: u16 = 26000;
/// Nothing of ours listens here.
const CLOSED_PORT: u16 = 26001;

pub(super) struct Network {
    run: u8,
    next: AtomicU8,
    /// The kernel frees it however the run ends.
    _lock: TcpListener,
}

impl Network {
    pub(super) fn reserve() -> Self {
        // Starting at a different place each time keeps clear of a run that is still being cleaned up.
        let mut runs = (100..=250).cycle().skip(std::process::id() as usize % 151).take(151);
        let reserve = |run| Some((run, TcpListener::bind((Ipv4Addr::new(127, run, 0, 1), LOCK_PORT)).ok()?));
        let (run, lock) =
            runs.find_map(reserve).expect("these tests need all of 127.0.0.0/8, as Linux has it");
        Self { run, next: AtomicU8::new(1), _lock: lock }
    }

    pub(super) fn control_plane(&self) -> Ipv4Addr {
        Ipv4Addr::new(127, self.run, 0, 1)
    }

    pub(super) fn closed_address(&self) -> String {
        format!("{}:{CLOSED_PORT}", self.control_plane())
    }

    pub(super) fn subnet(&self) -> Subnet {
        let test = self.next.fetch_add(1, Ordering::Relaxed);
        assert!(test < u8::MAX, "this run has used up its subnets");
        Subnet { run: self.run, test }
    }
}

/// Addresses for members 0 to 9. It prints as its first three numbers.
#[derive(Clone, Copy)]
pub(super) struct Subnet {
    run: u8,
    pub(super) test: u8,
}

impl Subnet {
    /// Ends in `1` and the ordinal, so that a Pod template can spell it as `1$(INDEX)`.
    pub(super) fn member(self, ordinal: u8) -> Ipv4Addr {
        self.host(10 + ordinal)
    }

    /// Stands for `127.0.0.1` inside that member's Pod.
    pub(super) fn localhost_of(self, ordinal: u8) -> Ipv4Addr {
        self.host(110 + ordinal)
    }

    /// What a hidden Pod reports as its address.
    pub(super) fn black_hole(self, ordinal: u8) -> Ipv4Addr {
        self.host(210 + ordinal)
    }

    pub(super) fn host(self, number: u8) -> Ipv4Addr {
        Ipv4Addr::new(127, self.run, self.test, number)
    }
}

impl fmt::Display for Subnet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "127.{}.{}", self.run, self.test)
    }
}
