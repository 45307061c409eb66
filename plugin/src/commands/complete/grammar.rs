//! What the word under the cursor can be, read from the command line's own definition. No I/O.

use clap::{Arg, Command};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Wanted {
    /// Each with its description.
    OneOf(Vec<(String, String)>),
    Targets,
    Members {
        target: Option<String>,
    },
    Namespaces,
    Contexts,
    Files,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Position {
    pub wanted: Wanted,
    /// What has been typed of the word. Of `--flag=value`, shells complete only the value.
    pub partial: String,
    /// The flags already typed that the top level knows, such as `--namespace=db`.
    pub global_flags: Vec<String>,
}

/// `words` are all that follows `kubectl etcd`. The last is the one to complete, and may be empty.
pub(super) fn locate(mut root: Command, words: &[String]) -> Position {
    root.build();
    let (last, typed) = words.split_last().map_or(("", words), |(last, typed)| (last.as_str(), typed));
    let (mut command, mut positionals, mut global_flags) = (&root, Vec::new(), Vec::new());
    let mut awaiting_value: Option<&Arg> = None;
    for word in typed {
        let given = match (awaiting_value.take(), flag_in(command, word)) {
            (Some(flag), _) => Some((flag, word.as_str())),
            (None, Some((flag, Some(value)))) => Some((flag, value)),
            (None, Some((flag, None))) => {
                awaiting_value = Some(flag).filter(|flag| flag.get_action().takes_values());
                None
            }
            (None, None) => {
                match command.find_subcommand(word) {
                    Some(subcommand) => command = subcommand,
                    None if word.starts_with('-') => {}
                    None => positionals.push(word.clone()),
                }
                None
            }
        };
        let global = given.filter(|(flag, _)| flag.is_global_set());
        global_flags.extend(global.and_then(|(flag, value)| Some(format!("--{}={value}", flag.get_long()?))));
    }

    let (wanted, partial) = match (awaiting_value, flag_in(command, last)) {
        (Some(flag), _) => (values_of(flag, None), last),
        (None, Some((flag, Some(value)))) if last.contains('=') => (values_of(flag, None), value),
        _ if last.starts_with('-') => (flags_of(command), last),
        _ if command.has_subcommands() => (subcommands_of(command), last),
        _ => match command.get_positionals().nth(positionals.len()) {
            Some(argument) => (values_of(argument, positionals.into_iter().next()), last),
            None => (Wanted::OneOf(Vec::new()), last),
        },
    };
    Position { wanted, partial: partial.to_owned(), global_flags }
}

/// The flag that a word names, and the value that is joined to it.
fn flag_in<'a, 'w>(command: &'a Command, word: &'w str) -> Option<(&'a Arg, Option<&'w str>)> {
    let mut flags = command.get_arguments();
    if let Some(long) = word.strip_prefix("--") {
        let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
        return Some((flags.find(|flag| flag.get_long() == Some(name))?, value));
    }
    let mut letters = word.strip_prefix('-')?.chars();
    let letter = letters.next()?;
    let value =
        Some(letters.as_str()).filter(|rest| !rest.is_empty()).map(|rest| rest.trim_start_matches('='));
    Some((flags.find(|flag| flag.get_short() == Some(letter))?, value))
}

fn values_of(argument: &Arg, target: Option<String>) -> Wanted {
    let placeholder = argument.get_value_names().and_then(<[_]>::first).filter(|_| argument.is_positional());
    match placeholder.map_or_else(|| argument.get_id().to_string(), |name| name.to_lowercase()).as_str() {
        "target" => Wanted::Targets,
        "member" => Wanted::Members { target },
        "namespace" => Wanted::Namespaces,
        "context" => Wanted::Contexts,
        "kubeconfig" | "cacert" | "cert" | "key" => Wanted::Files,
        _ => {
            let values = argument.get_possible_values().into_iter().filter(|value| !value.is_hide_set());
            Wanted::OneOf(values.map(|value| described(value.get_name(), value.get_help())).collect())
        }
    }
}

fn flags_of(command: &Command) -> Wanted {
    let flags = command.get_arguments().filter(|flag| !flag.is_hide_set());
    let named = flags.filter_map(|flag| Some(described(&format!("--{}", flag.get_long()?), flag.get_help())));
    Wanted::OneOf(named.collect())
}

fn subcommands_of(command: &Command) -> Wanted {
    let shown = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    Wanted::OneOf(shown.map(|subcommand| described(subcommand.get_name(), subcommand.get_about())).collect())
}

fn described(word: &str, help: Option<&clap::builder::StyledStr>) -> (String, String) {
    let help = help.map(ToString::to_string).unwrap_or_default();
    (word.to_owned(), help.lines().next().unwrap_or_default().to_owned())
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
    }

    #[test]
    fn a_flags_value_is_not_taken_for_the_target() {
        for line in ["status -n db ", "-n db status ", "status -ndb ", "status --namespace=db --watch "] {
            let position = at(line);
            assert_eq!(position.wanted, Wanted::Targets, "{line}");
            assert_eq!(position.global_flags, ["--namespace=db"], "{line}");
        }
    }

    #[test]
    fn a_member_follows_its_target() {
        for command in ["remove", "replace", "move-leader"] {
            assert_eq!(at(&format!("{command} ")).wanted, Wanted::Targets);
            let target = Some("sts/etcd".to_owned());
            assert_eq!(at(&format!("{command} sts/etcd -n db e")).wanted, Wanted::Members { target });
        }
        for command in ["scale", "repair", "allow", "endpoints"] {
            assert_eq!(at(&format!("{command} ")).wanted, Wanted::Targets, "{command}");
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
