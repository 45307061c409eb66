//! `kubectl etcd certs list`

use etcd_guard_shared::credentials::CertificateFacts;
use etcd_guard_shared::printable;
use jiff::Timestamp;
use serde::Serialize;

use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::inspect::certificates::{in_use, purpose, source};
use crate::terminal::error::Result;
use crate::terminal::output::{self, BAD};
use crate::terminal::table::{Cell, Table};
use crate::terminal::words::series;

/// Show each certificate in use, with its Secret, names and expiry
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kubectl etcd certs list -n db")]
pub(crate) struct Args {
    /// sts/NAME or a bare name [default: the namespace's only etcd]
    target: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listing<'a> {
    items: Vec<Row<'a>>,
    serving_older: &'a [String],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    role: &'static str,
    source: String,
    subject: &'a str,
    names: &'a [String],
    not_after: Timestamp,
}

impl<'a> Row<'a> {
    fn of(role: &'static str, source: &str, facts: &'a CertificateFacts) -> Self {
        Self {
            role,
            source: printable(source),
            subject: &facts.subject,
            names: &facts.names,
            not_after: facts.not_after,
        }
    }
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let etcd = Etcd::in_cluster(context, args.target.as_deref()).await?;
    let found = in_use(&etcd).await?;
    let leaves = found.leaves.iter().map(|it| Row::of(purpose(it), &source(it), &it.facts));
    let items =
        leaves.chain(found.authorities.iter().map(|it| Row::of("CA", &it.source, &it.facts))).collect();
    let listing = Listing { items, serving_older: &found.behind };
    output::show(context.format, &listing, || {
        if listing.items.is_empty() {
            return format!("etcd {} has no certificate in a Secret.", etcd.name.title());
        }
        let mut table = Table::new(["ROLE", "EXPIRES", "SOURCE", "NAMES"]);
        for row in &listing.items {
            let day = row.not_after.strftime("%Y-%m-%d");
            let expires = if row.not_after < found.seen.now {
                Cell::styled(format!("{day},expired"), BAD)
            } else {
                Cell::new(day)
            };
            table.push(vec![
                Cell::new(row.role),
                expires,
                Cell::new(&row.source),
                Cell::new(if row.names.is_empty() { row.subject.to_owned() } else { row.names.join(",") }),
            ]);
        }
        table.fit(output::columns(), &["NAMES"]);
        let behind = (!found.behind.is_empty()).then(|| {
            format!("\nStill serving an older one: {}.", series(found.behind.iter().map(String::as_str)))
        });
        format!("{}{}", table.to_string().trim_end(), behind.unwrap_or_default())
    })
}
