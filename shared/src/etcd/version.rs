//! etcd's releases, and what sets some apart.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// From what a member reports, or an image's tag.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim_start_matches('v').split(['.', '-']).map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    pub fn of_image(image: &str) -> Option<Self> {
        Self::parse(image.split('@').next()?.rsplit(':').next()?)
    }

    pub fn minor(self) -> Self {
        Self(self.0, self.1, 0)
    }

    /// Why members of this release cannot be rolled to `next`, with the path that etcd supports.
    pub fn obstacle_to(self, next: Self) -> Option<String> {
        let Self(major, minor, _) = self;
        if next.minor() < self.minor() {
            let way = if self >= Self(3, 6, 0) {
                "Run etcdctl downgrade enable first, one minor version at a time"
            } else {
                "Restore a snapshot that the older release wrote"
            };
            Some(format!("{next} cannot start on the data of {self}. {way}."))
        } else if next.minor() > Self(major, minor.saturating_add(1), 0) {
            Some(format!(
                "etcd moves one minor version at a time, so go from {self} to {major}.{} before {next}.",
                minor.saturating_add(1)
            ))
        } else if next.minor() > self.minor() && self.forgets_promotions() {
            Some(format!(
                "{next} would find the members that {self} promoted to be learners again. Go to 3.5.32 or later first."
            ))
        } else {
            None
        }
    }

    /// It saves a promotion only to the old store, so 3.6 finds that member a learner again.
    pub fn forgets_promotions(self) -> bool {
        (Self(3, 5, 1)..Self(3, 5, 20)).contains(&self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_a_tag_whatever_follows_it() {
        for image in ["etcd:3.5.16", "host:5000/etcd:v3.5.16-k3s1-build1", "etcd:3.5.16-0@sha256:00ff"] {
            assert_eq!(Version::of_image(image), Some(Version(3, 5, 16)), "{image}");
        }
        assert_eq!(["etcd", "etcd:latest", "etcd:3.5"].map(Version::of_image), [None; 3]);
    }

    #[test]
    fn a_move_that_etcd_does_not_support_names_the_path() {
        let obstacle = |from, to| Version::parse(from).unwrap().obstacle_to(Version::parse(to).unwrap());
        for (from, to) in
            [("3.5.16", "3.5.30"), ("3.5.30", "3.5.16"), ("3.4.23", "3.5.16"), ("3.5.32", "3.6.4")]
        {
            assert_eq!(obstacle(from, to), None, "{from} to {to}");
        }
        for (from, to, path) in [
            ("3.4.23", "3.6.4", "to 3.5 before 3.6.4"),
            ("3.5.16", "3.6.4", "3.5.32 or later first"),
            ("3.5.16", "3.4.23", "Restore a snapshot"),
            ("3.6.4", "3.5.30", "downgrade enable"),
        ] {
            assert!(obstacle(from, to).unwrap().contains(path), "{from} to {to}");
        }
    }

    #[test]
    fn promotions_are_forgotten_from_3_5_1_to_3_5_19() {
        assert_eq!(
            [0, 1, 19, 20].map(|patch| Version(3, 5, patch).forgets_promotions()),
            [false, true, true, false]
        );
    }
}
