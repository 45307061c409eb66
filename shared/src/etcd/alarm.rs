//! Alarms, read from the errors in a member's status. Listing them properly would need quorum.

use std::fmt;

use super::Status;
use crate::quorum::MemberId;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alarm {
    pub kind: AlarmKind,
    /// Who raised it. An alarm outlives its member.
    pub member: MemberId,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AlarmKind {
    Corrupt,
    NoSpace,
    Other(String),
}

impl Status {
    #[doc(hidden)]
    pub fn alarms(&self) -> impl Iterator<Item = Alarm> {
        self.errors.iter().filter_map(|error| Alarm::parse(error))
    }
}

impl Alarm {
    /// Reads `memberID:1234 alarm:NOSPACE`. `None` for any other error, such as "no leader".
    fn parse(error: &str) -> Option<Self> {
        let field = |name| error.split_whitespace().find_map(|word| word.strip_prefix(name));
        let kind = match field("alarm:")? {
            "CORRUPT" => AlarmKind::Corrupt,
            "NOSPACE" => AlarmKind::NoSpace,
            other => AlarmKind::Other(other.to_owned()),
        };
        // The ID is in decimal here, and left out when the alarm is the whole cluster's.
        Some(Self { kind, member: MemberId(field("memberID:").and_then(|id| id.parse().ok()).unwrap_or(0)) })
    }
}

impl fmt::Display for AlarmKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Corrupt => "CORRUPT",
            Self::NoSpace => "NOSPACE",
            Self::Other(name) => name,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_alarms_are_taken_from_the_errors() {
        let alarm = |kind, id| Some(Alarm { kind, member: MemberId(id) });
        assert_eq!(Alarm::parse("memberID:255 alarm:NOSPACE "), alarm(AlarmKind::NoSpace, 0xff));
        assert_eq!(Alarm::parse("alarm:CORRUPT"), alarm(AlarmKind::Corrupt, 0));
        assert_eq!(Alarm::parse("etcdserver: no leader"), None);
    }
}
