//! `kubectl etcd certs`

mod list;
mod renew;

use crate::connect::kubeconfig::Context;
use crate::terminal::error::Result;

/// Show a StatefulSet's certificates, or issue them again
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    List(list::Args),
    Renew(renew::Args),
}

pub(crate) async fn run(context: &Context, command: Command) -> Result<()> {
    match command {
        Command::List(args) => list::run(context, args).await,
        Command::Renew(args) => renew::run(context, args).await,
    }
}
