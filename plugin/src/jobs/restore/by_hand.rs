//! The steps to take where we cannot stop the members, or where their operator would undo what we do.

use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::quorum::{ManagedBy, Sizing};
use jiff::Timestamp;

use super::Wanted;
use super::plan::{new_revision, refused, token};
use crate::connect::etcd::Etcd;
use crate::drivers;
use crate::terminal::error::{Error, Result};
use crate::terminal::output::{command_line, quoted};

const COPY: &str = "snapshot.db";

pub(super) fn check_it_is_ours(etcd: &Etcd, seen: &Observation, wanted: &Wanted) -> Result<()> {
    let (name, topology) = (&etcd.name, &seen.topology);
    let hand = drivers::of(topology.kind).restore_by_hand();
    if matches!(wanted, Wanted::Settled)
        || (hand.is_none() && topology.own_restore.is_none() && topology.policy.members == ManagedBy::Us)
    {
        return Ok(());
    }
    if let Wanted::Survivor(typed) = wanted {
        seen.may_recover(typed.is_some()).map_err(|why| refused(name, seen, &why))?;
    }
    Err(match (hand, &topology.own_restore, &topology.policy.size) {
        (Some(_), Some(steps), _) => name.refusal("runs on servers where we cannot stop it. By hand:").and(steps),
        (_, Some(steps), _) => name.refusal("is restored by its operator, from that one's own backups.").and(steps),
        (None, _, Sizing::Unknown(why)) => Error::Failed(why.clone()),
        (None, ..) => name.refusal("has an operator that would start its Pods half-way.").and(format!(
            "Use its own restore. Or stop it, and take its reference off the StatefulSet until you are done:\n  {}",
            name.kubectl(&["patch", &name.target().map(ToString::to_string).unwrap_or_default(), "-p", r#"{"metadata":{"ownerReferences":null}}"#]),
        )),
        (Some(_), ..) if seen.members.iter().all(|member| member.listed.peer_urls.is_empty()) => {
            seen.blind.as_ref().map_or_else(|| name.refusal("lists no member."), |why| etcd.unreadable(why))
        }
        (Some(hand), ..) => name.refusal("runs on machines where we cannot stop it. By hand:").and(steps(etcd, seen, wanted, hand)),
    })
}

fn steps(etcd: &Etcd, seen: &Observation, wanted: &Wanted, [stop, start]: [&str; 2]) -> String {
    let (now, highest) = (Timestamp::now(), seen.highest_revision());
    let save = |arguments: &str| etcd.name.command("snapshot save", arguments);
    let (first, file, revision, has_checksum) = match wanted {
        Wanted::File(it) => (
            format!("Save the present data:\n  {}", save("undo.db")),
            it.path.to_string_lossy(),
            it.contents.last_written,
            it.has_checksum,
        ),
        Wanted::Survivor(Some(typed)) => (
            format!("Save the survivor's data:\n  {}", save(&format!("{COPY} --from {}", quoted(typed)))),
            COPY.into(),
            0,
            true,
        ),
        Wanted::Survivor(None) | Wanted::Settled => {
            (format!("Save the most advanced copy:\n  {}", save(COPY)), COPY.into(), 0, true)
        }
    };
    let voters = || seen.members.iter().filter(|member| !member.listed.learner);
    let label = |member: &MemberDetail| {
        Some(member.listed.name.clone())
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| member.listed.id.to_string())
    };
    let list: Vec<_> = voters()
        .flat_map(|member| member.listed.peer_urls.iter().map(move |url| format!("{}={url}", label(member))))
        .collect();
    let commands = voters().map(|member| {
        let directory =
            seen.host_of(member.listed.id).and_then(|host| host.pod.as_ref()?.settings.data_dir.as_deref());
        let directory = directory.map_or("\"${DATA_DIR:?}\"".to_owned(), quoted);
        let flags = [
            format!("--name={}", label(member)),
            format!("--initial-advertise-peer-urls={}", member.listed.peer_urls.join(",")),
            format!("--initial-cluster={}", list.join(",")),
            format!("--initial-cluster-token={}", token(now)),
            format!("--bump-revision={}", new_revision(highest.max(revision), now) - revision),
        ];
        let words =
            ["etcdutl", "snapshot", "restore", COPY].into_iter().chain(flags.iter().map(String::as_str));
        let restore = command_line(
            words.chain(["--mark-compacted"]).chain((!has_checksum).then_some("--skip-hash-check")),
        );
        format!(
            "\n  # {}\n  mv {directory} {directory}.{} && {restore} --data-dir {directory}",
            label(member),
            token(now)
        )
    });
    format!(
        "1. {first}\n2. Copy {file}, unpacked, to each member's machine, as {COPY}.\n3. {stop}\n\
         4. On each, as etcd's user. Leave a machine that is gone for good out of --initial-cluster:{}\n5. {start}",
        commands.collect::<String>()
    )
}
