//! `create`: a new etcd with mutual TLS, in a form that `scale` can grow.

mod existing;
mod image;
mod manifests;
mod needs;
mod pki;
mod spec;
mod update;
mod wait;

use etcd_guard_shared::hosts::Target;
use etcd_guard_shared::{DEFAULT_GRACE, api};
use futures::future::try_join_all;
use kube::api::{DynamicObject, Patch, PostParams};
use kube::{Api, Client};
use serde::Serialize;

use self::existing::Existing;
use self::manifests::{CLIENT_PORT, ClusterState, Part};
use self::pki::Holder;
use self::spec::{Shape, Spec};
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::rbac::{self, Permission};
use crate::jobs::{Consent, event, on_tolerance};
use crate::terminal::error::{Error, Result};
use crate::terminal::output::{self, DOUBTFUL, GOOD, STRONG};
use crate::terminal::progress::Progress;
use crate::terminal::signal::interruption;
use crate::terminal::table::{Cell, Table};
use crate::terminal::words::count;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd create etcd -n db
  kubectl etcd create etcd -n db --replicas 5 --storage-class fast --storage-size 20Gi --memory 2Gi
  kubectl etcd create etcd -n db --update --image REGISTRY/etcd:v3.5.30 --memory 1Gi
  kubectl etcd create etcd -n db --dry-run -o yaml    # the manifests, private keys included";

/// Make a new etcd, with mutual TLS, PVCs and a disruption budget
///
/// A second run adds what the first left out, and changes nothing else. The Secret NAME-client-tls holds
/// ca.crt, tls.crt and tls.key for clients.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    shape: Shape,
    /// Change an etcd that create made, through a rollout. What no flag names stays as it is
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    consent: Consent,
}

/// As `kubectl apply` takes it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifests<'a> {
    api_version: &'static str,
    kind: &'static str,
    items: Vec<&'a DynamicObject>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    target: String,
    namespace: String,
    voters: usize,
    endpoint: String,
    client_secret: String,
    /// What this run added.
    created: Vec<String>,
}

type Additions = [(Part, DynamicObject)];

pub(crate) async fn run(context: &Context, Args { shape, update, consent }: Args) -> Result<()> {
    if let Some(why) = shape.contradiction(!update) {
        return Err(Error::Usage(why));
    }
    let kube = context.kube().await?;
    let image = match &shape.tuning.image {
        Some(image) => image.clone(),
        None if update => String::new(),
        None => image::of_control_plane(&kube).await?,
    };
    let (client, spec) = (kube.client.clone(), Spec { shape, namespace: kube.namespace.clone(), image });
    if update {
        return Box::pin(update::run(context, &kube, &spec, &consent)).await;
    }
    let existing = Existing::read(&client, &spec).await?;
    let additions = existing.additions(&spec)?;
    let plan = || plan(&spec, &additions);
    if !additions.is_empty() && consent.asks_server() {
        needs::check(&client, &spec).await?;
        rehearse(&client, &spec, &additions).await?;
    }
    if consent.is_dry_run() {
        let items = additions.iter().map(|(_, object)| object).collect();
        let manifests = Manifests { api_version: "v1", kind: "List", items };
        return output::show(context.format, &manifests, || {
            format!("{}\nDry run: nothing was changed.", plan())
        });
    }

    if !additions.is_empty() {
        if output::is_structured(context.format) {
            output::note(plan())
        } else {
            output::say(plan())
        }
        consent.ask()?;
    }
    let etcd = Etcd::at(&kube, spec.target(), DEFAULT_GRACE);
    let voters = build(&client, &spec, &existing, &additions, &etcd, &consent).await?;

    let outcome = Outcome {
        target: spec.target().to_string(),
        namespace: spec.namespace.clone(),
        voters,
        endpoint: format!("https://{}:{CLIENT_PORT}", spec.host(spec.name())),
        client_secret: existing.client_secret().cloned().unwrap_or_else(|| Holder::Client.secret(&spec)),
        created: additions.iter().map(|(part, _)| part.title(&spec)).collect(),
    };
    output::show(context.format, &outcome, || outcome.text(&etcd, spec.shape.replicas().into()))
}

fn plan(spec: &Spec, additions: &Additions) -> String {
    let (title, shape) = (spec.target().title(), &spec.shape);
    if additions.is_empty() {
        return format!("etcd {title} exists already, so there is nothing to create.");
    }
    let mut table = Table::new(["KIND", "NAME", "PURPOSE"]);
    for (part, _) in additions {
        table.push(vec![Cell::new(part.resource().kind), Cell::new(part.name(spec)), Cell::new(part)]);
    }
    let is_new = additions.iter().any(|(part, _)| *part == Part::Members);
    let heading = match is_new {
        true => {
            let members = count(shape.replicas().into(), "member");
            format!("Create etcd {title}: {members} of {}, each with {}.", spec.image, shape.storage_size())
        }
        false => format!("Add what etcd {title} lacks."),
    };
    let note = on_tolerance(shape.replicas().into()).filter(|_| is_new);
    let note = note.map(|note| format!("\n{DOUBTFUL}Note:{DOUBTFUL:#} {note}")).unwrap_or_default();
    format!("{STRONG}{heading}{STRONG:#}\n{}{note}", table.to_string().trim_end())
}

/// Has RBAC, validation, quotas and admission pass every object before the first is written.
async fn rehearse(kube: &Client, spec: &Spec, additions: &Additions) -> Result<()> {
    let permissions =
        additions.iter().map(|(part, _)| Permission::new("create", &part.api(kube, spec), None));
    let sets_state = additions.iter().any(|(part, _)| *part == Part::Members);
    let patch = Permission::new("patch", &Part::State.api(kube, spec), Some(&Part::State.name(spec)));
    rbac::require(kube, permissions.chain(sets_state.then_some(patch))).await?;
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let trials = additions.iter().map(|(part, object)| async {
        let api = part.api(kube, spec);
        api::call(&api, "create", api.create(&params, object)).await
    });
    try_join_all(trials).await.map(drop).map_err(|error| Error::from(error).and("Nothing was changed."))
}

/// Returns the number of voters, once all are healthy.
async fn build(
    kube: &Client,
    spec: &Spec,
    existing: &Existing,
    additions: &Additions,
    etcd: &Etcd,
    consent: &Consent,
) -> Result<usize> {
    let mut obstacle = "its objects are being created".to_owned();
    let mut progress = Progress::new();
    let work = async {
        // An earlier etcd of this name has left it, and no Pod or PVC.
        if !existing.has_members() && existing.state_is(ClusterState::Existing) {
            set_state(kube, spec, ClusterState::New).await?;
        }
        for (part, object) in additions {
            progress.step(format!("Create {}", part.title(spec)));
            api::create(&part.api(kube, spec), object).await?;
        }
        if !additions.is_empty() {
            event::record(etcd, &etcd.topology().await?, "create").await;
        }
        let voters = wait::until_healthy(etcd, &mut progress, &mut obstacle).await;
        if voters.is_ok()
            && existing.reads_state(spec)
            && !(existing.has_members() && existing.state_is(ClusterState::Existing))
        {
            progress.step("Rule out a second bootstrap".to_owned());
            set_state(kube, spec, ClusterState::Existing).await?;
        }
        progress.finish(voters.is_ok());
        voters
    };
    let (ending, why): (fn(String) -> Error, _) = tokio::select! {
        ended = work => return ended.map_err(|error: Error| error.and("To carry on, run the same command again.")),
        () = consent.timed_out() => (Error::Failed, "--timeout has passed"),
        () = interruption() => (Error::Interrupted, "stopped waiting"),
    };
    Err(ending(format!("{why}, and etcd {} is not healthy yet: {obstacle}", etcd.name.title()))
        .and(format!("To see more: {}", etcd.name.command("status", "")))
        .and("To carry on, run the same command again."))
}

async fn set_state(kube: &Client, spec: &Spec, state: ClusterState) -> Result<()> {
    api::patch(&Part::State.api(kube, spec), &Part::State.name(spec), &Patch::Merge(state.data())).await?;
    Ok(())
}

impl Outcome {
    fn text(&self, etcd: &Etcd, replicas: usize) -> String {
        let (title, voters) = (etcd.name.title(), count(self.voters, "healthy voter"));
        let mut lines = vec![match self.created.is_empty() {
            true => format!(
                "{GOOD}etcd {title} exists already, with {voters}.{GOOD:#} Nothing was changed: that takes --update."
            ),
            false => format!("{GOOD}etcd {title} is ready, with {voters}.{GOOD:#}"),
        }];
        lines.push(format!("Clients connect to {} with Secret {}.", self.endpoint, self.client_secret));
        if self.voters != replicas {
            lines.push(format!(
                "To resize it: {}",
                etcd.name.command("scale", &format!("--replicas {replicas}"))
            ));
        }
        lines.join("\n")
    }
}

impl Spec {
    fn target(&self) -> Target {
        Target::of_set(&self.namespace, self.name())
    }
}

impl Part {
    fn api(self, kube: &Client, spec: &Spec) -> Api<DynamicObject> {
        Api::namespaced_with(kube.clone(), &spec.namespace, &self.resource())
    }
}
