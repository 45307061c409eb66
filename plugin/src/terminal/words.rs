//! Numbers as people say them.

/// `1 voter`, `3 voters`
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn is_or_are(number: usize) -> &'static str {
    if number == 1 { "is" } else { "are" }
}

/// `a`, `a and b`, `a, b and c`.
pub(crate) fn series<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    match items.into_iter().collect::<Vec<_>>().as_slice() {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        few => few.concat(),
    }
}

/// In the units of Kubernetes, with no space, so that it is one column to `awk`.
pub(crate) fn bytes(size: u64) -> String {
    let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    match units.into_iter().find(|(_, unit)| size >= *unit) {
        Some((name, unit)) if size < 10 * unit => format!("{:.1}{name}", size as f64 / unit as f64),
        Some((name, unit)) => format!("{}{name}", size / unit),
        None => format!("{size}B"),
    }
}

/// In its largest unit, rounded down.
pub(crate) fn span(duration: jiff::SignedDuration) -> String {
    let seconds = usize::try_from(duration.as_secs().unsigned_abs()).unwrap_or(usize::MAX);
    let units = [("day", 86_400), ("hour", 3_600), ("minute", 60)];
    let (name, unit) = units.into_iter().find(|(_, unit)| seconds >= *unit).unwrap_or(("second", 1));
    count(seconds / unit, name)
}
