//! Who gets which loopback address. A run has `127.R.0.0/15` to itself, and a test a `/24` of that,
//! so ports can be fixed and nothing collides.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU16, Ordering};

const LOCK_PORT: u16 = 26000;
/// Nothing of ours listens here.
const CLOSED_PORT: u16 = 26001;

pub(super) struct Network {
    run: u8,
    next: AtomicU16,
    /// The kernel frees it however the run ends.
    _lock: TcpListener,
}

impl Network {
    pub(super) fn reserve() -> Self {
        // Starting at a different place each time keeps clear of a run that is still being cleaned up.
        let mut runs = (100..=250).step_by(2).cycle().skip(std::process::id() as usize % 76).take(76);
        let reserve = |run| Some((run, TcpListener::bind((Ipv4Addr::new(127, run, 0, 1), LOCK_PORT)).ok()?));
        let (run, lock) =
            runs.find_map(reserve).expect("these tests need all of 127.0.0.0/8, as Linux has it");
        Self { run, next: AtomicU16::new(1), _lock: lock }
    }

    pub(super) fn control_plane(&self) -> Ipv4Addr {
        Ipv4Addr::new(127, self.run, 0, 1)
    }

    pub(super) fn closed_address(&self) -> String {
        format!("{}:{CLOSED_PORT}", self.control_plane())
    }

    pub(super) fn subnet(&self) -> Subnet {
        let test = self.next.fetch_add(1, Ordering::Relaxed);
        assert!(test < 512, "this run has used up its subnets");
        Subnet { run: self.run, test }
    }
}

/// Addresses for members 0 to 9. It prints as its first three numbers.
#[derive(Clone, Copy)]
pub(super) struct Subnet {
    run: u8,
    pub(super) test: u16,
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
        let [high, low] = self.test.to_be_bytes();
        Ipv4Addr::new(127, self.run + high, low, number)
    }
}

impl fmt::Display for Subnet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [first, second, third, _] = self.host(0).octets();
        write!(f, "{first}.{second}.{third}")
    }
}
