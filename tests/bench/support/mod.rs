//! What the measures share.

pub mod members;
pub mod pods;
pub mod population;
pub mod sampling;
pub mod table;
pub mod webhook;

use etcd_guard_tests::command::Command;
use etcd_guard_tests::lab::Lab;

/// kubectl for timing. The harness's own goes through a shell script, which would add to both sides of a ratio.
pub fn bare_kubectl(lab: &Lab, line: &str) -> Command {
    Command::new("kubectl").line(line).args(["-n", &lab.namespace])
}

/// A number that the environment may override.
pub fn setting(variable: &str, default: usize) -> usize {
    let Ok(text) = std::env::var(variable) else { return default };
    let number = text.parse().ok().filter(|&number| number > 0);
    number.unwrap_or_else(|| panic!("{variable} is {text:?}, and must be a number above 0"))
}
