//! The flags that every command has which changes something.

use std::time::Duration;

use clap::{ArgAction, Args};

use crate::terminal::duration;
use crate::terminal::error::Result;
use crate::terminal::prompt;

#[derive(Args, Clone)]
pub(crate) struct Consent {
    /// Do not ask. Required without a terminal
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    dry_run: DryRunFlag,
    /// Give up after this long. The same command then carries on from there
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30m")]
    pub timeout: Duration,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct DryRunFlag {
    /// Print the plan, and change nothing. With =server, also check permissions and whatever else it needs
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, value_parser = dry_run)]
    #[arg(
        default_value = "none",
        default_missing_value = "client",
        hide_default_value = true,
        value_name = "MODE"
    )]
    dry_run: DryRun,
}

#[derive(clap::Args, Clone)]
pub(crate) struct ChangeFlags {
    #[command(flatten)]
    pub consent: Consent,
    /// Allow the data of former members to be deleted
    #[arg(long)]
    pub delete_data: bool,
    /// An image with `rm` in it, to wipe a hostPath. A restore then keeps the PVCs too, and wipes them
    #[arg(long, value_name = "IMAGE")]
    pub wipe_image: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum DryRun {
    None,
    Client,
    Server,
}

impl DryRunFlag {
    pub(crate) fn is_set(self) -> bool {
        self.dry_run != DryRun::None
    }
}

impl Consent {
    /// For a plan that carries on from one that was agreed to.
    pub(crate) fn given(self) -> Self {
        Self { yes: true, ..self }
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run.is_set()
    }

    /// Whether to ask the API server if the plan would be allowed.
    pub(crate) fn asks_server(&self) -> bool {
        self.dry_run.dry_run != DryRun::Client
    }

    /// As with kubectl, a `--timeout` of 0 means none.
    pub(crate) async fn timed_out(&self) {
        if self.timeout.is_zero() {
            std::future::pending().await
        } else {
            tokio::time::sleep(self.timeout).await
        }
    }

    pub(crate) fn ask(&self) -> Result<()> {
        if self.yes { Ok(()) } else { prompt::confirm() }
    }
}

/// kubectl users write `--dry-run=client` out of habit.
fn dry_run(mode: &str) -> std::result::Result<DryRun, String> {
    match mode {
        "client" | "true" => Ok(DryRun::Client),
        "server" => Ok(DryRun::Server),
        "none" | "false" => Ok(DryRun::None),
        _ => Err("expected --dry-run alone, or client, server or none".to_owned()),
    }
}
