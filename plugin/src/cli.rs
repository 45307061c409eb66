//! The command line. Each command's own flags are beside its code.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use crate::commands::{
    allow, complete, create, endpoints, list, move_leader, remove, repair, replace, scale, status,
};
use crate::output::Format;

const AFTER_HELP: &str = "\
TARGET is sts/NAME, cluster/NAME (Cluster API), control-plane, or a bare name.
MEMBER is a member's name or hex ID, or its Pod, Node or Machine.

Examples:
  kubectl etcd list -A
  kubectl etcd status sts/etcd -n db
  kubectl etcd scale sts/etcd -n db --replicas 5
  kubectl etcd remove control-plane cp3

Exit codes:
  0  done, or healthy     3  refused: unsafe, not possible here, or lacking a flag
  1  error                4  status: a member is unhealthy or alarmed
  2  usage                5  status: no member serves a read";

/// Scale, remove and repair etcd members without losing quorum.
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
    Remove(remove::Args),
    Replace(replace::Args),
    Repair(repair::Args),
    MoveLeader(move_leader::Args),
    Endpoints(endpoints::Args),
    Allow(allow::Args),
    Create(create::Args),
    Complete(complete::Args),
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "kubectl's flags")]
pub(crate) struct KubectlFlags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file [default: the files in KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub impersonate: Option<String>,
    /// A group to impersonate; can be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    pub impersonate_groups: Vec<String>,
    /// How long to wait for one answer from the API server [default: 10s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    pub request_timeout: Option<Duration>,
    /// The output format
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
}

/// `90s`, `1h30m`, or a bare number of seconds, as kubectl takes them.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_hours(24 * 366);
    let parsed =
        text.trim().parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text.trim()));
    parsed
        .ok()
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| "expected a duration such as 90s, 10m or 1h30m, up to a year".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        <Cli as clap::CommandFactory>::command().debug_assert();
    }

    #[test]
    fn durations_are_read_as_kubectl_reads_them() {
        for (text, seconds) in [("0", 0), ("0s", 0), ("45", 45), ("10m", 600), ("1h30m", 5400)] {
            assert_eq!(duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "soon", "-5s", "99999999999999y", "18446744073709551615"] {
            assert!(duration(text).unwrap_err().contains("such as 90s"), "{text}");
        }
    }
}
