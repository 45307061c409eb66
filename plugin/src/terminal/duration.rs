//! Durations as people type them.

use std::time::Duration;

/// `90s`, `1h30m`, or a bare number of seconds, as kubectl takes them.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_hours(24 * 366);
    let parsed =
        text.trim().parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text.trim()));
    parsed
        .ok()
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| "expected a duration such as 90s, 10m or 1h30m, up to a year".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_kubectl_reads_them() {
        for (text, seconds) in [("0", 0), ("0s", 0), ("45", 45), ("10m", 600), ("1h30m", 5400)] {
            assert_eq!(duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "soon", "-5s", "99999999999999y", "18446744073709551615"] {
            assert!(duration(text).unwrap_err().contains("such as 90s"), "{text}");
        }
    }
}
