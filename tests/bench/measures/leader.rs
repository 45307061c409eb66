//! The longest time in which etcd acknowledges no write, while its leader is removed.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use etcd_client::Client;
use etcd_guard_tests::lab::Etcd;
use etcd_guard_tests::runtime::{RUNTIME, bounded};
use etcd_guard_tests::statefulset::EtcdStatefulSet;
use etcd_guard_tests::wait::eventually;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use crate::support::members::{address, reset};
use crate::support::sampling::{Side, interleave, percentile, spread};
use crate::support::table::{self, Bar};
use crate::support::{bare_kubectl, setting};

const LEAVING: &str = "etcd-3";
/// No stall can measure shorter than this.
const PACE: Duration = Duration::from_millis(10);
const WRITE_DEADLINE: Duration = Duration::from_secs(5);

pub fn measure(etcd: &Etcd) {
    let stalls = interleave(setting("BENCH_SAMPLES", 3), |side, _| {
        etcd.plugin("scale sts/etcd --replicas 4 --yes").succeeds();
        etcd.assert_voters(4);
        etcd.make_leader(LEAVING);
        let stall = remove_leader(etcd, side);
        reset(etcd);
        stall
    });
    let bar = Bar { target: 0.2, goal: 0.05 };
    let measure = "Longest write stall while removing the leader";
    table::compared(measure, percentile(&stalls, 50), Some(bar), &spread(&stalls));
}

fn remove_leader(etcd: &Etcd, side: Side) -> Duration {
    let id = etcd.members().id_of(LEAVING).expect("the new member has started");
    let removal = match side {
        Side::Baseline => {
            bare_kubectl(etcd.lab, "exec etcd-0").line(&format!("-- etcdctl member remove {id:x}"))
        }
        Side::Ours => bare_kubectl(etcd.lab, &format!("etcd remove sts/etcd {LEAVING} --yes")),
    };
    let writer = Writer::start(address(etcd, "etcd-0"));
    writer.wait_for_writes();
    assert_eq!(etcd.status(0).leader(), id, "{LEAVING} no longer leads");

    let started = Instant::now();
    // etcd refuses a removal for 5 s after members have reconnected. The plugin tries again, too.
    eventually("etcd takes the removal", || {
        let output = removal.clone().run();
        if output.ok() || !output.contains("unhealthy cluster") { Ok(output) } else { Err(output) }
    })
    .succeeds();
    eventually("another member leads", || ![0, id].contains(&etcd.status(0).leader()));
    writer.wait_for_writes();
    eventually("three voters remain", || etcd.members().are_voters(3));
    writer.longest_gap_since(started)
}

/// Starts a write at every tick, whatever became of the last. A change of leader can drop a write, and a client
/// that waited for that one would measure its own time-out.
struct Writer {
    acknowledged: Arc<Mutex<Vec<Instant>>>,
    _task: JoinSet<()>,
}

impl Writer {
    fn start(endpoint: String) -> Self {
        let client = RUNTIME.block_on(bounded(WRITE_DEADLINE, Client::connect([endpoint], None)));
        let client = client.expect("a connection to etcd").kv_client();
        let acknowledged = Arc::new(Mutex::new(Vec::new()));
        let record = acknowledged.clone();
        let write = async move {
            let (mut ticks, mut writes) = (interval(PACE), JoinSet::new());
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                ticks.tick().await;
                let (mut client, record) = (client.clone(), record.clone());
                writes.spawn(async move {
                    if bounded(WRITE_DEADLINE, client.put("stall", "", None)).await.is_ok() {
                        record.lock().unwrap().push(Instant::now());
                    }
                });
            }
        };
        let mut task = JoinSet::new();
        task.spawn_on(write, RUNTIME.handle());
        Self { acknowledged, _task: task }
    }

    #[track_caller]
    fn wait_for_writes(&self) {
        let count = || self.acknowledged.lock().unwrap().len();
        let enough = count() + 20;
        eventually("etcd acknowledges writes", || count() >= enough);
    }

    fn longest_gap_since(self, start: Instant) -> Duration {
        let times = self.acknowledged.lock().unwrap();
        let gaps = times.windows(2).filter(|pair| pair[1] > start).map(|pair| pair[1] - pair[0]);
        gaps.max().expect("writes after the start")
    }
}
