//! How far the reviews of one batch have got with their transaction.

use std::sync::{Arc, OnceLock};

use etcd_guard_shared::gather::Prober;
use etcd_guard_shared::hosts::Topology;
use etcd_guard_shared::ledger::Uninstall;
use etcd_guard_shared::transaction::{Begun, ObserveError, Transaction};
use tokio::sync::Mutex;

use super::Charge;
use crate::report::decision::Decision;

#[derive(Default)]
pub(super) struct Shared {
    /// They take turns with it. One that reserves uses it up, and the next looks again.
    pub progress: Mutex<Progress>,
    pub admission: Arc<OnceLock<Decision>>,
    /// What a review has read outlives it here, and so must its charge.
    pub charges: Mutex<Vec<Charge>>,
}

#[derive(Default)]
pub(super) enum Progress {
    #[default]
    Unread,
    Unrelated,
    Found(Look),
}

pub(super) enum Look {
    Begun(Box<Begun>),
    Observed(Box<Observed>),
}

pub(super) struct Observed {
    pub transaction: Transaction,
    /// It has seen something that the ledger lacks, and no review has tried to store that yet.
    pub has_news: bool,
}

impl Look {
    pub(super) fn topology(&self) -> &Topology {
        match self {
            Self::Begun(begun) => begun.topology(),
            Self::Observed(observed) => &observed.transaction.seen().topology,
        }
    }

    pub(super) fn uninstall(&self) -> Option<&Uninstall> {
        match self {
            Self::Begun(begun) => begun.uninstall(),
            Self::Observed(observed) => observed.transaction.basis().uninstall.as_ref(),
        }
    }

    pub(super) async fn observe(self, prober: &Prober) -> Result<Box<Observed>, ObserveError> {
        let transaction = match self {
            Self::Begun(begun) => begun.observe(prober).await?,
            Self::Observed(observed) => return Ok(observed),
        };
        Ok(Box::new(Observed { has_news: transaction.seen().ledger != *transaction.basis(), transaction }))
    }
}
