//! The flags and the question that stand between a plan and its first write.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use clap::{ArgAction, Args};

use crate::cli::duration;
use crate::error::{Error, Result};

#[derive(Args, Clone)]
pub(crate) struct Consent {
    /// Do not ask. Required without a terminal
    #[arg(short, long)]
    pub yes: bool,
    /// Print the plan, and change nothing
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, value_parser = dry_run)]
    #[arg(
        default_value = "none",
        default_missing_value = "client",
        hide_default_value = true,
        value_name = "MODE"
    )]
    pub dry_run: bool,
    /// Give up after this long. The same command then carries on from there
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30m")]
    pub timeout: Duration,
}

impl Consent {
    /// As with kubectl, a `--timeout` of 0 means none.
    pub(crate) async fn timed_out(&self) {
        if self.timeout.is_zero() {
            std::future::pending().await
        } else {
            tokio::time::sleep(self.timeout).await
        }
    }

    pub(crate) fn ask(&self) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !std::io::stdin().is_terminal() {
            return Err(Error::Refused(
                "nothing was changed: there is no terminal to ask on.\nTo go ahead, add --yes.".to_owned(),
            ));
        }
        let mut answer = String::new();
        let asked = write!(std::io::stderr(), "Go ahead? [y/N] ")
            .and_then(|()| std::io::stdin().read_line(&mut answer));
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" if asked.is_ok() => Ok(()),
            _ => Err(Error::Refused("nothing was changed.".to_owned())),
        }
    }
}

/// kubectl users write `--dry-run=client` out of habit.
fn dry_run(mode: &str) -> std::result::Result<bool, String> {
    match mode {
        "client" | "server" | "true" => Ok(true),
        "none" | "false" => Ok(false),
        _ => Err("expected --dry-run alone, or client, server or none".to_owned()),
    }
}
