//! Bare endpoints. Only the member list can be changed, and whoever runs the processes does the rest.

use etcd_guard_shared::quorum::Policy;

use super::Driver;

pub(super) struct EndpointDriver;

impl Driver for EndpointDriver {
    fn vacancy_advice(&self, _: &Policy) -> &'static str {
        "No member answers there, or it does so at another endpoint too."
    }
}
