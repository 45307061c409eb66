//! Members on control-plane Nodes: kubeadm's and RKE2's static Pods, and k3s, which has no Pod for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Resource, ResourceExt};

use super::standing;
use super::{
    Door, EtcdPod, Host, HostKind, HostNode, Identity, Keys, Layout, Site, Standing, SurveyError, Surveyor,
    Target, Vantage,
};
use crate::MOST_MEMBERS;
use crate::api::{self, ApiError};
use crate::metadata::{annotation, label};
use crate::products::Product;
use crate::quorum::NodeState;
use crate::spec::{SecretAccess, Sources};

const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";

/// k3s and RKE2 set this on the Nodes that run a member, and remove that member when the Node is deleted.
pub(super) const ETCD_ROLE: &str = "node-role.kubernetes.io/etcd";

/// Their members are named after the Node, plus a random suffix.
const MEMBER_NAME: [&str; 2] = ["etcd.k3s.cattle.io/node-name", "etcd.rke2.cattle.io/node-name"];

pub(super) async fn survey(surveyor: &Surveyor) -> Result<Site, SurveyError> {
    let (kube, target) = (&surveyor.kube, Target::ControlPlane);
    let door =
        |pod: &EtcdPod, pods: &Api<Pod>| (surveyor.vantage != Vantage::Inside).then(|| pod.exec_door(pods));
    let (hosts, namespace) =
        tokio::try_join!(hosts(kube, surveyor.vantage, door), standing::namespace(kube, target.namespace()))?;
    if hosts.iter().all(|host| host.pod.is_none() && !host.removes_member) {
        let why = "no Node has an etcd static Pod. If etcd runs outside Kubernetes' sight, use --endpoints.";
        return Err(SurveyError::NotEtcd { target, why });
    }
    if hosts.len() > MOST_MEMBERS {
        return Err(SurveyError::TooLarge(target.title()));
    }
    Ok(Site {
        target: Some(target),
        layout: Layout::ControlPlane,
        nodes: Some(Api::all(kube.clone())),
        product: Product::control_plane(hosts.iter().any(|host| host.removes_member)),
        standing: namespace.as_ref().map(|namespace| Standing::of(namespace.meta())).unwrap_or_default(),
        subject: namespace.map(|namespace| namespace.object_ref(&())),
        keys: Keys::none(
            "its credentials exist only on its nodes. Use --endpoints with --cacert, --cert and --key.",
        ),
        hosts,
    })
}

/// The control-plane Nodes of the cluster that `kube` points at.
pub(super) async fn hosts(
    kube: &kube::Client,
    vantage: Vantage,
    door: impl Fn(&EtcdPod, &Api<Pod>) -> Option<Door>,
) -> Result<Vec<Host>, ApiError> {
    let (nodes, pods) = (Api::<Node>::all(kube.clone()), Api::<Pod>::namespaced(kube.clone(), "kube-system"));
    let (with_etcd_role, control_planes, mut static_pods) = tokio::try_join!(
        api::list(&nodes, ETCD_ROLE),
        api::list(&nodes, CONTROL_PLANE_ROLE),
        etcd_pods(kube, &pods)
    )?;

    // Where roles are split, a control-plane Node is not meant to have a member.
    let labelled = if with_etcd_role.is_empty() { control_planes } else { with_etcd_role };
    let mut found: BTreeMap<_, _> = labelled.into_iter().map(|node| (node.name_any(), node)).collect();
    // A Node that was deleted and has registered again has lost its role label.
    let unlabelled: BTreeSet<_> =
        static_pods.keys().filter(|name| !found.contains_key(*name)).cloned().collect();
    let others =
        try_join_all(unlabelled.iter().take(MOST_MEMBERS).map(|name| api::get(&nodes, name))).await?;
    found.extend(others.into_iter().flatten().map(|node| (node.name_any(), node)));

    let names: BTreeSet<_> = found.keys().chain(static_pods.keys()).cloned().collect();
    let hosts = names.into_iter().map(|name| {
        let pod = static_pods.remove(&name);
        Host {
            door: pod.as_ref().and_then(|pod| door(pod, &pods)),
            ..host(&name, found.get(&name), pod, vantage)
        }
    });
    Ok(hosts.collect())
}

/// The mirrors of etcd's static Pods, by the name of their Node.
async fn etcd_pods(kube: &kube::Client, pods: &Api<Pod>) -> Result<BTreeMap<String, EtcdPod>, ApiError> {
    // A static Pod cannot refer to a Secret.
    let sources = Sources::new(kube.clone(), "kube-system", SecretAccess::Forbidden);
    let mut by_node = BTreeMap::new();
    for pod in api::list(pods, "component=etcd").await?.into_iter().take(MOST_MEMBERS + 1) {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default();
        let labels = pod.labels().clone();
        if pod.name_any() == format!("etcd-{node}")
            && let Some(etcd) = EtcdPod::read(pod, &labels, &sources).await
        {
            by_node.insert(node, etcd);
        }
    }
    Ok(by_node)
}

fn host(name: &str, node: Option<&Node>, pod: Option<EtcdPod>, vantage: Vantage) -> Host {
    let seen = HostNode::seen(name, node, vantage.grace());
    let mut host = Host::new(HostKind::Node, name.to_owned());
    host.ready = seen.state == Some(NodeState::Ready) && pod.as_ref().is_none_or(EtcdPod::is_ready);
    host.node = Some(seen);
    host.identity = Identity { names: vec![name.to_owned()], ..Identity::default() };
    if let Some(node) = node {
        host = host.with_object(node.meta());
        host.removes_member = label(node.meta(), ETCD_ROLE).is_some();
        host.identity
            .names
            .extend(MEMBER_NAME.iter().filter_map(|key| annotation(node.meta(), key)).map(str::to_owned));
        let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
        host.identity.addresses = addresses.map(|it| it.address.clone()).collect();
    }
    if let Some(pod) = pod {
        host.process = pod.process();
        host.identity.peer_urls.clone_from(&pod.settings.peer_urls);
        host.identity.names.extend(pod.settings.name.clone());
        host.pod = Some(Arc::new(pod));
    }
    host
}
