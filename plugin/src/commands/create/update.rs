//! `create --update`: brings what `create` made in line with the flags that are given.

use std::collections::BTreeMap;

use etcd_guard_shared::etcd::Version;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::{DEFAULT_GRACE, api, printable};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};

use super::existing::Existing;
use super::manifests::Part;
use super::spec::{Spec, Tuning};
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::{Context, Kube};
use crate::connect::rbac::{self, Permission};
use crate::drivers::Observed;
use crate::jobs::{Consent, Report, rollout, wait_until_free};
use crate::terminal::error::{Error, Result};
use crate::terminal::words::bytes;

pub(super) async fn run(context: &Context, kube: &Kube, spec: &Spec, consent: &Consent) -> Result<()> {
    let etcd = Etcd::at(kube, spec.target(), DEFAULT_GRACE);
    if let Some(replicas) = spec.shape.replicas {
        let scale = etcd.name.command("scale", &format!("--replicas {replicas}"));
        return Err(Error::Usage(format!("--update does not change the members.\nTo resize it: {scale}")));
    }
    let existing = Existing::read(&kube.client, spec).await?;
    let ours: Vec<_> = existing.parts().filter(|(_, object)| spec.made(object.labels())).collect();
    if ours.iter().all(|(part, _)| *part != Part::Members) {
        let refusal = etcd.name.refusal("does not exist, or kubectl etcd create did not make it.");
        return Err(
            refusal.and("To make one, leave --update out. Change any other through its own manifest.")
        );
    }
    let abandoned = wait_until_free(&etcd, consent).await?;
    let transaction = etcd.look(&Scope::default()).await?;
    let (at, tuning) = (Observed::new(&etcd, &transaction), &spec.shape.tuning);
    let versions = at.seen.version().zip(tuning.image.as_deref().and_then(Version::of_image));
    if let Some(why) = versions
        .filter(|(running, next)| running.0 == next.0)
        .and_then(|(running, next)| running.obstacle_to(next))
    {
        return Err(etcd.name.refusal(format!("cannot move to this image: {why}")));
    }

    let largest = at
        .seen
        .members
        .iter()
        .filter_map(|member| Some(member.status.as_ref()?.db_size))
        .max()
        .unwrap_or_default();
    if let Some(quota) =
        tuning.quota.as_deref().filter(|quota| crate::terminal::quantity(quota) <= Some(largest as f64))
    {
        let refusal = etcd.name.refusal(format!(
            "has a database of {}, and would refuse writes under a quota of {quota}.",
            bytes(largest)
        ));
        return Err(refusal.and(format!("To shrink it first: {}", etcd.name.command("defrag", "--compact"))));
    }

    let template = at
        .seen
        .topology
        .set
        .as_ref()
        .and_then(|set| set.spec.as_ref())
        .map(|it| it.template.clone())
        .unwrap_or_default();
    let (mut steps, mut patches) = (Vec::new(), Vec::new());
    let (edit, changes) = template_edit(&template, tuning);
    for (part, object) in ours {
        let mut patch = json!({"metadata": metadata(tuning)});
        let is_relabelled =
            lacks(object.labels(), &tuning.labels) || lacks(object.annotations(), &tuning.annotations);
        steps
            .extend(is_relabelled.then(|| format!("Set the labels and annotations of {}", part.title(spec))));
        if *part == Part::Members && !changes.is_empty() {
            json_patch::merge(&mut patch, &json!({"spec": {"template": edit}}));
            steps.extend(changes.iter().map(|change| printable(change)));
        } else if !is_relabelled {
            continue;
        }
        patches.push((part.api(&kube.client, spec), object.name_any(), Patch::Strategic(patch)));
    }
    let mut report = Report {
        name: etcd.name.clone(),
        format: context.format,
        dry_run: consent.is_dry_run(),
        steps,
        notes: Vec::new(),
        afterwards: Vec::new(),
    };
    let rolls = !changes.is_empty() || !rollout::has_ended(at.seen);
    rollout::plan(at, rolls, &mut report)?;
    report.show_plan();
    if consent.asks_server() && !report.steps.is_empty() {
        rbac::require(
            &kube.client,
            patches.iter().map(|(objects, name, _)| Permission::new("patch", objects, Some(name))),
        )
        .await?;
        for (objects, name, patch) in &patches {
            let trial =
                api::call(objects, "patch", objects.patch(name, &PatchParams::default().dry_run(), patch))
                    .await;
            let _: DynamicObject = trial.map_err(|error| Error::from(error).and("Nothing was changed."))?;
        }
    }
    if report.steps.is_empty() || consent.is_dry_run() {
        return report.show_result(&at.seen.cluster);
    }
    let write = async {
        for (objects, name, patch) in &patches {
            api::patch(objects, name, patch).await?;
        }
        Ok(())
    };
    let command =
        changes.iter().fold("create --update".to_owned(), |command, change| format!("{command}. {change}"));
    let after = rollout::run(at, abandoned, consent, &command, rolls, write).await?;
    let disarm = etcd.name.command("defrag", "");
    report.afterwards.extend(
        after
            .is_out_of_space()
            .then(|| format!("A NOSPACE alarm still stops its writes. Once there is room: {disarm}")),
    );
    report.show_result(&after.cluster)
}

fn metadata(tuning: &Tuning) -> Value {
    json!({"labels": BTreeMap::from_iter(tuning.labels.clone()), "annotations": BTreeMap::from_iter(tuning.annotations.clone())})
}

fn lacks(present: &BTreeMap<String, String>, wanted: &[(String, String)]) -> bool {
    wanted.iter().any(|(key, value)| present.get(key) != Some(value))
}

/// A strategic merge patch for the template, and what it changes, in words.
fn template_edit(template: &PodTemplateSpec, tuning: &Tuning) -> (Value, Vec<String>) {
    let etcd = template
        .spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .find(|it| it.name == "etcd")
        .cloned()
        .unwrap_or_default();
    let (image, old_flags) =
        (tuning.image.clone().or(etcd.image.clone()), etcd.args.clone().unwrap_or_default());
    let mut flags = old_flags.clone();
    tuning.set_flags(&mut flags);

    let mut changes = Vec::from_iter(
        image.iter().filter(|_| image != etcd.image).map(|image| format!("Set the image to {image}")),
    );
    changes.extend(flags.iter().filter(|flag| !old_flags.contains(flag)).map(|flag| format!("Set {flag}")));
    let (resources, present) = (tuning.resources(), json!(etcd.resources));
    for path in ["/requests/cpu", "/requests/memory", "/limits/cpu", "/limits/memory"] {
        // The API server stores 1024Mi as 1Gi.
        let amount = |all: &Value| crate::terminal::quantity(all.pointer(path)?.as_str()?);
        let asked = resources
            .pointer(path)
            .and_then(Value::as_str)
            .filter(|_| amount(&resources) != amount(&present));
        changes.extend(asked.map(|asked| format!("Set resources{} to {asked}", path.replace('/', "."))));
    }
    let pods = template.metadata.clone().unwrap_or_default();
    if lacks(&pods.labels.unwrap_or_default(), &tuning.labels)
        || lacks(&pods.annotations.unwrap_or_default(), &tuning.annotations)
    {
        changes.push("Set the labels and annotations of the Pods".to_owned());
    }
    let container = json!({"name": "etcd", "image": image, "args": flags, "resources": resources});
    (json!({"metadata": metadata(tuning), "spec": {"containers": [container]}}), changes)
}
