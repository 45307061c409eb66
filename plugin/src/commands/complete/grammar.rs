//! What the word under the cursor can be, read from the command line's own definition. No I/O.

use std::ffi::{OsStr, OsString};
use std::sync::{Arc, OnceLock};

use clap::{Arg, ArgMatches, Command};
use clap_complete::engine::{self, ArgValueCompleter};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Wanted {
    /// Each with its description.
    OneOf(Vec<(String, String)>),
    Targets,
    Members,
    Namespaces,
    Contexts,
    Files,
}

pub(super) struct Position {
    pub wanted: Wanted,
    /// What has been typed of the word. Of `--flag=value`, shells complete only the value.
    pub partial: String,
    /// The words before it, as far as they parse.
    pub typed: ArgMatches,
}

/// `words` are all that follows `kubectl etcd`. The last is the one to complete, and may be empty.
pub(super) fn locate(root: Command, words: &[String]) -> Position {
    let (last, before) = words.split_last().map_or(("", words), |(last, before)| (last.as_str(), before));
    let root = root.no_binary_name(true);
    let typed = root.clone().ignore_errors(true).try_get_matches_from(before).unwrap_or_default();

    // The engine cannot wait for the cluster, so a live value only says that it was asked for.
    let asked = Arc::new(OnceLock::new());
    let watch = |argument: Arg| {
        let Some(wanted) = live_values_of(&argument) else { return argument };
        let asked = Arc::clone(&asked);
        argument.add(ArgValueCompleter::new(move |_: &OsStr| {
            asked.get_or_init(|| wanted.clone());
            Vec::new()
        }))
    };
    let mut root = root
        .mut_args(watch)
        .mut_subcommands(|command| command.mut_args(watch).mut_subcommands(|inner| inner.mut_args(watch)));
    let joined = last.split_once('=').filter(|_| last.starts_with('-'));
    let (flag, partial) = joined.map_or((None, last), |(flag, value)| (Some(flag), value));
    let line: Vec<_> =
        before.iter().map(String::as_str).chain(flag).chain([partial]).map(OsString::from).collect();
    let cursor = line.len() - 1;
    let candidates = engine::complete(&mut root, line, cursor, None).unwrap_or_default();

    let wants_flag = partial.starts_with('-');
    let fixed = candidates.iter().filter(|candidate| !candidate.is_hide_set()).filter_map(|candidate| {
        let word = candidate.get_value().to_str()?;
        let help = candidate.get_help().map(ToString::to_string).unwrap_or_default();
        (word.starts_with('-') == wants_flag)
            .then(|| (word.to_owned(), help.lines().next().unwrap_or_default().to_owned()))
    });
    let wanted =
        asked.get().filter(|_| !wants_flag).cloned().unwrap_or_else(|| Wanted::OneOf(fixed.collect()));
    Position { wanted, partial: partial.to_owned(), typed }
}

fn live_values_of(argument: &Arg) -> Option<Wanted> {
    match argument.get_id().as_str() {
        "target" => Some(Wanted::Targets),
        "member" => Some(Wanted::Members),
        "namespace" => Some(Wanted::Namespaces),
        "context" => Some(Wanted::Contexts),
        "file" | "backup" | "kubeconfig" | "cacert" | "cert" | "key" => Some(Wanted::Files),
        _ => None,
    }
}

impl Position {
    pub(super) fn target(&self) -> Option<&str> {
        let command = std::iter::successors(Some(&self.typed), |it| Some(it.subcommand()?.1)).last()?;
        command.try_get_one::<String>("target").ok()?.map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    fn at(line: &str) -> Position {
        locate(Cli::command(), &line.split(' ').map(String::from).collect::<Vec<_>>())
    }

    fn offered(line: &str) -> Vec<String> {
        let Wanted::OneOf(words) = at(line).wanted else { panic!("{line} needs the cluster") };
        words.into_iter().map(|(word, _)| word).collect()
    }

    #[test]
    fn commands_flags_and_fixed_values_come_from_the_definition() {
        assert!(offered("").contains(&"status".to_owned()));
        assert!(offered("").iter().all(|command| !command.contains("complete")));
        assert!(offered("status --").contains(&"--watch".to_owned()));
        assert!(offered("status -o ").contains(&"wide".to_owned()));
        assert!(offered("status sts/etcd ").is_empty());
        assert!(offered("create ").is_empty());
        assert_eq!(offered("status --output=w"), ["wide"]);
    }

    #[test]
    fn a_flags_value_is_not_taken_for_the_target() {
        for line in ["status -n db ", "-n db status ", "status -ndb ", "status --namespace=db --watch "] {
            let position = at(line);
            assert_eq!(position.wanted, Wanted::Targets, "{line}");
            assert_eq!(position.typed.get_one::<String>("namespace").unwrap(), "db", "{line}");
        }
    }

    #[test]
    fn a_member_follows_its_target() {
        for command in ["remove", "replace", "move-leader"] {
            assert_eq!(at(&format!("{command} ")).wanted, Wanted::Targets);
            let position = at(&format!("{command} sts/etcd -n db e"));
            assert_eq!((position.target(), &position.wanted), (Some("sts/etcd"), &Wanted::Members));
        }
        for command in ["scale", "repair", "allow", "endpoints"] {
            assert_eq!(at(&format!("{command} ")).wanted, Wanted::Targets, "{command}");
            let position = at(&format!("{command} -n db "));
            assert_eq!(position.typed.get_one::<String>("namespace").unwrap(), "db", "{command}");
        }
    }

    #[test]
    fn flags_with_live_values_are_known_in_either_form() {
        for line in ["list -n d", "list --namespace=d"] {
            assert_eq!((at(line).wanted, at(line).partial), (Wanted::Namespaces, "d".to_owned()), "{line}");
        }
        assert_eq!(at("status --context ").wanted, Wanted::Contexts);
        assert_eq!(at("status --cacert ").wanted, Wanted::Files);
    }
}
