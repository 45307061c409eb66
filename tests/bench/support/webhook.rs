//! What the webhook says of itself, and what the kernel says of it.

use std::ops::Sub;

use etcd_guard_tests::api::Api;
use etcd_guard_tests::wait::eventually;

pub const PODS: &str = "/api/v1/namespaces/etcd-guard/pods";

/// Counts of reviews, from its metrics.
#[derive(Clone, Copy, Debug)]
pub struct Reviews {
    pub all: u32,
    pub admitted: u32,
    pub blind: u32,
}

impl Reviews {
    /// From one page of metrics, or several in a row.
    pub fn count(metrics: &str) -> Self {
        let sum = |series: &str, label: &str| {
            let lines = metrics.lines().filter(|line| line.starts_with(series) && line.contains(label));
            let counts =
                lines.map(|line| line.rsplit(' ').next().and_then(|count| count.parse::<u32>().ok()));
            counts.flatten().reduce(|sum, count| sum + count).unwrap_or_else(|| panic!("no metric {series}"))
        };
        Self {
            all: sum("etcd_guard_decisions_total", ""),
            admitted: sum("etcd_guard_decisions_total", r#"outcome="admitted""#),
            blind: sum("etcd_guard_blind_decisions_total", ""),
        }
    }

    /// Over the chart's replicas.
    pub fn on_the_lab(api: &Api) -> Self {
        let page = |pod: &String| {
            eventually("the webhook serves its metrics", || {
                let reply = api.send("GET", &format!("{PODS}/{pod}:8080/proxy/metrics"), "");
                if reply.ok() { Ok(reply.text) } else { Err(reply) }
            })
        };
        Self::count(&replicas(api).iter().map(page).collect::<String>())
    }

    /// A review that is blind or turned away is cheap, and must not pass for a fast one.
    #[track_caller]
    pub fn assert_all_admitted_live(self, count: usize) {
        let all_live = self.admitted as usize >= count && self.all == self.admitted && self.blind == 0;
        assert!(all_live, "of {count} requests, not all were judged live and admitted: {self:?}");
    }
}

impl Sub for Reviews {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        let since = |now: u32, then| now.checked_sub(then).expect("the webhook has not restarted");
        Self {
            all: since(self.all, earlier.all),
            admitted: since(self.admitted, earlier.admitted),
            blind: since(self.blind, earlier.blind),
        }
    }
}

/// The names of the chart's Pods, once all are Ready and none is on its way out.
pub fn replicas(api: &Api) -> Vec<String> {
    eventually("the webhook's Pods have settled", || {
        let list = api.get(PODS)?;
        let pods = list["items"].as_array().filter(|pods| !pods.is_empty())?;
        let name_if_settled = |pod: &serde_json::Value| {
            let ready = pod["status"]["containerStatuses"][0]["ready"] == true;
            let name = pod["metadata"]["name"].as_str()?.to_owned();
            (ready && pod["metadata"]["deletionTimestamp"].is_null()).then_some(name)
        };
        pods.iter().map(name_if_settled).collect::<Option<Vec<_>>>()
    })
}

/// A size from a file of `/proc`, such as `VmRSS` from a process's `status`.
#[track_caller]
pub fn mebibytes(file: &str, field: &str) -> f64 {
    let size = file.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB"));
    size.and_then(|size| size.trim().parse::<f64>().ok()).unwrap_or_else(|| panic!("no {field} in {file}"))
        / 1024.0
}
