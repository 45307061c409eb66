//! Results go to stdout and all else to stderr. Styles reach only a terminal, and never with `NO_COLOR`.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use etcd_guard_shared::printable;
pub(crate) use etcd_guard_shared::printable_lines;
use serde::Serialize;

use super::error::{Error, Result};
use super::format::Format;

pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const STRONG: Style = Style::new().bold();

/// A reader that has gone, as `head` does, is no reason to stop halfway through a change. So errors are dropped.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(anstream::stdout(), "{line}");
}

pub(crate) fn note(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

pub(crate) fn fail(error: &Error) -> ExitCode {
    let (label, code) = error.label_and_exit_code();
    note(format_args!("{BAD}{label}:{BAD:#} {}", printable_lines(&error.to_string())));
    code.into()
}

/// Without a terminal there is no limit.
pub(crate) fn columns() -> usize {
    terminal_size::terminal_size_of(std::io::stdout()).map_or(usize::MAX, |(width, _)| width.0.into())
}

pub(crate) fn is_structured(format: Option<Format>) -> bool {
    !matches!(format, None | Some(Format::Wide))
}

/// Prints `value` in the form that `-o` asks for, or else `text`.
pub(crate) fn show<T: Display>(
    format: Option<Format>,
    value: &impl Serialize,
    text: impl FnOnce() -> T,
) -> Result<()> {
    let unencodable = |error: &dyn Display| Error::Failed(format!("cannot encode the result: {error}"));
    match format {
        Some(Format::Json) => say(serde_json::to_string_pretty(value).map_err(|error| unencodable(&error))?),
        Some(Format::Yaml) => {
            say(serde_saphyr::to_string(value).map_err(|error| unencodable(&error))?.trim_end())
        }
        Some(Format::Template(template)) => {
            let value = serde_json::to_value(value).map_err(|error| unencodable(&error))?;
            let text = template.render(&value).map_err(|why| Error::Failed(format!("--output: {why}")))?;
            let _ = write!(anstream::stdout(), "{text}");
        }
        Some(Format::Wide) | None => say(text()),
    }
    Ok(())
}

/// One word of a command that a person may paste into a shell.
pub(crate) fn quoted(word: &str) -> String {
    let word = printable(word);
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c)) {
        return word;
    }
    shlex::try_quote(&word).map(String::from).unwrap_or_default()
}

pub(crate) fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}
