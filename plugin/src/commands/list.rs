//! `list`: every etcd, with its size and health.

use etcd_guard_shared::hosts::Target;
use etcd_guard_shared::{DEFAULT_GRACE, printable};
use futures::{StreamExt, stream};
use serde::Serialize;

use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::{Context, Kube};
use crate::diagnosis::{Condition, Summary};
use crate::terminal::error::Result;
use crate::terminal::output;
use crate::terminal::table::{Cell, Table};

/// Each look opens a tunnel through the API server to every member.
const MOST_AT_ONCE: usize = 8;

/// List every etcd, with its size and health
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kubectl etcd list -n db\n  kubectl etcd list -A -o json")]
pub(crate) struct Args {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

#[derive(Serialize)]
struct Listing {
    items: Vec<Item>,
}

#[derive(Serialize)]
struct Item {
    #[serde(flatten)]
    summary: Summary,
    /// Why it could not be read.
    error: Option<String>,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let kube = context.kube().await?;
    let namespace = (!args.all_namespaces).then_some(kube.namespace.as_str());
    let mut targets = Vec::from_iter(kube.reader().search(namespace).await?);
    targets.sort_by(|one, other| one.namespace().cmp(other.namespace()));

    if targets.is_empty() && !output::is_structured(context.format) {
        output::note(match namespace {
            Some(namespace) => {
                format!("No etcd was found in namespace {namespace}. To look in all: kubectl etcd list -A")
            }
            None => "No etcd was found. If one was missed, label its StatefulSet etcd-guard.io/guard=true."
                .to_owned(),
        });
        return Ok(());
    }
    let looks = stream::iter(targets).map(|target| look(&kube, target));
    let listing = Listing { items: looks.buffered(MOST_AT_ONCE).collect().await };
    output::show(context.format, &listing, || listing.text(args.all_namespaces))
}

async fn look(kube: &Kube, target: Target) -> Item {
    match Etcd::at(kube, target.clone(), DEFAULT_GRACE).observe().await {
        Ok((seen, _)) => Item { summary: Summary::of(&seen), error: seen.blind.map(|why| why.to_string()) },
        Err(error) => Item { summary: Summary::unseen(&target), error: Some(error.to_string()) },
    }
}

impl Listing {
    fn text(&self, with_namespace: bool) -> String {
        let has_errors = self.items.iter().any(|item| item.error.is_some());
        let headings = ["NAMESPACE", "TARGET", "STATUS", "HEALTHY", "SPARE", "PRODUCT", "ERROR"];
        let shown =
            |column: usize| (column > 0 || with_namespace) && (column < headings.len() - 1 || has_errors);
        let mut table = Table::new(pick(headings, shown));
        self.items.iter().for_each(|item| table.push(pick(item.cells(), shown)));
        table.to_string().trim_end().to_owned()
    }
}

impl Item {
    fn cells(&self) -> [Cell; 7] {
        let Summary { condition, voters, healthy_voters, .. } = self.summary;
        let is_known = condition != Condition::Unknown;
        [
            Cell::optional(self.summary.namespace.as_ref()),
            Cell::optional(self.summary.target.as_ref()),
            Cell::styled(condition, condition.style()),
            Cell::optional((voters > 0).then(|| {
                if is_known { format!("{healthy_voters}/{voters}") } else { format!("?/{voters}") }
            })),
            Cell::optional(self.summary.quorum.then_some(self.summary.fault_tolerance)),
            Cell::optional(self.summary.product),
            Cell::optional(self.error.as_deref().and_then(first_sentence).map(printable)),
        ]
    }
}

/// `status` tells the rest.
fn first_sentence(text: &str) -> Option<&str> {
    text.lines().next()?.split(". ").next()
}

fn pick<T>(columns: [T; 7], shown: impl Fn(usize) -> bool) -> Vec<T> {
    columns.into_iter().enumerate().filter(|(column, _)| shown(*column)).map(|(_, it)| it).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(items: Vec<Item>, with_namespace: bool) -> String {
        anstream::adapter::strip_str(&Listing { items }.text(with_namespace)).to_string()
    }

    fn healthy() -> Item {
        let unseen = Summary::unseen(&Target::of_set("db", "etcd"));
        let (condition, quorum, voters, healthy_voters, fault_tolerance) =
            (Condition::Healthy, true, 3, 3, 1);
        Item {
            summary: Summary { condition, quorum, voters, healthy_voters, fault_tolerance, ..unseen },
            error: None,
        }
    }

    #[test]
    fn columns_that_say_nothing_are_left_out() {
        insta::assert_snapshot!(shown(vec![healthy()], false), @"
        TARGET     STATUS    HEALTHY   SPARE   PRODUCT
        sts/etcd   healthy   3/3       1       -
        ");
    }

    #[test]
    fn one_that_cannot_be_read_is_listed_with_the_cause() {
        let error = Some("cannot list nodes\nAsk for a Role.".to_owned());
        let failed = Item { summary: Summary::unseen(&Target::ControlPlane), error };
        insta::assert_snapshot!(shown(vec![healthy(), failed], true), @"
        NAMESPACE     TARGET          STATUS    HEALTHY   SPARE   PRODUCT   ERROR
        db            sts/etcd        healthy   3/3       1       -         -
        kube-system   control-plane   unknown   -         -       -         cannot list nodes
        ");
    }
}
