//! A kubelet reports a container some time after it serves. Until then, the webhook counts that member as down.

use std::time::{Duration, Instant};

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::Process;
use etcd_guard_shared::quorum::Health;

/// A sidecar's image pull holds the report up for longer, and etcd is well meanwhile.
const PATIENCE: Duration = Duration::from_secs(20);

/// Keeps a command from saying that it is done while the user's next change would be denied.
#[derive(Default)]
pub(crate) struct KubeletWait {
    since: Option<Instant>,
}

impl KubeletWait {
    pub(crate) fn goes_on(&mut self, seen: &Observation) -> bool {
        let healthy = seen.cluster.voters().filter(|voter| voter.health == Health::Healthy);
        let mut hosts = healthy.filter_map(|voter| seen.host_of(voter.id));
        hosts.any(|host| host.uid.is_some() && matches!(host.process, Process::Stopped(_)))
            && self.since.get_or_insert_with(Instant::now).elapsed() < PATIENCE
    }
}

#[cfg(test)]
mod tests {
    use etcd_guard_shared::fixtures::observe;

    use super::*;

    #[test]
    fn it_waits_for_the_report_of_a_member_that_serves_and_not_for_ever() {
        let goes_on = |line, since| KubeletWait { since }.goes_on(&observe(line));
        assert!(goes_on("up up up+creating", None));
        assert!(!goes_on("up up up+creating", Instant::now().checked_sub(PATIENCE)));
        assert!(!goes_on("up up up", None) && !goes_on("up up refuses+creating", None));
    }
}
