//! `kubectl etcd certs renew`

use std::collections::BTreeMap;
use std::time::Duration;

use etcd_guard_shared::credentials::renew::Leaf;
use etcd_guard_shared::hosts::{ordinals, split_ordinal};
use etcd_guard_shared::{MOST_MEMBERS, api, printable};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::rbac::{self, Permission};
use crate::inspect::certificates::{CERT_MANAGER, InUse, in_use, purpose};
use crate::jobs::{Consent, Report, event};
use crate::terminal::error::{Error, Result};
use crate::terminal::output::command_line;
use crate::terminal::progress::Progress;
use crate::terminal::words::series;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd certs renew sts/etcd -n db
  kubectl etcd certs renew sts/etcd -n db --members 5";

/// Issue the server, peer and client certificates again
///
/// Under the same CA, whose key must be in a Secret, and with the same keys and names. The old ones are saved first.
/// No member restarts: etcd reads the new ones by itself. For cert-manager's or an operator's, it names their way.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// sts/NAME or a bare name
    target: String,
    /// Also add the names that this many members need
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=MOST_MEMBERS as i64))]
    members: Option<u8>,
    #[command(flatten)]
    consent: Consent,
}

/// One Secret, and the leaves in it with the names that each gains.
struct Renewal<'a> {
    secret: Secret,
    leaves: Vec<(&'a Leaf, Vec<String>)>,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let etcd = Etcd::in_cluster(context, Some(&args.target)).await?;
    let found = in_use(&etcd).await?;
    let (Some(place), Some(set), false) =
        (etcd.in_kubernetes(), found.seen.topology.set.as_deref(), found.leaves.is_empty())
    else {
        return Err(etcd.name.refusal("has no certificate in a Secret that its Pods mount."));
    };
    let secrets = Api::<Secret>::namespaced(place.kube.clone(), place.target.namespace());
    let mut renewals = BTreeMap::new();
    for leaf in &found.leaves {
        let gone =
            || Error::Failed(format!("Secret {} has just gone.\nRun the same command again.", leaf.secret));
        let secret = api::get(&secrets, &leaf.secret).await?.ok_or_else(gone)?;
        let names = missing_names(leaf, set, args.members.unwrap_or_default());
        renewals
            .entry(&leaf.secret)
            .or_insert(Renewal { secret, leaves: Vec::new() })
            .leaves
            .push((leaf, names));
    }
    let (renewals, now) = (Vec::from_iter(renewals.into_values()), Timestamp::now());
    check(&etcd, &renewals, now)?;

    let mut report = report(context, &etcd, &renewals, &args.consent, now);
    report.show_plan();
    let patches = renewals.iter().map(|it| Permission::new("patch", &secrets, Some(&it.secret.name_any())));
    if args.consent.asks_server() {
        rbac::require(&place.kube, patches.chain([Permission::new("create", &secrets, None)])).await?;
    }
    if args.consent.is_dry_run() {
        return report.show_result(&found.seen.cluster);
    }
    let changes = renewals.iter().map(|it| it.change(now)).collect::<Result<Vec<_>>>()?;
    args.consent.ask()?;
    event::record(&etcd, &found.seen.topology, "certs renew").await;
    for (renewal, (saved, patch)) in renewals.iter().zip(changes) {
        api::create(&secrets, &saved).await?;
        api::patch(&secrets, &renewal.secret.name_any(), &Patch::Merge(patch)).await?;
    }
    let served = wait_until_served(&etcd, &args.consent).await?;
    let first_end = served.leaves.iter().map(|leaf| leaf.facts.not_after).min();
    report
        .afterwards
        .extend(first_end.map(|end| format!("The first to expire does so on {}.", end.strftime("%Y-%m-%d"))));
    report.show_result(&served.seen.cluster)
}

impl Renewal<'_> {
    fn saved_as(&self, now: Timestamp) -> String {
        format!("{}-before-{}", self.secret.name_any(), now.strftime("%Y%m%d-%H%M%S"))
    }

    /// A Secret with the old files, and a patch that fails if someone else has written meanwhile.
    fn change(&self, now: Timestamp) -> Result<(Secret, serde_json::Value)> {
        let (mut old, mut new) = (BTreeMap::new(), BTreeMap::new());
        for (leaf, names) in &self.leaves {
            let file =
                self.secret.data.as_ref().and_then(|data| data.get(&leaf.key)).cloned().unwrap_or_default();
            let renewed = leaf.renewed(&String::from_utf8_lossy(&file.0), names, now).map_err(|error| {
                Error::Failed(format!("cannot issue {} of Secret {} again: {error}.\nNothing was changed. Use the tool that made it.", leaf.key, leaf.secret))
            })?;
            old.insert(leaf.key.clone(), file);
            new.insert(&leaf.key, ByteString(renewed.into_bytes()));
        }
        let metadata = ObjectMeta { name: Some(self.saved_as(now)), ..ObjectMeta::default() };
        let patch = json!({"metadata": {"resourceVersion": self.secret.resource_version()}, "data": new});
        Ok((Secret { metadata, data: Some(old), ..Secret::default() }, patch))
    }
}

/// Each name that starts with a Pod's, for the Pods that it lacks.
fn missing_names(leaf: &Leaf, set: &StatefulSet, members: u8) -> Vec<String> {
    let (own, mut missing) = (set.name_any(), Vec::new());
    for name in &leaf.facts.names {
        let (pod, domain) = name.split_at(name.find('.').unwrap_or(name.len()));
        let wanted =
            (ordinals(set).start..).take(members.into()).map(|ordinal| format!("{own}-{ordinal}{domain}"));
        for name in wanted.filter(|_| split_ordinal(pod).is_some_and(|(set, _)| set == own)) {
            if !leaf.facts.covers(&name) && !missing.contains(&name) {
                missing.push(name);
            }
        }
    }
    missing
}

fn check(etcd: &Etcd, renewals: &[Renewal], now: Timestamp) -> Result<()> {
    let name = &etcd.name;
    let by_cert_manager: Vec<_> =
        renewals.iter().filter_map(|it| Some((it.secret.annotations().get(CERT_MANAGER)?, it))).collect();
    if !by_cert_manager.is_empty() {
        let grows = renewals.iter().flat_map(|it| &it.leaves).any(|(_, names)| !names.is_empty());
        let commands = by_cert_manager.iter().filter_map(|(certificate, renewal)| {
            let add = |name| json!({"op": "add", "path": "/spec/dnsNames/-", "value": name});
            let patch: Vec<_> = renewal.leaves.iter().flat_map(|(_, names)| names).map(add).collect();
            let place = name.target()?.namespace();
            match (grows, patch.is_empty()) {
                (true, true) => None,
                (true, false) => Some(name.kubectl(&[
                    "patch",
                    &format!("certificates.cert-manager.io/{certificate}"),
                    "--type=json",
                    "-p",
                    &json!(patch).to_string(),
                ])),
                (false, _) => Some(command_line(["cmctl", "renew", "-n", place, "--", certificate])),
            }
        });
        let refusal = name.refusal(
            "has its certificates from cert-manager, which would put its own back. Ask that instead:",
        );
        return Err(commands.fold(refusal, |refusal, command| refusal.and(format!("  {command}"))));
    }
    for Renewal { secret, leaves } in renewals {
        let title = format!("Secret {}", secret.name_any());
        if let Some(owner) = secret.owner_references().iter().find(|it| it.controller == Some(true)) {
            return Err(name.refusal(format!(
                "has {title} from {} {}, which would put its own back.\nHave that one renew it.",
                owner.kind, owner.name
            )));
        }
        for (leaf, _) in leaves {
            match leaf.renewable_until() {
                None => return Err(name.refusal(format!("has the key of the CA that signed {} of {title} in none of its Secrets.\nIssue it again where that key is.", leaf.key))),
                Some(end) if end < now => return Err(name.refusal(format!("has a CA that expired at {end}.\nIt needs a new CA, and every client must trust that."))),
                Some(_) => {}
            }
        }
    }
    Ok(())
}

fn report(context: &Context, etcd: &Etcd, renewals: &[Renewal], consent: &Consent, now: Timestamp) -> Report {
    let mut steps = Vec::new();
    for renewal in renewals {
        steps.push(format!(
            "Save the certificates of Secret {} in Secret {}",
            renewal.secret.name_any(),
            renewal.saved_as(now)
        ));
        steps.extend(renewal.leaves.iter().map(|(leaf, names)| {
            let more = if names.is_empty() {
                String::new()
            } else {
                format!(", also for {}", series(names.iter().map(String::as_str)))
            };
            printable(&format!("Issue the {} certificate {} again{more}", purpose(leaf), leaf.key))
        }));
    }
    steps.push("Wait until every member serves the new one".to_owned());
    let is_helms =
        renewals.iter().any(|it| it.secret.annotations().contains_key("meta.helm.sh/release-name"));
    let notes =
        Vec::from_iter(is_helms.then(|| {
            "Helm made these Secrets, so its next upgrade may put the chart's own back.".to_owned()
        }));
    Report {
        name: etcd.name.clone(),
        format: context.format,
        dry_run: consent.is_dry_run(),
        steps,
        notes,
        afterwards: Vec::new(),
    }
}

async fn wait_until_served(etcd: &Etcd, consent: &Consent) -> Result<InUse> {
    let progress = Progress::new();
    progress.step("Wait until every member serves the new one".to_owned());
    let wait = async {
        loop {
            let found = in_use(etcd).await?;
            if found.behind.is_empty() {
                return Ok(found);
            }
            progress.detail(&format!(
                "{}; a kubelet takes up to 90 s to update a Secret's files",
                series(found.behind.iter().map(String::as_str))
            ));
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    };
    let outcome = tokio::select! {
        found = wait => found,
        () = consent.timed_out() => Err(Error::Failed("the Secrets are renewed, but a member still serves the old certificate.\nA file that is mounted by subPath is never updated: restart that Pod.".to_owned())),
    };
    progress.finish(outcome.is_ok());
    outcome
}
