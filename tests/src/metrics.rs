//! Reads the webhook's metrics page.

/// The sum of the series that start with `prefix`. There must be one, or a misspelt name would count as 0.
#[track_caller]
pub fn sum(page: &str, prefix: &str) -> u64 {
    let lines = page.lines().filter(|line| line.starts_with(prefix));
    let counts: Vec<u64> = lines.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect();
    assert!(!counts.is_empty(), "no {prefix} in {page}");
    counts.iter().sum()
}

/// How many reviews of `resource` were answered with `outcome`, or with any if that is empty.
#[track_caller]
pub fn decisions(page: &str, resource: &str, outcome: &str) -> u64 {
    sum(page, &format!(r#"etcd_guard_decisions_total{{resource="{resource}",outcome="{outcome}"#))
}
