//! `kubectl etcd`: changes etcd's membership without losing quorum.

mod cli;
mod commands;
mod consent;
mod context;
mod endpoint_flags;
mod error;
mod etcd;
mod joining;
#[cfg(test)]
mod manual;
mod member;
mod operation;
mod output;
mod progress;
mod rights;
mod signal;
mod table;
mod target;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let cli = cli::Cli::parse_from(commands::complete::command_line(std::env::args_os()));
    commands::run(cli).await.unwrap_or_else(|error| error.report())
}
