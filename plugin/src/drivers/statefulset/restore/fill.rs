//! Putting a snapshot on members' volumes, with nothing in the image but etcd and its tools.

use std::time::Duration;

use etcd_guard_shared::api;
use etcd_guard_shared::etcd::exec;
use etcd_guard_shared::etcd::scratch::{Scratch, UPLOADED};
use etcd_guard_shared::hosts::restore::{Restore, Source};
use futures::future::try_join_all;
use kube::ResourceExt;

use super::objects::{SCRATCH, SCRATCH_DATA, trial_name};
use super::pods::{PAUSE, cause};
use super::{Restorer, seeds, workload};
use crate::drivers::Observed;
use crate::drivers::statefulset::seed::Seed;
use crate::snapshot::Snapshot;
use crate::terminal::error::{Error, Result};
use crate::terminal::words::bytes;

/// For etcdutl to copy and check the largest database on a slow disk.
const TOOL_TIME: Duration = Duration::from_mins(20);

impl Restorer<'_> {
    /// Restores it in a Pod of ours, while the members still run. False if a quota has no room for that Pod.
    pub(crate) async fn try_out(&self, restore: &Restore, snapshot: &Snapshot) -> Result<bool> {
        let name = trial_name(&self.set.name_any());
        self.remove_pods([&name]).await?;
        let transaction = self.look(restore).await?;
        for seed in
            seeds(&workload(Observed::new(self.etcd, &transaction))?, restore.peer_urls.keys().take(1))
                .await?
        {
            match api::create(&self.pods, &seed.trial()).await {
                Err(error) if error.exceeded_quota().is_some() => return Ok(false),
                created => created?,
            };
            self.restore_in(&name, &seed, snapshot, vec![format!("--data-dir={SCRATCH}/trial")], 1).await?;
        }
        self.remove_pods([&name]).await.map(|()| true)
    }

    /// Whatever these seats hold is given up. Says whether the revision could be raised.
    pub(crate) async fn fill(
        &self,
        restore: &Restore,
        source: &Source,
        seats: &[String],
        snapshot: &Snapshot,
    ) -> Result<bool> {
        self.remove_pods(seats).await?;
        self.renew_claims(restore, seats).await?;
        let transaction = self.look(restore).await?;
        let seeds = seeds(&workload(Observed::new(self.etcd, &transaction))?, seats).await?;
        let fill = async |seed: &Seed| {
            api::create(&self.pods, &seed.receiving(self.wipe_image)).await?;
            self.restore_in(&seed.name(), seed, snapshot, flags(restore, source, seed), source.bump).await
        };
        Ok(try_join_all(seeds.iter().map(fill)).await?.iter().all(|was_raised| *was_raised))
    }

    async fn renew_claims(&self, restore: &Restore, seats: &[String]) -> Result<()> {
        let transaction = self.look(restore).await?;
        let workload = workload(Observed::new(self.etcd, &transaction))?;
        let renew = async |seed: &Seed| {
            if self.wipe_image.is_none() {
                for (name, uid) in seed.seat.disk.claims() {
                    api::delete(&workload.claims, name, uid).await?;
                }
            }
            for claim in seed.claims(None) {
                loop {
                    match api::get(&workload.claims, &claim.name_any()).await? {
                        None => drop(api::create(&workload.claims, &claim).await?),
                        Some(old) if old.metadata.deletion_timestamp.is_some() => {
                            self.progress.detail(&format!("PVC {} has yet to go", claim.name_any()));
                            tokio::time::sleep(PAUSE).await;
                        }
                        Some(_) => break,
                    }
                }
            }
            Ok::<_, Error>(())
        };
        try_join_all(seeds(&workload, seats).await?.iter().map(renew)).await.map(drop)
    }

    async fn restore_in(
        &self,
        pod: &str,
        seed: &Seed<'_>,
        snapshot: &Snapshot,
        mut flags: Vec<String>,
        bump: u64,
    ) -> Result<bool> {
        let failed = |why: String| {
            Error::Failed(format!("cannot restore {} in Pod {pod}: {why}.", snapshot.path.display()))
        };
        let scratch = Scratch { pods: &self.pods, pod };
        let has_elected_itself = async || scratch.gauges().await.ok().filter(|gauges| gauges.has_leader);
        self.watch(pod, has_elected_itself).await?.map_err(|ended| failed(ended.why))?;

        let file = snapshot.reader().await.map_err(|error| failed(error.to_string()))?;
        let show = |sent| {
            self.progress.detail(&format!("sending {pod} {} of {}", bytes(sent), bytes(snapshot.size)))
        };
        scratch
            .upload(file, show)
            .await
            .map_err(|failure| failed(format!("the upload failed: {failure}")))?;

        let run = async |tool: &str, words: Vec<String>| {
            let command = [tool, "snapshot", "restore"].map(str::to_owned).into_iter().chain(words).collect();
            match tokio::time::timeout(
                TOOL_TIME,
                exec(&self.pods, pod, &seed.template.container.name, command),
            )
            .await
            {
                Ok(Ok(outcome)) => outcome.map_err(|stderr| cause(&stderr).unwrap_or_default()),
                Ok(Err(failure)) => Err(failure.to_string()),
                Err(_) => Err(format!("{tool} did not end")),
            }
        };
        let (tool, help) = match run("etcdutl", vec!["--help".to_owned()]).await {
            Ok(help) => ("etcdutl", help),
            Err(_) => ("etcdctl", run("etcdctl", vec!["--help".to_owned()]).await.map_err(failed)?),
        };
        let can_raise = help.contains("--bump-revision");
        flags.extend(
            can_raise
                .then(|| [format!("--bump-revision={bump}"), "--mark-compacted".to_owned()])
                .into_iter()
                .flatten(),
        );
        flags.push(format!("{SCRATCH_DATA}/{UPLOADED}"));
        self.progress.detail(&format!("{tool} is restoring it in {pod}"));
        run(tool, flags).await.map(|_| can_raise).map_err(failed)
    }
}

/// Each member takes its own name again when it starts.
fn flags(restore: &Restore, source: &Source, seed: &Seed) -> Vec<String> {
    let name = &seed.seat.name;
    let all =
        restore.peer_urls.iter().flat_map(|(name, urls)| urls.iter().map(move |url| format!("{name}={url}")));
    let flags = [
        // etcdutl refuses a directory that holds anything, even lost+found. It takes this path for one that does not exist.
        format!("--data-dir={}/etcd-guard/..", seed.data_dir()),
        format!("--name={name}"),
        format!(
            "--initial-advertise-peer-urls={}",
            restore.peer_urls.get(name).map(|urls| urls.join(",")).unwrap_or_default()
        ),
        format!("--initial-cluster={}", all.collect::<Vec<_>>().join(",")),
        format!("--initial-cluster-token={}", source.token),
    ];
    flags
        .into_iter()
        .chain(seed.settings.wal_dir.iter().map(|directory| format!("--wal-dir={directory}")))
        .collect()
}
