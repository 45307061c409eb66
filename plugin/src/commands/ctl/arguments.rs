//! What a command line asks of etcdctl, read as its own parser would. No I/O.

use crate::connect::name::Name;
use crate::terminal::error::{Error, Result};

/// Before the command is known, any other flag is taken to have a value.
const SWITCHES: [&str; 7] = [
    "--debug",
    "--hex",
    "--help",
    "-h",
    "--insecure-discovery",
    "--insecure-skip-tls-verify",
    "--insecure-transport",
];
const CONNECTION: [&str; 5] = ["--endpoints", "--cacert", "--cert", "--key", "--discovery-srv"];

const READING: [&str; 6] = ["endpoint", "get", "help", "snapshot", "version", "watch"];
const GROUPS: [&str; 8] = ["alarm", "auth", "check", "downgrade", "lease", "member", "role", "user"];
const READING_IN_A_GROUP: [&str; 4] = ["get", "list", "status", "timetolive"];

pub(super) struct Arguments(pub Vec<String>);

impl Arguments {
    pub(super) fn check(&self, etcd: &Name) -> Result<()> {
        if let Some(flag) = CONNECTION.iter().find(|flag| self.has(flag)) {
            return Err(Error::Usage(format!(
                "ctl makes the connection, so etcdctl takes no {flag}.\nTo pick a member, put --member before the --."
            )));
        }
        // etcdctl takes any prefix of a command.
        let is = |word: Option<&str>, command: &str| {
            word.is_some_and(|word| !word.is_empty() && command.starts_with(word))
        };
        let mut words = self.words();
        let (group, verb) = (words.next(), words.next());
        let safely = match () {
            () if !is(group, "member") => return Ok(()),
            () if is(verb, "add") && etcd.target().is_none() => etcd.command("add", "NAME --peer-url URL"),
            () if is(verb, "add") => etcd.command("scale", "--replicas N"),
            () if is(verb, "remove") => etcd.command("remove", "MEMBER"),
            () if is(verb, "promote") => etcd.command("repair", ""),
            () => return Ok(()),
        };
        Err(etcd
            .refusal("could lose quorum to a change of members that nothing has judged.")
            .and(format!("To do that safely: {safely}")))
    }

    /// Its command, unless that only reads. Keys, values and passwords are left out.
    pub(super) fn changing_verb(&self) -> Option<String> {
        let mut words = self.words();
        let first =
            words.next().filter(|word| !READING.contains(word) && !self.has("--help") && !self.has("-h"))?;
        if !GROUPS.contains(&first) {
            return Some(first.to_owned());
        }
        words
            .next()
            .filter(|word| !READING_IN_A_GROUP.contains(word))
            .map(|second| format!("{first} {second}"))
    }

    pub(super) fn has(&self, flag: &str) -> bool {
        self.own().any(|word| word.split('=').next() == Some(flag))
    }

    /// After `--` come keys and values, or the command that `watch` or `lock` runs.
    fn own(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).take_while(|word| *word != "--")
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let mut is_value = false;
        self.own().filter(move |word| {
            if std::mem::take(&mut is_value) {
                return false;
            }
            let is_bare = !word.contains('=') && (word.starts_with("--") || word.len() == 2);
            is_value = word.starts_with('-') && is_bare && !SWITCHES.contains(word);
            !word.is_empty() && !word.starts_with('-')
        })
    }
}

#[cfg(test)]
mod tests {
    use etcd_guard_shared::hosts::Target;

    use super::*;

    fn of(line: &str) -> Arguments {
        Arguments(line.split(' ').map(str::to_owned).collect())
    }

    fn check(line: &str) -> Result<()> {
        of(line).check(&Name::Target { target: Target::of_set("db", "etcd"), flags: Vec::new() })
    }

    #[test]
    fn a_change_of_members_is_refused_in_every_spelling() {
        for (line, safely) in [
            ("member add x --peer-urls u", "scale"),
            ("-w json member remove ff", "remove"),
            ("-wjson --debug mem --command-timeout 3s rem ff", "remove"),
            ("member  --hex=true p ff", "repair"),
        ] {
            let Err(Error::Refused(message)) = check(line) else { panic!("{line} passes") };
            assert!(message.contains(&format!("kubectl etcd {safely} sts/etcd")), "{message}");
        }
        for line in ["member list", "put member add", "get -- --key", "--user member get add"] {
            assert_eq!(check(line), Ok(()), "{line}");
        }
    }

    #[test]
    fn an_event_gets_the_command_and_no_secret() {
        assert_eq!(of("--user a:sesame put key value").changing_verb().unwrap(), "put");
        assert_eq!(of("user add a:sesame").changing_verb().unwrap(), "user add");
        assert_eq!(
            ["get key", "alarm list", "put --help"].map(|line| of(line).changing_verb()),
            [None, None, None]
        );
    }
}
