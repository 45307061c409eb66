//! `kubectl etcd`: changes etcd's membership without losing quorum.

mod cli;
mod commands;
mod connect;
mod diagnosis;
mod drivers;
mod inspect;
mod jobs;
#[cfg(test)]
mod manual;
mod snapshot;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let cli = cli::Cli::parse_from(commands::complete::command_line(std::env::args_os()));
    cli.run().await.unwrap_or_else(|error| terminal::output::fail(&error))
}
