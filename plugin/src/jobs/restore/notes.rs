//! What to know before saying yes to a restore.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::credentials::Credentials;
use etcd_guard_shared::etcd::{AlarmKind, Version};
use etcd_guard_shared::hosts::restore::{Stage, Verb};
use etcd_guard_shared::quorum::Data;

use super::plan::{Plan, shown};
use crate::connect::name::Name;
use crate::snapshot::{Contents, User};
use crate::terminal::words::series;

pub(super) const RESTART_WATCHERS: &str =
    "This etcd is too old to raise the revision, so its watchers would miss events. Restart every client.";

pub(super) fn of(name: &Name, seen: &Observation, plan: &Plan, credentials: &Credentials) -> Vec<String> {
    let mut notes = Vec::from_iter(
        plan.is_resumed.then(|| format!("The last {} was interrupted.", plan.restore.command)),
    );
    if !plan.replaces_volumes() {
        return notes;
    }
    if plan.restore.stage == Stage::Preparing {
        notes.push("etcd serves no one from the stop to the start. Pause whatever would raise its replicas meanwhile.".to_owned());
        if plan.restore.command == Verb::Recover {
            notes.push(copies(seen, plan));
        }
        if !plan.restore.was_serving && plan.keeps_undo_file {
            let last_resort = if plan.snapshot.is_some() {
                " If none can be read, this turns back, and needs --no-backup."
            } else {
                ""
            };
            notes.push(format!(
                "Each other copy that differs is saved too, under its Pod's name.{last_resort}"
            ));
        }
        notes.extend((!plan.keeps_undo_file).then(|| "With --no-backup, this cannot be undone.".to_owned()));
    }
    if let Some(snapshot) = &plan.snapshot {
        notes.extend((!snapshot.has_checksum).then(|| format!("{} has no checksum, like a db file that was copied. Damage to it may not show, and it lacks what was only in the WAL.", shown(&snapshot.path))));
        notes.extend(on_contents(name, &snapshot.contents, credentials));
    }
    let versions = seen.members.iter().filter_map(|member| Version::parse(&member.status.as_ref()?.version));
    let tags = seen
        .topology
        .hosts
        .iter()
        .filter_map(|host| Version::of_image(host.template()?.container.image.as_ref()?));
    notes.extend(
        versions.chain(tags).next().filter(|it| is_too_old(*it)).map(|_| RESTART_WATCHERS.to_owned()),
    );
    notes
}

pub(super) fn on_contents(name: &Name, contents: &Contents, credentials: &Credentials) -> Vec<String> {
    let users = contents.users.as_deref().map(|users| {
        let names: Vec<_> = users.iter().map(|user| String::from_utf8_lossy(&user.name)).collect();
        let effect = match lets_us_in(users, credentials) {
            true => "Their passwords and roles go back to what they were.",
            false => "That locks this plugin out, and perhaps your clients: it has no root user with the credentials in use now.",
        };
        format!("The snapshot has authentication on, for {}. {effect}", series(names.iter().map(AsRef::as_ref)))
    });
    let alarm = contents.alarms.contains(&AlarmKind::NoSpace).then(|| {
        format!("The snapshot has a NOSPACE alarm, so etcd will take no writes until that is disarmed. For how: {}", name.command("status", ""))
    });
    users.into_iter().chain(alarm).collect()
}

fn lets_us_in(users: &[User], credentials: &Credentials) -> bool {
    let common_name = credentials.tls.as_ref().and_then(|tls| tls.common_name());
    users.iter().filter(|user| user.roles.iter().any(|role| role == "root")).any(|user| {
        let has_password = |password| bcrypt::verify(password, &user.password_hash).unwrap_or_default();
        common_name.as_ref().is_some_and(|name| name.as_bytes() == user.name)
            || credentials
                .login
                .as_ref()
                .is_some_and(|login| login.user.as_bytes() == user.name && has_password(&login.password))
    })
}

fn copies(seen: &Observation, plan: &Plan) -> String {
    let member =
        |seat: &str| seen.member_on(seat).and_then(|id| seen.cluster.member(id).zip(seen.detail(id)));
    let revision = |seat: &str| {
        let on_side = || {
            seen.history
                .contest
                .as_ref()?
                .sides
                .iter()
                .find(|side| side.seats.iter().any(|it| it == seat))?
                .revision
        };
        member(seat).and_then(|(_, detail)| Some(detail.status.as_ref()?.revision)).or_else(on_side)
    };
    let seats = || plan.restore.peer_urls.keys();
    let lines = seats().map(|seat| match revision(seat) {
        Some(revision) => format!("\n  {seat}: revision {revision}"),
        None if member(seat).is_some_and(|(member, _)| member.data == Data::Empty) => {
            format!("\n  {seat}: no data")
        }
        None => format!("\n  {seat}: does not answer, and is read once it is stopped"),
    });
    let best = seats()
        .filter(|seat| revision(seat).is_some())
        .max_by_key(|seat| revision(seat))
        .filter(|_| plan.survivor.is_none());
    let proposal = best.map(|seat| format!("\n  So far, {seat} is the most advanced.")).unwrap_or_default();
    format!(
        "Writes that the survivor did not know to be committed are lost. The copies:{}{proposal}",
        lines.collect::<String>()
    )
}

fn is_too_old(version: Version) -> bool {
    version < Version(3, 4, 27) || (Version(3, 5, 0)..Version(3, 5, 10)).contains(&version)
}

#[cfg(test)]
mod tests {
    use etcd_guard_shared::credentials::Login;

    use super::*;

    #[test]
    fn only_a_root_user_with_our_password_lets_us_in() {
        let user = |role: &str| {
            [User {
                name: b"root".into(),
                password_hash: bcrypt::hash("sesame", 4).unwrap(),
                roles: vec![role.into()],
            }]
        };
        let with = |password: &str| Credentials {
            login: Some(Login { user: "root".into(), password: password.into() }),
            ..Credentials::default()
        };
        assert!(lets_us_in(&user("root"), &with("sesame")));
        assert!(!lets_us_in(&user("root"), &with("changed since")));
        assert!(!lets_us_in(&user("reader"), &with("sesame")));
        assert!(!lets_us_in(&user("root"), &Credentials::default()));
    }

    #[test]
    fn the_revision_can_be_raised_from_3_4_27_and_3_5_10() {
        let versions = ["3.4.26", "3.4.27", "v3.5.9", "3.5.10-0", "3.6.0", "latest"];
        assert_eq!(
            versions.map(|it| Version::parse(it).map(is_too_old)),
            [Some(true), Some(false), Some(true), Some(false), Some(false), None]
        );
    }
}
