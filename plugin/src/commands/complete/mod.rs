//! Shell completion, in kubectl's protocol for plugins: a candidate on each line, then a directive.
//!
//! kubectl runs `kubectl_complete-etcd`. That is a link to this program, or a script that runs
//! `kubectl etcd complete -- "$@"`.

mod grammar;
mod live;

use std::ffi::OsString;
use std::path::Path;

use clap::{Command, FromArgMatches};
use etcd_guard_shared::hosts::Target;

use self::grammar::{Position, Wanted};
use crate::connect::kubectl_flags::KubectlFlags;
use crate::terminal::error::Result;
use crate::terminal::output;

const PROGRAM: &str = "kubectl_complete-etcd";

/// Cobra's directives.
const OFFER_FILES: &str = ":0";
const NO_FILES: &str = ":4";

#[derive(clap::Args)]
#[command(hide = true)]
pub(crate) struct Args {
    /// All that follows `kubectl etcd`. The last word is the one to complete
    #[arg(last = true)]
    words: Vec<String>,
}

/// The command line to parse: under kubectl's name for completers, this program only completes.
pub(crate) fn command_line(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments = Vec::from_iter(arguments);
    if arguments.first().is_some_and(|program| Path::new(program).file_stem() == Some(PROGRAM.as_ref())) {
        arguments.splice(1..1, ["complete".into(), "--".into()]);
    }
    arguments
}

/// Never fails: an error would land in the middle of what the user is typing.
pub(crate) async fn run(definition: Command, args: Args) -> Result<()> {
    let position = grammar::locate(definition, &args.words);
    let Position { wanted, partial, typed } = &position;
    let candidates = match (wanted, KubectlFlags::from_arg_matches(typed).ok()) {
        (Wanted::OneOf(words), _) => words.iter().map(|(word, help)| format!("{word}\t{help}")).collect(),
        (Wanted::Targets, Some(flags)) => spell(live::targets(flags).await, partial),
        (Wanted::Members, Some(flags)) => live::members(flags, position.target()).await,
        (Wanted::Namespaces, Some(flags)) => live::namespaces(flags).await,
        (Wanted::Contexts, Some(flags)) => live::contexts(&flags),
        (Wanted::Files, _) | (_, None) => Vec::new(),
    };
    candidates.iter().filter(|it| it.starts_with(partial)).for_each(|it| output::say(it.trim_end()));
    output::say(if *wanted == Wanted::Files { OFFER_FILES } else { NO_FILES });
    Ok(())
}

/// `sts/NAME`, or the bare name for one who has started to type that.
fn spell(targets: Vec<Target>, partial: &str) -> Vec<String> {
    let spellings = targets.iter().map(|target| match target.to_string() {
        full if full.starts_with(partial) => full,
        _ => target.name().to_owned(),
    });
    spellings.collect()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::{Cli, Command};

    fn parsed(line: &[&str]) -> Command {
        Cli::try_parse_from(command_line(line.iter().map(OsString::from))).unwrap().command
    }

    #[test]
    fn under_the_completers_name_every_word_is_only_a_word() {
        for program in ["/usr/local/bin/kubectl_complete-etcd", "kubectl_complete-etcd.exe"] {
            let Command::Complete(args) = parsed(&[program, "scale", "--help", "--", ""]) else {
                panic!("{program}")
            };
            assert_eq!(args.words, ["scale", "--help", "--", ""]);
        }
        assert!(matches!(parsed(&["kubectl-etcd", "list"]), Command::List(_)));
    }
}
