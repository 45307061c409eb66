//! A validating webhook that denies changes that would cost etcd its quorum.

mod options;
mod report;
mod request;
mod review;
mod server;

use std::{num::NonZero, process::ExitCode, thread};

use clap::Parser;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::options::Options;

/// Reviews mostly wait on the network. A thread for each core of a large node would only cost memory.
const MAX_THREADS: usize = 4;

fn main() -> ExitCode {
    let options = Options::parse();
    start_logging(options.log_level);
    match run(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(error = format!("{error:#}"), "exiting");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> anyhow::Result<()> {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.block_on(server::run(options))
}

fn start_logging(level: LevelFilter) {
    // Libraries stay quiet at every level: their debug output can hold request bodies, and so Secrets.
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("etcd_guard", level);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    tracing_subscriber::registry().with(json.with_writer(std::io::stderr)).with(filter).init();
}
