//! `repair control-plane --hosts`: the user says which hosts there should be, and all others go.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{Host, Target};
use etcd_guard_shared::quorum::{Goal, Health, Member, NodeState, Task};

use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::name::Name;
use crate::jobs::{ChangeFlags, Job, Operation, on_size};
use crate::terminal::error::{Error, Result};
use crate::terminal::words::series;

struct Wanted<'a>(Vec<&'a str>);

pub(super) async fn run(context: &Context, etcd: &Etcd, hosts: &[String], flags: &ChangeFlags) -> Result<()> {
    if etcd.name.target() != Some(&Target::ControlPlane) {
        return Err(Error::Usage(
            "--hosts is for control-plane.\nElsewhere, use scale or remove.".to_owned(),
        ));
    }
    let wanted = Wanted(hosts.iter().map(|host| host.trim()).filter(|host| !host.is_empty()).collect());
    let operation = Operation::new(context, etcd, flags, format!("repair --hosts {}", wanted.0.join(",")));
    operation.run(|seen| wanted.job(&etcd.name, seen)).await
}

impl Wanted<'_> {
    fn job(&self, etcd: &Name, seen: &Observation) -> Result<Job> {
        let names = |member: &Member| {
            seen.host_of(member.id)
                .into_iter()
                .flat_map(Host::names)
                .map(str::to_owned)
                .chain(own_names(seen, member))
        };
        let mut surplus: Vec<_> =
            seen.cluster.members.iter().filter(|member| !names(member).any(|name| self.has(&name))).collect();
        // Each dead member that goes first makes room for the removal of a live one.
        surplus.sort_by_key(|member| member.is_dependable());

        // A host that has yet to join is unknown too. But a typing error must not cost a live member.
        let known: Vec<_> = seen
            .cluster
            .members
            .iter()
            .flat_map(names)
            .chain(seen.topology.hosts.iter().flat_map(Host::names).map(str::to_owned))
            .collect();
        let unknown: Vec<_> = self
            .0
            .iter()
            .copied()
            .filter(|host| !known.iter().any(|name| name.eq_ignore_ascii_case(host)))
            .collect();
        if let Some(live) =
            surplus.iter().find(|member| member.health == Health::Healthy).filter(|_| !unknown.is_empty())
        {
            let refusal = etcd.refusal(format!(
                "has no host {}, and would lose {}, which is healthy.",
                series(unknown),
                live.name
            ));
            return Err(refusal.and("Check the spelling. Join a new host before a healthy one goes."));
        }

        let stays = |host: &Host| match seen.member_on(&host.name) {
            Some(id) => surplus.iter().all(|member| member.id != id),
            None => host.names().any(|name| self.has(name)),
        };
        let nodes = seen.topology.hosts.iter().filter(|host| host.uid.is_some() && !stays(host));
        let removals = surplus.iter().map(|member| Task::Remove(member.id));
        let mut job = Job::new(Goal {
            tasks: removals.chain(nodes.clone().map(|host| Task::DeleteNode(host.name.clone()))).collect(),
        });
        job.notes.with_plan = on_size(
            seen,
            &job.goal,
            seen.cluster.voter_count() - surplus.iter().filter(|it| it.votes()).count(),
        );
        job.ready_nodes = nodes
            .filter(|host| host.node_state() == Some(NodeState::Ready))
            .map(|host| host.name.clone())
            .collect();
        for node in &job.ready_nodes {
            job.notes.with_plan.push(format!(
                "Node {node} is Ready. Its API server stops, and its Pods go without a drain."
            ));
            job.notes.afterwards.push(format!(
                "Take {node} out of the API load balancer, and reset it: its kubelet would register again."
            ));
        }
        Ok(job)
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|host| host.eq_ignore_ascii_case(name))
    }
}

fn own_names(seen: &Observation, member: &Member) -> Vec<String> {
    let peers = seen.detail(member.id).into_iter().flat_map(|detail| detail.listed.peers());
    peers.map(|url| url.host).chain([member.name.clone()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::State;

    fn plan(line: &str, hosts: &str) -> String {
        let State { name, seen, .. } = State::of(&format!("{line} (control-plane)"));
        match Wanted(hosts.split(',').collect()).job(&name, &seen).map(|job| job.goal.plan(&seen.cluster)) {
            Ok(Ok(steps)) => {
                Vec::from_iter(steps.iter().map(|step| crate::jobs::describe::step(&seen, step))).join("; ")
            }
            Ok(Err(refusal)) => refusal.to_string(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_others_go_dead_ones_first_and_only_while_quorum_stays() {
        let dead = "refuses+crashing+node-down=600";
        assert_eq!(plan("up up up", "node-0,ETCD-1,127.0.1.2"), "");
        let steps = plan(&format!("up up up {dead}"), "node-0,node-1");
        let order = ["Remove etcd-3", "Remove etcd-2", "Delete Node node-3"].map(|step| steps.find(step));
        assert!(order.is_sorted() && order[0].is_some(), "{steps}");
        assert!(plan(&format!("up up {dead}"), "node-0,node-2").contains("would lose quorum"));
    }

    #[test]
    fn an_unknown_name_costs_no_healthy_member() {
        assert!(plan("up up up", "node-0,node-1,nod-2").contains("has no host nod-2, and would lose etcd-2"));
        assert!(
            plan("up up refuses+crashing+node-down=600", "node-0,node-1,node-9").starts_with("Remove etcd-2")
        );
    }
}
