//! What the guard concluded, and how that is told: to the caller, as an Event, and in the metrics.

pub(crate) mod answer;
pub(crate) mod decision;
pub(crate) mod events;
pub(crate) mod messages;
pub(crate) mod metrics;
pub(crate) mod text;
