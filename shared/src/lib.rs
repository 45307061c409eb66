//! What kubectl-etcd and etcd-guard share.
