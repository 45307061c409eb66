//! Who manages an etcd's members and its size, which decides what a command may plan.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// `None` for a plain StatefulSet or plain endpoints.
    pub product: Option<&'static str>,
    pub members: ManagedBy,
    pub size: Sizing,
    /// Something other than us adds new members, so a bare scale-up works.
    pub joins_members: bool,
    /// Something removes a member after its host has gone.
    pub removes_members: bool,
    /// A Pod that is dropped removes its own member first, while that still votes.
    pub leaves_on_stop: bool,
}

/// Who puts a new member in the place of an old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ManagedBy {
    Us,
    /// A controller makes a new Machine, with a new member, for each one that is deleted.
    Owner,
    /// The Pods or their operator do, and we would be fighting them. With the way that its users take.
    Product {
        replace: &'static str,
    },
    /// Someone does, on the host. With what they run once the old member is out.
    Admin {
        rejoin: &'static str,
    },
    /// The StatefulSet has a controller that we do not know, or could not read.
    Unknown,
}

/// Who changes the number of members. A `field` reads as `spec.replicas of KubeadmControlPlane workload`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sizing {
    /// We change the members and the StatefulSet.
    Direct,
    /// The same, and then the owner's field, which would otherwise undo it. Writing that restarts every Pod.
    DirectThenOwner { field: String },
    /// We write the owner's field, and its controller does the rest.
    Owner { field: String, sizes: Sizes },
    /// With what to do instead.
    Refused(String),
    /// It may have an owner that would undo what we do. With why that could not be read.
    Unknown(String),
}

/// How one host comes and goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    /// It comes back under the same name, until the replicas are lowered past it.
    Ordinal,
    /// Deleting it destroys all that runs there. Its controller may remove the member on the way.
    Machine { removes_member: bool },
    /// Someone starts and stops it by hand.
    Manual,
}

/// The sizes that an owner accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sizes {
    pub(crate) least: usize,
    pub(crate) most: usize,
    pub(crate) odd: bool,
}

impl Sizes {
    pub(crate) const ANY: Self = Self { least: 1, most: crate::MOST_MEMBERS, odd: false };
    pub(crate) const ODD: Self = Self { odd: true, ..Self::ANY };

    pub fn contains(self, size: usize) -> bool {
        (self.least..=self.most).contains(&size) && (!self.odd || size % 2 == 1)
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.odd { "an odd number" } else { "a number" })?;
        write!(f, " from {} to {}", self.least, self.most)
    }
}

impl Policy {
    /// A StatefulSet that nothing else looks after.
    pub const PLAIN: Self = Self {
        product: None,
        members: ManagedBy::Us,
        size: Sizing::Direct,
        joins_members: false,
        removes_members: false,
        leaves_on_stop: false,
    };

    /// How its users replace a member, where that is not through us.
    pub fn own_way_to_replace(&self) -> Option<&'static str> {
        match self.members {
            ManagedBy::Product { replace } => Some(replace),
            ManagedBy::Us | ManagedBy::Owner | ManagedBy::Admin { .. } | ManagedBy::Unknown => None,
        }
    }
}
