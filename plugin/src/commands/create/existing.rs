//! What is in the namespace already, and so what is left to create.

use etcd_guard_shared::api;
use etcd_guard_shared::credentials::issue;
use etcd_guard_shared::hosts::{CLIENT_SECRET, split_ordinal};
use futures::future::try_join_all;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::manifests::{ClusterState, DATA, Part};
use super::pki::{Authority, Holder};
use super::spec::Spec;
use crate::terminal::error::{Error, Result};

#[derive(Default)]
pub(super) struct Existing {
    /// The objects that have one of our names, whoever made them.
    present: Vec<(Part, DynamicObject)>,
    /// Those whose names a StatefulSet of this name would take over.
    claims: Vec<String>,
    pods: Vec<String>,
}

impl Existing {
    pub(super) async fn read(kube: &Client, spec: &Spec) -> Result<Self> {
        let reads = Part::ALL.map(|part| async move {
            let found = api::get(&part.api(kube, spec), &part.name(spec)).await;
            found.map(|object| Some(part).zip(object))
        });
        let claims = Api::<PersistentVolumeClaim>::namespaced(kube.clone(), &spec.namespace);
        let pods = Api::<Pod>::namespaced(kube.clone(), &spec.namespace);
        let (present, claims, pods) =
            tokio::try_join!(try_join_all(reads), api::list(&claims, ""), api::list(&pods, ""))?;
        // The user's own Secret is none of our parts.
        let is_ours =
            |(part, _): &(Part, _)| spec.shape.tls_secret.is_none() || !matches!(part, Part::Secret(_));
        Ok(Self {
            present: present.into_iter().flatten().filter(is_ours).collect(),
            claims: numbered(&claims, &format!("{DATA}-{}", spec.name())),
            pods: numbered(&pods, spec.name()),
        })
    }

    /// The objects to create, in order. Refuses where that would take over or mix with something else.
    pub(super) fn additions(&self, spec: &Spec) -> Result<Vec<(Part, DynamicObject)>> {
        let refusal =
            |why| Error::Refused(format!("etcd {} cannot be created: {why}", spec.target().title()));
        self.check(spec).map_err(refusal)?;

        let mut missing: Vec<_> = Part::ALL.into_iter().filter(|part| self.get(*part).is_none()).collect();
        if spec.shape.tls_secret.is_some() || self.mounts_another_secret(spec) {
            missing.retain(|part| !matches!(part, Part::Secret(_)));
        }
        if !self.reads_state(spec) {
            missing.retain(|part| *part != Part::State);
        }
        let is_certificate =
            |part: &Part| matches!(part, Part::Secret(holder) if *holder != Holder::Authority);
        let is_bound_to_a_ca =
            self.present.iter().any(|(part, _)| is_certificate(part) || *part == Part::Members);
        let authority = match missing.iter().find(|part| is_certificate(part)) {
            // People move the CA's key out of the cluster, and a new CA would vouch for nothing.
            None => {
                missing.retain(|part| *part != Part::Secret(Holder::Authority));
                None
            }
            Some(_) if self.get(Part::Secret(Holder::Authority)).is_none() && !is_bound_to_a_ca => None,
            Some(part) => Some(self.stored_authority().ok_or_else(|| {
                let (part, ca) = (part.title(spec), Holder::Authority.secret(spec));
                refusal(format!(
                    "{part} is missing, and Secret {ca} holds no CA to issue it with.\nRestore either."
                ))
            })?),
        };
        let manifests = || -> std::result::Result<_, issue::Error> {
            let authority = authority.map_or_else(|| Authority::generate(spec), Ok)?;
            let manifest = |part: Part| {
                let mut object = part.manifest(spec, &authority)?;
                // Members that are there already may have data.
                if part == Part::State && self.has_members() {
                    object.data = ClusterState::Existing.data();
                }
                Ok((part, object))
            };
            missing.into_iter().map(manifest).collect()
        };
        manifests().map_err(|error| Error::Failed(format!("cannot make certificates: {error}")))
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &(Part, DynamicObject)> {
        self.present.iter()
    }

    /// The Secret that clients of an etcd which exists already use.
    pub(super) fn client_secret(&self) -> Option<&String> {
        self.get(Part::Members)?.annotations().get(CLIENT_SECRET)
    }

    /// An earlier run was given `--tls-secret`.
    fn mounts_another_secret(&self, spec: &Spec) -> bool {
        let mounted = self
            .get(Part::Members)
            .and_then(|set| set.data.pointer("/spec/template/spec/volumes/0/secret/secretName"));
        mounted.is_some_and(|name| *name != Holder::Server.secret(spec))
    }

    pub(super) fn has_members(&self) -> bool {
        self.get(Part::Members).is_some()
    }

    /// Whether [`Part::State`] is, or will be, in use. The first release's template has the state in a flag.
    pub(super) fn reads_state(&self, spec: &Spec) -> bool {
        let name = Part::State.name(spec);
        let is_reference = |variable: &Value| {
            variable.pointer("/valueFrom/configMapKeyRef/name").is_some_and(|it| *it == name)
        };
        self.get(Part::Members).is_none_or(|set| {
            let variables =
                set.data.pointer("/spec/template/spec/containers/0/env").and_then(Value::as_array);
            variables.into_iter().flatten().any(is_reference)
        })
    }

    pub(super) fn state_is(&self, state: ClusterState) -> bool {
        self.get(Part::State).is_some_and(|map| map.data.get("data") == state.data().get("data"))
    }

    fn check(&self, spec: &Spec) -> std::result::Result<(), String> {
        // The StatefulSet comes first, as it says most about what is in the way.
        for (part, object) in self.present.iter().rev() {
            let title = part.title(spec);
            if !spec.made(object.labels()) {
                return Err(format!(
                    "{title} exists, and kubectl etcd create did not make it.\nChoose another name."
                ));
            }
            if object.metadata.deletion_timestamp.is_some() {
                return Err(format!("{title} is being deleted.\nTry again when it has gone."));
            }
        }
        if let Some(set) = self.get(Part::Members) {
            let image = set.data.pointer("/spec/template/spec/containers/0/image").and_then(|it| it.as_str());
            let (name, namespace) = (spec.name(), &spec.namespace);
            return match image.zip(spec.shape.tuning.image.as_deref()).filter(|(has, asked)| has != asked) {
                None => Ok(()),
                Some((has, asked)) => Err(format!(
                    "it exists already, with the image {has}.\n\
                     To change that: kubectl etcd create {name} -n {namespace} --update --image {}",
                    crate::terminal::output::quoted(asked)
                )),
            };
        }
        if let Some(pod) = self.pods.first() {
            return Err(format!("Pod {pod} exists, and a member would need its name.\nChoose another name."));
        }
        if !self.claims.is_empty() {
            return Err(format!(
                "its members would start on the data in PVCs that are left over.\n\
                 Choose another name or, if that data is not needed: kubectl -n {} delete pvc {}",
                spec.namespace,
                self.claims.join(" ")
            ));
        }
        Ok(())
    }

    fn get(&self, wanted: Part) -> Option<&DynamicObject> {
        self.present.iter().find(|(part, _)| *part == wanted).map(|(_, object)| object)
    }

    fn stored_authority(&self) -> Option<Authority> {
        let data = self.get(Part::Secret(Holder::Authority))?.data.get("data")?;
        let file = |key| {
            let ByteString(bytes) = serde_json::from_value(data.get(key)?.clone()).ok()?;
            String::from_utf8(bytes).ok()
        };
        Authority::from_pem(&file("tls.crt")?, &file("tls.key")?).ok()
    }
}

/// The names that are `stem` and an ordinal.
fn numbered(objects: &[impl ResourceExt], stem: &str) -> Vec<String> {
    let names = objects.iter().map(ResourceExt::name_any);
    names.filter(|name| split_ordinal(name).is_some_and(|(own, _)| own == stem)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CA: Part = Part::Secret(Holder::Authority);
    const CLIENT: Part = Part::Secret(Holder::Client);

    fn additions(existing: &Existing) -> Result<Vec<(Part, DynamicObject)>> {
        existing.additions(&Spec::parse("fresh").unwrap())
    }

    fn made_but_for(lacking: &[Part]) -> Existing {
        let mut present = additions(&Existing::default()).unwrap();
        present.retain(|(part, _)| !lacking.contains(part));
        Existing { present, ..Existing::default() }
    }

    #[track_caller]
    fn assert_refused(existing: &Existing, reason: &str) {
        let Err(Error::Refused(message)) = additions(existing) else { panic!("not refused") };
        assert!(message.contains(reason), "{message}");
    }

    #[test]
    fn a_run_that_stopped_anywhere_is_finished_under_the_same_ca() {
        for done in 0..=Part::ALL.len() {
            let existing = made_but_for(&Part::ALL[done..]);
            let added = additions(&existing).unwrap();

            assert_eq!(added.iter().map(|(part, _)| *part).collect::<Vec<_>>(), Part::ALL[done..]);
            let all = existing.present.iter().chain(&added);
            let mut authorities: Vec<_> = all.filter_map(|(_, it)| it.data.pointer("/data/ca.crt")).collect();
            authorities.dedup();
            assert_eq!(authorities.len(), 1, "after {done} objects");
        }
    }

    #[test]
    fn a_ca_that_was_taken_away_is_not_made_anew() {
        assert!(additions(&made_but_for(&[CA])).unwrap().is_empty());
        assert_refused(&made_but_for(&[CA, CLIENT]), "Secret fresh-ca holds no CA");
    }

    #[test]
    fn members_that_exist_are_never_told_to_bootstrap() {
        let mut existing = made_but_for(&[Part::State]);
        assert_eq!(additions(&existing).unwrap()[0].1.data, ClusterState::Existing.data());

        let (_, set) = existing.present.last_mut().unwrap();
        set.data["spec"]["template"]["spec"]["containers"][0]["env"].as_array_mut().unwrap().pop();
        assert!(additions(&existing).unwrap().is_empty(), "the first release's template reads no ConfigMap");
    }

    #[test]
    fn an_object_that_is_not_ours_is_refused() {
        let mut existing = made_but_for(&[Part::Budget, Part::State, Part::Members]);
        existing.present[5].1.labels_mut().clear();
        assert_refused(&existing, "Service fresh exists, and kubectl etcd create did not make it");
    }

    #[test]
    fn claims_and_pods_are_in_the_way_unless_they_are_the_members() {
        let (claims, pods) = (vec!["data-fresh-4".to_owned()], vec!["fresh-0".to_owned()]);
        assert_refused(
            &Existing { claims: claims.clone(), ..Existing::default() },
            "delete pvc data-fresh-4",
        );
        assert_refused(&Existing { pods: pods.clone(), ..Existing::default() }, "Pod fresh-0");
        assert!(additions(&Existing { claims, pods, ..made_but_for(&[]) }).unwrap().is_empty());
    }
}
