apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: etcd
spec:
  shortDescription: Scale and repair etcd without losing quorum
  description: |
    Shows the health of etcd clusters that run on Kubernetes, and scales,
    removes, replaces and repairs their members one safe step at a time.
    It finds StatefulSets, Cluster API Machines and static Pods, and their
    credentials, and needs to reach only the API server.
  caveats: |
    For shell completion, link the plugin under a second name:
      ln -s kubectl-etcd "${KREW_ROOT:-$HOME/.krew}/bin/kubectl_complete-etcd"
  # make dist writes the rest, from the archives that it built.
  platforms: []
