//! What nearly every test uses.

pub use crate::api::verdict;
pub use crate::messages::*;
pub use crate::namespace::idle_set;
pub use crate::statefulset::{EtcdStatefulSet, pod_names};
pub use crate::status::{Status, command_after};
pub use crate::wait::{PROMPTLY, eventually};
