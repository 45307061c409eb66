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
    fn promotions_are_forgotten_from_3_5_1_to_3_5_19() {
        assert_eq!(
            [0, 1, 19, 20].map(|patch| Version(3, 5, patch).forgets_promotions()),
            [false, true, true, false]
        );
    }
}
