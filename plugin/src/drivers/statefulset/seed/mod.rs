//! A one-off Pod of ours on a member's volume, made from the user's template with our own command.

mod objects;
mod quota;
mod rehearsal;
mod steps;

pub(crate) use self::objects::{Learner, Seed};
pub(super) use self::rehearsal::rehearse;
