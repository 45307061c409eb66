//! One module for each command.

pub(crate) mod allow;
pub(crate) mod complete;
pub(crate) mod create;
pub(crate) mod endpoints;
pub(crate) mod list;
pub(crate) mod move_leader;
pub(crate) mod remove;
pub(crate) mod repair;
pub(crate) mod replace;
pub(crate) mod scale;
pub(crate) mod status;

use std::process::ExitCode;

use crate::cli::{Cli, Command};
use crate::context::Context;
use crate::error::Result;

pub(crate) async fn run(cli: Cli) -> Result<ExitCode> {
    let context = Context::new(cli.kubectl);
    let done = |()| ExitCode::SUCCESS;
    match cli.command {
        Command::List(args) => list::run(&context, args).await.map(done),
        Command::Status(args) => status::run(&context, args).await,
        Command::Scale(args) => scale::run(&context, args).await.map(done),
        Command::Remove(args) => remove::run(&context, args).await.map(done),
        Command::Replace(args) => replace::run(&context, args).await.map(done),
        Command::Repair(args) => repair::run(&context, args).await.map(done),
        Command::MoveLeader(args) => move_leader::run(&context, args).await.map(done),
        Command::Endpoints(args) => endpoints::run(&context, args).await.map(done),
        Command::Allow(args) => allow::run(&context, args).await.map(done),
        Command::Create(args) => create::run(&context, args).await.map(done),
        Command::Complete(args) => {
            complete::run(<Cli as clap::CommandFactory>::command(), args).await.map(done)
        }
    }
}
