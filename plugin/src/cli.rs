//! The command line. Each command's own flags are beside its code.

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    add, allow, certs, complete, create, ctl, defrag, endpoints, list, move_leader, recover, remove, repair,
    replace, restore, scale, snapshot, status,
};
use crate::connect::kubeconfig::Context;
use crate::connect::kubectl_flags::KubectlFlags;
use crate::terminal::error::Result;

const AFTER_HELP: &str = "\
TARGET is sts/NAME, cluster/NAME (Cluster API), control-plane, or a bare name.
MEMBER is a member's name or hex ID, or its Pod, Node or Machine.

Examples:
  kubectl etcd list -A
  kubectl etcd status sts/etcd -n db
  kubectl etcd scale sts/etcd -n db --replicas 5
  kubectl etcd remove control-plane cp3

Exit codes:
  0  done, or healthy       3  refused: unsafe, not possible here, or lacking a flag
  1  error                  4  status: degraded; or --fail-on
  2  usage                  5  status: no member serves a read
                          130  interrupted";

/// Scale, repair, back up and recover etcd without losing quorum.
#[derive(Parser)]
#[command(name = "kubectl-etcd", bin_name = "kubectl etcd", version, after_help = AFTER_HELP, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub kubectl: KubectlFlags,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    List(list::Args),
    Status(status::Args),
    Scale(scale::Args),
    Add(add::Args),
    Remove(remove::Args),
    Replace(replace::Args),
    Repair(repair::Args),
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    Restore(restore::Args),
    Recover(recover::Args),
    Defrag(defrag::Args),
    Ctl(ctl::Args),
    #[command(subcommand)]
    Certs(certs::Command),
    MoveLeader(move_leader::Args),
    Endpoints(endpoints::Args),
    Allow(allow::Args),
    Create(create::Args),
    Complete(complete::Args),
}

impl Cli {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let context = Context::new(self.kubectl);
        let done = |()| ExitCode::SUCCESS;
        match self.command {
            Command::List(args) => list::run(&context, args).await,
            Command::Status(args) => status::run(&context, args).await,
            Command::Scale(args) => scale::run(&context, args).await.map(done),
            Command::Add(args) => add::run(&context, args).await.map(done),
            Command::Remove(args) => remove::run(&context, args).await.map(done),
            Command::Replace(args) => replace::run(&context, args).await.map(done),
            Command::Repair(args) => repair::run(&context, args).await.map(done),
            Command::Snapshot(command) => snapshot::run(&context, command).await.map(done),
            Command::Restore(args) => restore::run(&context, args).await.map(done),
            Command::Recover(args) => recover::run(&context, args).await.map(done),
            Command::Defrag(args) => defrag::run(&context, args).await.map(done),
            Command::Ctl(args) => ctl::run(&context, args).await,
            Command::Certs(command) => certs::run(&context, command).await.map(done),
            Command::MoveLeader(args) => move_leader::run(&context, args).await.map(done),
            Command::Endpoints(args) => endpoints::run(&context, args).await.map(done),
            Command::Allow(args) => allow::run(&context, args).await.map(done),
            Command::Create(args) => create::run(&context, args).await.map(done),
            Command::Complete(args) => complete::run(Self::command(), args).await.map(done),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }
}
