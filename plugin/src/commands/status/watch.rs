//! `status --watch`: one report redrawn on a terminal, and elsewhere a new one for each change.

use std::io::{Write, stdout};
use std::time::Duration;

use anstream::adapter::strip_str;
use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::render;
use crate::connect::etcd::Etcd;
use crate::diagnosis::Report;
use crate::inspect;
use crate::terminal::error::{Error, Result};
use crate::terminal::format::Format;
use crate::terminal::output::{self, BAD, printable_lines};

const PAUSE: Duration = Duration::from_secs(2);

pub(super) async fn run(etcd: &Etcd, format: Option<Format>) -> Result<()> {
    let watching = async {
        match (!output::is_structured(format)).then(screen).flatten() {
            Some(screen) => redraw(etcd, format, screen).await,
            None => append(etcd, format).await,
        }
    };
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => Ok(()),
        ended = watching => ended,
    }
}

/// `None` unless stdout is a terminal. A bar that is all message knows how to redraw lines that wrap.
fn screen() -> Option<ProgressBar> {
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout());
    let style = ProgressStyle::with_template("{msg}").ok().filter(|_| !bar.is_hidden())?;
    Some(bar.with_style(style).with_finish(ProgressFinish::AndLeave))
}

async fn redraw(etcd: &Etcd, format: Option<Format>, screen: ProgressBar) -> Result<()> {
    let is_plain = AutoStream::choice(&stdout()) == ColorChoice::Never;
    let mut last_good: Option<String> = None;
    loop {
        // The API server often goes when etcd does, and what was last seen is then all there is.
        let frame = match (gather(etcd).await, &last_good) {
            (Ok(report), _) => {
                last_good.insert(format!("{}\n\nAs of {}", text(&report, format), now())).clone()
            }
            (Err(error), None) => trouble(&error),
            (Err(error), Some(stale)) => {
                format!("{}\n\nWhat follows is out of date.\n{stale}", trouble(&error))
            }
        };
        screen.set_message(if is_plain { strip_str(&frame).to_string() } else { frame });
        tokio::time::sleep(PAUSE).await;
    }
}

async fn append(etcd: &Etcd, format: Option<Format>) -> Result<()> {
    let mut previous = None;
    loop {
        let outcome = gather(etcd).await;
        let current = Some(outcome.as_ref().map(|report| text(report, format)).map_err(Error::clone));
        match outcome {
            _ if current == previous => {}
            Ok(report) if !add(&report, format)? => return Ok(()),
            Ok(_) => {}
            Err(error) => output::note(trouble(&error)),
        }
        previous = current;
        tokio::time::sleep(PAUSE).await;
    }
}

/// Prints one more report, and says whether anyone is still reading.
fn add(report: &Report, format: Option<Format>) -> Result<bool> {
    if matches!(format, Some(Format::Yaml)) {
        output::say("---");
    }
    output::show(format, report, || format!("{}\n{}", now(), text(report, format)))?;
    Ok(writeln!(stdout()).is_ok())
}

async fn gather(etcd: &Etcd) -> Result<Report> {
    Ok(Report::of(&inspect::state(etcd, false).await?))
}

fn text(report: &Report, format: Option<Format>) -> String {
    render::text(report, format, output::columns())
}

fn trouble(error: &Error) -> String {
    format!("{} {BAD}error:{BAD:#} {}", now(), printable_lines(&error.to_string()))
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
