//! The life of one Pod: bind it, keep its container running, report, and finish it.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Container, Pod};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::container::{self, Launch};
use super::status::{Report, State};
use super::{Shared, Slot, log_of, node_name, ordinal};
use crate::command::Signal;
use crate::loopback::network::Subnet;
use crate::loopback::process::Scratch;

const TICK: Duration = Duration::from_millis(50);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const PROBE_FAILURES: u8 = 3;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(3);
/// No Node has it.
const NO_SUCH_LABEL: &str = "loopback.test/none";

struct Worker<'a> {
    shared: &'a Shared,
    slot: &'a Mutex<Slot>,
    subnet: Subnet,
    namespace: String,
    ordinal: u8,
    path: String,
    report: Report,
    reported: Value,
    image: Option<String>,
    next_start: Instant,
    next_probe: Instant,
    failed_probes: u8,
    kill_at: Option<Instant>,
}

pub(super) fn run(shared: &Shared, first_seen: &Pod) {
    let (namespace, name) = (first_seen.namespace().unwrap_or_default(), first_seen.name_any());
    let Some((subnet, slot)) = shared.slot(&namespace, &name) else { return };
    while std::mem::replace(&mut slot.lock().unwrap().occupied, true) {
        sleep(TICK);
    }
    let mut worker = Worker {
        shared,
        slot: &slot,
        subnet,
        ordinal: ordinal(&name),
        path: format!("/api/v1/namespaces/{namespace}/pods/{name}"),
        namespace: namespace.clone(),
        report: Report::new(),
        reported: Value::Null,
        image: None,
        next_start: Instant::now(),
        next_probe: Instant::now(),
        failed_probes: 0,
        kill_at: None,
    };
    while !worker.slot(|slot| slot.retired) {
        if !worker.slot(|slot| slot.unattended) {
            match shared.pod(&namespace, &name).filter(|pod| pod.uid() == first_seen.uid()) {
                Some(pod) => worker.sync(&pod),
                None => break,
            }
        }
        sleep(TICK);
    }
    worker.slot(|slot| (slot.process, slot.occupied) = (None, false));
}

impl Worker<'_> {
    fn slot<T>(&self, act: impl FnOnce(&mut Slot) -> T) -> T {
        act(&mut self.slot.lock().unwrap())
    }

    fn sync(&mut self, pod: &Pod) {
        if pod.metadata.deletion_timestamp.is_some() {
            return self.finish(pod);
        }
        if pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_none()) {
            return self.bind(pod);
        }
        match container::etcd_in(pod) {
            Some(container) => self.keep_running(pod, container),
            None => self.report.set_ready(true),
        }
        self.send_report(pod);
    }

    /// Like the scheduler, this waits for PVCs that are missing or on their way out.
    fn bind(&self, pod: &Pod) {
        let api = &self.shared.api;
        if pod
            .spec
            .iter()
            .flat_map(|spec| &spec.node_selector)
            .any(|selector| selector.contains_key(NO_SUCH_LABEL))
        {
            let message = "0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector. preemption: 0/3 nodes are available.";
            let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
            api.send(
                "PATCH",
                &format!("{}/status", self.path),
                json!({"status": {"conditions": [condition]}}).to_string(),
            );
            return sleep(10 * TICK);
        }
        let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        for pvc in volumes.filter_map(|volume| volume.persistent_volume_claim.as_ref()) {
            let path =
                format!("/api/v1/namespaces/{}/persistentvolumeclaims/{}", self.namespace, pvc.claim_name);
            if !api.get(&path).is_some_and(|pvc| pvc["metadata"]["deletionTimestamp"].is_null()) {
                return sleep(4 * TICK);
            }
            api.send("PATCH", &format!("{path}/status"), json!({"status": {"phase": "Bound"}}).to_string());
        }
        self.shared.add_node(&self.namespace, self.ordinal);
        let binding = json!({
            "metadata": {"name": pod.name_any(), "uid": pod.uid()},
            "target": {"name": node_name(&self.namespace, self.ordinal)},
        });
        api.send("POST", &format!("{}/binding", self.path), binding.to_string());
    }

    fn keep_running(&mut self, pod: &Pod, container: &Container) {
        if self.image != container.image {
            self.image.clone_from(&container.image);
            self.slot(|slot| slot.process = None);
        }
        self.enforce_memory_limit(container);
        if self.is_running() {
            if let Some(scratch) = self
                .shared
                .scratch
                .upgrade()
                .filter(|_| self.slot(|slot| slot.updates_files) && Instant::now() >= self.next_probe)
            {
                Launch::prepare(self.shared, &scratch, self.subnet, pod, container);
            }
            return self.probe(container);
        }
        if Instant::now() >= self.next_start
            && !self.report.has_ended(pod)
            && !container::is_broken(container)
            && !self.slot(|slot| slot.held)
        {
            self.start(pod, container);
            // A later kill would let the member be healthy for a moment.
            self.enforce_memory_limit(container);
        }
    }

    fn enforce_memory_limit(&mut self, container: &Container) {
        let needed = self.slot(|slot| slot.memory_needed);
        if matches!(self.report.state, State::Running { .. })
            && container::memory_limit(container).is_some_and(|limit| limit < needed)
        {
            self.slot(|slot| slot.process = None);
            self.is_running();
            self.report.was_out_of_memory();
        }
    }

    /// Also notes the end of a process that was running.
    fn is_running(&mut self) -> bool {
        let exit = self.slot(|slot| slot.process.as_mut().map_or(Some(137), |process| process.exit_code()));
        if let (Some(code), State::Running { .. }) = (exit, &self.report.state) {
            self.report.exited(code);
            self.next_start = Instant::now() + LONGEST_BACK_OFF.min(10 * TICK * self.report.starts);
        }
        exit.is_none()
    }

    fn start(&mut self, pod: &Pod, container: &Container) {
        let Some(scratch) = self.shared.scratch.upgrade() else { return };
        let Some(launch) = Launch::prepare(self.shared, &scratch, self.subnet, pod, container) else {
            return self.next_start = Instant::now() + 10 * TICK;
        };
        let log = log_of(pod);
        if self.report.starts == 0 {
            self.initialize(&scratch, pod);
        }
        let mut slot = self.slot.lock().unwrap();
        if !slot.retired && !slot.held {
            slot.process = Some(scratch.start(&log, &launch.words, &launch.env));
            slot.data = launch.data;
            self.report.started();
        }
    }

    /// Runs the init containers that are one of etcd's tools. If one fails, so does the etcd that follows.
    fn initialize(&self, scratch: &Scratch, pod: &Pod) {
        let containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
        let launches =
            containers.filter_map(|it| Launch::prepare(self.shared, scratch, self.subnet, pod, it));
        for launch in launches.filter(|launch| ["etcdctl", "etcdutl"].contains(&launch.words[0].as_str())) {
            let mut process = scratch.start(&log_of(pod), &launch.words, &launch.env);
            while process.exit_code().is_none() {
                sleep(TICK);
            }
        }
    }

    fn probe(&mut self, container: &Container) {
        let Some(probe) = container.readiness_probe.as_ref().and_then(|probe| probe.http_get.as_ref()) else {
            return self.report.set_ready(true);
        };
        if Instant::now() < self.next_probe {
            return;
        }
        let IntOrString::Int(port) = probe.port else { panic!("give a probe's port as a number") };
        let address = (self.subnet.member(self.ordinal), port.try_into().expect("a port")).into();
        if answers_ok(address, probe.path.as_deref().unwrap_or("/")).unwrap_or(false) {
            self.failed_probes = 0;
            self.report.set_ready(true);
            self.next_probe = Instant::now() + 20 * TICK;
        } else {
            self.failed_probes = self.failed_probes.saturating_add(1);
            if self.failed_probes >= PROBE_FAILURES {
                self.report.set_ready(false);
            }
            self.next_probe = Instant::now() + 4 * TICK;
        }
    }

    fn send_report(&mut self, pod: &Pod) {
        let address = match self.slot(|slot| slot.black_hole.is_some()) {
            true => self.subnet.black_hole(self.ordinal),
            false => self.subnet.member(self.ordinal),
        };
        let status = self.report.status(pod, address);
        if status != self.reported {
            let patch = json!({"metadata": {"uid": pod.uid()}, "status": status});
            if self.shared.api.send("PATCH", &format!("{}/status", self.path), patch.to_string()).ok() {
                self.reported = status;
            }
        }
    }

    fn finish(&mut self, pod: &Pod) {
        if self.kill_at.is_none() {
            let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or(0).unsigned_abs();
            self.kill_at = Some(Instant::now() + Duration::from_secs(grace));
            self.slot(|slot| slot.process.iter_mut().for_each(|process| process.signal(Signal::Terminate)));
        }
        if self.is_running() && self.kill_at > Some(Instant::now()) {
            return;
        }
        self.slot(|slot| slot.process = None);
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        self.shared.api.send("DELETE", &self.path, options.to_string());
    }
}

fn answers_ok(address: SocketAddr, path: &str) -> std::io::Result<bool> {
    let mut stream = TcpStream::connect_timeout(&address, PROBE_TIMEOUT)?;
    stream.set_read_timeout(Some(PROBE_TIMEOUT))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut start = [0; "HTTP/1.0 200".len()];
    stream.read_exact(&mut start)?;
    Ok(start.ends_with(b"200"))
}
