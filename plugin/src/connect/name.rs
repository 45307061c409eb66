//! How one etcd is named in messages, and in the commands that we suggest.

use std::fmt::Display;

use etcd_guard_shared::hosts::Target;

use crate::terminal::error::Error;
use crate::terminal::output::command_line;

#[derive(Clone)]
pub(crate) enum Name {
    Target {
        target: Target,
        /// What was typed to get at its cluster.
        flags: Vec<String>,
    },
    Endpoints {
        /// Separated by commas.
        urls: String,
        /// What stands in for TARGET in a command.
        flags: String,
    },
}

impl Name {
    /// What follows the word "etcd" in a message.
    pub(crate) fn title(&self) -> String {
        match self {
            Self::Target { target, .. } => target.title(),
            Self::Endpoints { urls, .. } => format!("at {urls}"),
        }
    }

    /// A plugin command for this etcd, ready to paste.
    pub(crate) fn command(&self, verb: &str, arguments: &str) -> String {
        match self {
            Self::Target { target, flags } => {
                let flags = command_line(flags.iter().map(String::as_str));
                target.command(verb, format!("{flags} {arguments}").trim())
            }
            Self::Endpoints { flags, .. } => {
                format!("kubectl etcd {verb} {flags} {arguments}").trim_end().to_owned()
            }
        }
    }

    /// A kubectl command in this etcd's namespace.
    pub(crate) fn kubectl(&self, words: &[&str]) -> String {
        let namespace = self.target().into_iter().flat_map(|target| ["-n", target.namespace()]);
        let flags = if let Self::Target { flags, .. } = self { flags.as_slice() } else { &[] };
        command_line(
            ["kubectl"]
                .into_iter()
                .chain(flags.iter().map(String::as_str))
                .chain(namespace)
                .chain(words.iter().copied()),
        )
    }

    pub(crate) fn target(&self) -> Option<&Target> {
        match self {
            Self::Target { target, .. } => Some(target),
            Self::Endpoints { .. } => None,
        }
    }

    pub(crate) fn refusal(&self, predicate: impl Display) -> Error {
        Error::Refused(format!("etcd {} {predicate}", self.title()))
    }
}
