//! Waiting for conditions, so that no test sleeps and hopes.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Generous, because only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// "Within seconds", on a busy machine.
pub const PROMPTLY: Duration = Duration::from_secs(20);

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// One look at a condition: a `bool`, an `Option`, a `Result` or a command's `Output`.
pub trait Attempt {
    type Value;

    /// The value that was waited for, or what was seen instead.
    fn outcome(self) -> Result<Self::Value, String>;
}

impl Attempt for bool {
    type Value = ();

    fn outcome(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".to_owned())
    }
}

impl<T> Attempt for Option<T> {
    type Value = T;

    fn outcome(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".to_owned())
    }
}

impl<T, E: Debug> Attempt for Result<T, E> {
    type Value = T;

    fn outcome(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

/// Repeats `attempt` until it succeeds. `what` completes the sentence "waited until ...".
#[track_caller]
pub fn eventually<A: Attempt>(what: &str, attempt: impl FnMut() -> A) -> A::Value {
    within(PATIENCE, what, attempt)
}

/// [`eventually`], with a deadline of the caller's own.
#[track_caller]
pub fn within<A: Attempt>(limit: Duration, what: &str, mut attempt: impl FnMut() -> A) -> A::Value {
    let start = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt().outcome() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > limit => {
                panic!("waited {limit:?} until {what}, and last saw: {seen}")
            }
            Err(_) => sleep(pause),
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Fails as soon as `attempt` does, over the whole of `span`.
#[track_caller]
pub fn throughout<A: Attempt>(span: Duration, what: &str, mut attempt: impl FnMut() -> A) {
    let start = Instant::now();
    while start.elapsed() < span {
        if let Err(seen) = attempt().outcome() {
            panic!("after {:?} it no longer held that {what}: {seen}", start.elapsed());
        }
        sleep(LONGEST_PAUSE);
    }
}
