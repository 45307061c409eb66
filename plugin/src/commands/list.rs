//! `list`: every etcd, with its size, its health and its worst finding.

use std::process::ExitCode;
use std::time::Duration;

use etcd_guard_shared::hosts::Target;
use etcd_guard_shared::{DEFAULT_GRACE, printable};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::Semaphore;

use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::{Context, Kube};
use crate::diagnosis::{Condition, Finding, Guarding, Report, Severity, Space, State, Summary};
use crate::inspect::{self, guard::Webhooks};
use crate::terminal::error::{Error, Result};
use crate::terminal::output;
use crate::terminal::table::{Cell, Table};

/// Each look opens a tunnel through the API server to every member.
const MOST_AT_WORK: usize = 8;
/// A look that takes longer is waiting for something that hangs, and lets the next one begin.
const SLOW: Duration = Duration::from_secs(1);
const MOST_OPEN: usize = 32;
const DEADLINE: Duration = Duration::from_secs(30);

const EXAMPLES: &str = "\
Examples:
  kubectl etcd list -n db
  kubectl etcd list -A -o json
  kubectl etcd list -A --fail-on warning";

/// List every etcd, with its health, version, quota, certificates and worst finding
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Exit 4 on a finding that is at least this bad: advice, warning or critical
    #[arg(long, value_name = "SEVERITY", hide_possible_values = true)]
    fail_on: Option<Severity>,
}

#[derive(Serialize)]
struct Listing {
    items: Vec<Item>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    #[serde(flatten)]
    summary: Summary,
    /// The oldest that a member runs.
    version: Option<String>,
    /// Of the fullest member.
    quota_used_percent: Option<u64>,
    /// Of the certificate that ends first.
    certificate_expiry: Option<Timestamp>,
    guarded: Option<Guarding>,
    findings: Vec<Finding>,
    /// Why it could not be read.
    error: Option<String>,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let kube = context.kube().await?;
    let (namespace, reader) = ((!args.all_namespaces).then_some(kube.namespace.as_str()), kube.reader());
    let (targets, webhooks) = tokio::join!(reader.search(namespace), Webhooks::read(&kube.client, namespace));
    let mut targets = Vec::from_iter(targets?);
    targets.sort_by(|one, other| one.namespace().cmp(other.namespace()));

    if targets.is_empty() && !output::is_structured(context.format) {
        output::note(match namespace {
            Some(namespace) => {
                format!("No etcd was found in namespace {namespace}. To look in all: kubectl etcd list -A")
            }
            None => "No etcd was found. If one was missed, label its StatefulSet etcd-guard.io/guard=true."
                .to_owned(),
        });
        return Ok(ExitCode::SUCCESS);
    }
    let turns = Semaphore::new(MOST_AT_WORK);
    let looks = stream::iter(targets.iter().enumerate()).map(async |(place, target)| {
        let item = look(&kube, target, &turns).await.map(|state| Item::of(&state, webhooks.as_ref()));
        (place, item.unwrap_or_else(|error| Item::unseen(target, &error)))
    });
    let mut items: Vec<_> = looks.buffer_unordered(MOST_OPEN).collect().await;
    items.sort_by_key(|(place, _)| *place);
    let listing = Listing { items: items.into_iter().map(|(_, item)| item).collect() };
    output::show(context.format, &listing, || listing.text(args.all_namespaces, output::columns()))?;
    let fails = listing.items.iter().any(|item| Severity::is_reached(args.fail_on, &item.findings));
    Ok(if fails { Condition::Degraded.exit_code().into() } else { ExitCode::SUCCESS })
}

async fn look(kube: &Kube, target: &Target, turns: &Semaphore) -> Result<State> {
    let (turn, etcd) = (turns.acquire().await, Etcd::at(kube, target.clone(), DEFAULT_GRACE));
    let mut look = Box::pin(inspect::state(&etcd, false));
    if let Ok(state) = tokio::time::timeout(SLOW, &mut look).await {
        return state;
    }
    drop(turn);
    tokio::time::timeout(DEADLINE, look)
        .await
        .unwrap_or_else(|_| Err(Error::Failed("no answer in time".to_owned())))
}

impl Listing {
    fn text(&self, with_namespace: bool, columns: usize) -> String {
        let mut table = Table::new([
            "NAMESPACE",
            "TARGET",
            "STATUS",
            "HEALTHY",
            "SPARE",
            "PRODUCT",
            "VERSION",
            "QUOTA",
            "CERTS-UNTIL",
            "GUARDED",
            "FINDING",
            "ERROR",
        ]);
        self.items.iter().for_each(|item| table.push(item.cells()));
        if !with_namespace {
            table.drop_column("NAMESPACE");
        }
        if self.items.iter().all(|item| item.error.is_none()) {
            table.drop_column("ERROR");
        }
        table.fit(columns, &["ERROR", "PRODUCT", "SPARE", "VERSION", "GUARDED", "CERTS-UNTIL", "QUOTA"]);
        table.to_string().trim_end().to_owned()
    }
}

impl Item {
    fn of(state: &State, webhooks: Option<&Webhooks>) -> Self {
        let (Report { summary, findings, .. }, seen) = (Report::of(state), &state.seen);
        Self {
            summary,
            version: seen.version().map(|version| version.to_string()),
            quota_used_percent: seen
                .cluster
                .members
                .iter()
                .filter_map(|it| Space::of(seen, it)?.percent())
                .max(),
            certificate_expiry: state.background.certificates.iter().map(|it| it.not_after).min(),
            guarded: webhooks.and_then(|webhooks| webhooks.guarding(seen)),
            findings,
            error: seen.blind.as_ref().map(ToString::to_string),
        }
    }

    fn unseen(target: &Target, error: &Error) -> Self {
        Self {
            summary: Summary::unseen(target),
            version: None,
            quota_used_percent: None,
            certificate_expiry: None,
            guarded: None,
            findings: vec![Finding::unseen(error.to_string())],
            error: Some(error.to_string()),
        }
    }

    fn cells(&self) -> Vec<Cell> {
        let Summary { condition, voters, healthy_voters, .. } = self.summary;
        let is_known = condition != Condition::Unknown;
        let worst = self
            .findings
            .first()
            .map(|it| Cell::styled(format!("{}:{}", it.severity, it.code), it.severity.style()));
        vec![
            Cell::optional(self.summary.namespace.as_ref()),
            Cell::optional(self.summary.target.as_ref()),
            Cell::styled(condition, condition.style()),
            Cell::optional((voters > 0).then(|| {
                if is_known { format!("{healthy_voters}/{voters}") } else { format!("?/{voters}") }
            })),
            Cell::optional(self.summary.quorum.then_some(self.summary.fault_tolerance)),
            Cell::optional(self.summary.product),
            Cell::optional(self.version.as_ref()),
            Cell::optional(self.quota_used_percent.map(|percent| format!("{percent}%"))),
            Cell::optional(self.certificate_expiry.map(|end| end.strftime("%Y-%m-%d"))),
            self.guarded.map_or_else(|| Cell::new("?"), Cell::new),
            worst.unwrap_or_else(|| Cell::new("")),
            Cell::optional(self.error.as_deref().and_then(first_sentence).map(printable)),
        ]
    }
}

/// `status` tells the rest.
fn first_sentence(text: &str) -> Option<&str> {
    text.lines().next()?.split(". ").next()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(items: Vec<Item>, with_namespace: bool, columns: usize) -> String {
        anstream::adapter::strip_str(&Listing { items }.text(with_namespace, columns)).to_string()
    }

    fn item(line: &str) -> Item {
        Item::of(&State::of(line), None)
    }

    #[test]
    fn columns_that_say_nothing_or_do_not_fit_are_left_out() {
        insta::assert_snapshot!(shown(vec![item("up up up")], false, usize::MAX), @"
        TARGET     STATUS    HEALTHY   SPARE   PRODUCT   VERSION   QUOTA   CERTS-UNTIL   GUARDED   FINDING
        sts/etcd   healthy   3/3       1       -         3.6.4     1%      -             ?         -
        ");
        insta::assert_snapshot!(shown(vec![item("up+size=102+quota=100")], false, 60), @"
        TARGET     STATUS     HEALTHY   QUOTA   FINDING
        sts/etcd   degraded   1/1       102%    critical:near-quota
        ");
    }

    #[test]
    fn one_that_cannot_be_read_is_listed_with_the_cause() {
        let failed = Item::unseen(
            &Target::ControlPlane,
            &Error::Failed("cannot list nodes\nAsk for a Role.".to_owned()),
        );
        let shown = shown(vec![item("up up up"), failed], true, usize::MAX);
        assert!(
            shown.starts_with("NAMESPACE") && shown.ends_with("critical:blind   cannot list nodes"),
            "{shown}"
        );
    }
}
