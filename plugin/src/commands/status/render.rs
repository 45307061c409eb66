//! A report as text: the answer, the members, then the findings.

use std::fmt::{self, Formatter};

use anstyle::{AnsiColor, Style};
use etcd_guard_shared::quorum::{Health, majority};

use crate::diagnosis::{Condition, Finding, MemberRow, Report, Severity, Summary};
use crate::terminal::format::Format;
use crate::terminal::output::{BAD, DOUBTFUL, GOOD, STRONG};
use crate::terminal::table::{Cell, Table};
use crate::terminal::words::{bytes, count};

const DIM: Style = Style::new().dimmed();
const COMMAND: Style = AnsiColor::Cyan.on_default();

/// Messages are wrapped to this many columns. Commands never are, so that they can be pasted.
const WIDTH: usize = 100;
const INDENT: usize = "critical  ".len();

pub(super) fn text(report: &Report, format: Option<Format>) -> String {
    Text { report, wide: matches!(format, Some(Format::Wide)) }.to_string().trim_end().to_owned()
}

struct Text<'a> {
    report: &'a Report,
    wide: bool,
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { report, wide } = *self;
        answer(f, report)?;
        if !report.members.is_empty() {
            picture(f, report)?;
            write!(f, "\n{}", table(report, wide))?;
        }
        if wide {
            let product = report.summary.product.map(|name| ("Product:", name));
            let credentials = ("Credentials:", report.credentials.as_deref().unwrap_or("none found"));
            writeln!(f)?;
            for (label, value) in product.into_iter().chain([credentials]) {
                writeln!(f, "{STRONG}{label:13}{STRONG:#}{value}")?;
            }
        }
        report.findings.iter().try_for_each(|it| finding(f, it))
    }
}

fn answer(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let Summary { condition, fault_tolerance, .. } = report.summary;
    let verdict = match (condition, fault_tolerance) {
        (Condition::Unknown, _) => "cannot be read, so whether it has quorum is not known.".to_owned(),
        (Condition::NoQuorum, _) => "has no quorum: it serves neither reads nor writes.".to_owned(),
        (_, 0) => "has quorum, with no failure to spare.".to_owned(),
        (_, spare) => format!("has quorum, with {} to spare.", count(spare, "failure")),
    };
    let style = condition.style().bold();
    writeln!(f, "{style}etcd {} {verdict}{style:#}", report.title)
}

/// One mark for each voter. The marks differ in shape too, so they need no colour.
fn picture(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    for voter in report.members.iter().filter(|member| !member.learner) {
        let (mark, _, style) = looks(voter.health);
        write!(f, "{style}{mark}{style:#} ")?;
    }
    let Summary { voters, healthy_voters, blind, .. } = report.summary;
    let (needed, voters) = (majority(voters), count(voters, "voter"));
    match blind {
        true => writeln!(f, " None answers. Shown from Kubernetes and the last member list seen: {voters}."),
        false => writeln!(f, " {healthy_voters} of {voters} healthy; quorum takes {needed}."),
    }
}

fn table(report: &Report, wide: bool) -> Table {
    let usual = ["MEMBER", "ID", "HOST", "ROLE", "HEALTH", "VERSION", "SIZE", "LAG"];
    let further = ["QUOTA", "TERM", "INDEX", "NODE", "ZONE", "PEER-URLS", "CLIENT-URLS"];
    let mut table = Table::new(usual.into_iter().chain(further.into_iter().filter(|_| wide)));
    for member in &report.members {
        let mut row = usual_cells(member, report.summary.blind);
        if wide {
            row.extend(further_cells(member));
        }
        table.push(row);
    }
    table
}

fn usual_cells(member: &MemberRow, blind: bool) -> Vec<Cell> {
    let (_, health, style) = looks(member.health);
    vec![
        Cell::new(&member.name),
        // A member that is only presumed has a made-up ID.
        if blind { Cell::new("?") } else { Cell::styled(member.id, DIM) },
        Cell::optional(member.host.as_ref()),
        match member {
            MemberRow { learner: true, .. } => Cell::styled("learner", DOUBTFUL),
            MemberRow { leader: true, .. } => Cell::styled("leader", STRONG),
            _ => Cell::new("voter"),
        },
        Cell::styled(format!("{health}{}", if member.leaving { ",leaving" } else { "" }), style),
        Cell::optional(member.version.as_ref()),
        Cell::optional(member.db_size.map(bytes)),
        Cell::optional(member.lag),
    ]
}

fn further_cells(member: &MemberRow) -> [Cell; 7] {
    [
        Cell::optional(member.db_quota.map(bytes)),
        Cell::optional(member.raft_term),
        Cell::optional(member.raft_index),
        Cell::optional(member.node.as_ref()),
        Cell::optional(member.zone.as_ref()),
        Cell::new(member.peer_urls.join(",")),
        Cell::new(member.client_urls.join(",")),
    ]
}

fn finding(f: &mut Formatter<'_>, finding: &Finding) -> fmt::Result {
    let (label, style) = match finding.severity {
        Severity::Critical => ("critical", BAD),
        Severity::Warning => ("warning", DOUBTFUL),
        Severity::Advice => ("advice", DIM),
    };
    write!(f, "\n{style}{label:INDENT$}{style:#}")?;
    let mut indent = 0;
    for line in finding.message.lines().flat_map(wrap) {
        writeln!(f, "{:indent$}{line}", "")?;
        indent = INDENT;
    }
    let mut commands = finding.fix.iter().flat_map(|fix| fix.lines());
    commands.try_for_each(|command| writeln!(f, "{:INDENT$}  {COMMAND}{command}{COMMAND:#}", ""))
}

/// An indented line is a command.
fn wrap(mut text: &str) -> Vec<&str> {
    if text.starts_with("  ") {
        return vec![text];
    }
    let mut lines = Vec::new();
    while let Some((end, _)) = text.char_indices().nth(WIDTH - INDENT) {
        let space = text.split_at(end).0.rfind(' ').or_else(|| text.find(' '));
        let Some((line, rest)) = space.map(|space| text.split_at(space)) else { break };
        lines.push(line);
        text = rest.trim_start();
    }
    lines.push(text);
    lines
}

fn looks(health: Health) -> (char, &'static str, Style) {
    match health {
        Health::Healthy => ('●', "healthy", GOOD),
        Health::Down => ('✗', "down", BAD),
        Health::Unknown => ('?', "unknown", DOUBTFUL),
    }
}
