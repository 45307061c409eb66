//! A report as text: the answer, the members, then the findings.

use std::fmt::{self, Formatter};

use anstyle::{AnsiColor, Style};
use etcd_guard_shared::quorum::{Health, majority};

use crate::diagnosis::{Condition, Finding, MemberRow, Report, Summary};
use crate::terminal::format::Format;
use crate::terminal::output::{BAD, DOUBTFUL, GOOD, STRONG};
use crate::terminal::table::{Cell, Table};
use crate::terminal::words::{bytes, count};

const DIM: Style = Style::new().dimmed();
const COMMAND: Style = AnsiColor::Cyan.on_default();

/// Messages are wrapped to at most this many columns. Commands never are, so that they can be pasted.
const WIDTH: usize = 100;
const INDENT: usize = "critical  ".len();

pub(super) fn text(report: &Report, format: Option<Format>, columns: usize) -> String {
    Text { report, wide: matches!(format, Some(Format::Wide)), columns }.to_string().trim_end().to_owned()
}

struct Text<'a> {
    report: &'a Report,
    wide: bool,
    columns: usize,
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { report, wide, columns } = *self;
        answer(f, report, columns)?;
        if !report.members.is_empty() {
            picture(f, report, columns)?;
            let mut table = table(report, wide);
            // Whoever asks for `-o wide` wants every column.
            table.fit(if wide { usize::MAX } else { columns }, &["HOST", "ID", "LAG", "VERSION", "SIZE"]);
            write!(f, "\n{table}")?;
        }
        let hashes: Vec<_> = report.members.iter().filter_map(|member| member.hash).collect();
        if let Some(revision) =
            report.verified_revision.filter(|_| hashes.iter().min() == hashes.iter().max())
        {
            writeln!(
                f,
                "\n{GOOD}The keys of {} agree at revision {revision}.{GOOD:#}",
                count(hashes.len(), "member")
            )?;
        }
        if wide {
            let product = report.summary.product.map(|name| ("Product:", name));
            let credentials = ("Credentials:", report.credentials.as_deref().unwrap_or("none found"));
            writeln!(f)?;
            for (label, value) in product.into_iter().chain([credentials]) {
                writeln!(f, "{STRONG}{label:13}{STRONG:#}{value}")?;
            }
        }
        report.findings.iter().try_for_each(|it| finding(f, it, columns))
    }
}

fn answer(f: &mut Formatter<'_>, report: &Report, columns: usize) -> fmt::Result {
    let Summary { condition, fault_tolerance, .. } = report.summary;
    let verdict = match (condition, fault_tolerance) {
        (Condition::Unknown, _) => "cannot be read, so whether it has quorum is not known.".to_owned(),
        (Condition::NoQuorum, _) => "has no quorum: it serves neither reads nor writes.".to_owned(),
        _ if report.summary.refuses_writes => "refuses writes, although it has quorum.".to_owned(),
        (_, 0) => "has quorum, with no failure to spare.".to_owned(),
        (_, spare) => format!("has quorum, with {} to spare.", count(spare, "failure")),
    };
    let style = condition.style().bold();
    wrap(&format!("etcd {} {verdict}", report.title), columns)
        .iter()
        .try_for_each(|line| writeln!(f, "{style}{line}{style:#}"))
}

/// One mark for each voter. The marks differ in shape too, so they need no colour.
fn picture(f: &mut Formatter<'_>, report: &Report, columns: usize) -> fmt::Result {
    for voter in report.members.iter().filter(|member| !member.learner) {
        let (mark, _, style) = looks(voter.health);
        write!(f, "{style}{mark}{style:#} ")?;
    }
    let Summary { voters, healthy_voters, blind, .. } = report.summary;
    let (needed, room, voters) =
        (majority(voters), columns.saturating_sub(2 * voters + 1), count(voters, "voter"));
    let caption = match blind {
        true => format!("None answers. Shown from Kubernetes and the last member list seen: {voters}."),
        false => format!("{healthy_voters} of {voters} healthy; quorum takes {needed}."),
    };
    writeln!(f, " {}", wrap(&caption, room).join("\n"))
}

fn table(report: &Report, wide: bool) -> Table {
    let usual = ["MEMBER", "ID", "HOST", "ROLE", "HEALTH", "VERSION", "SIZE", "LAG"];
    let further =
        ["QUOTA", "TERM", "INDEX", "NODE", "ZONE", "PEER-URLS", "CLIENT-URLS", "IN-USE", "REVISION"];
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

fn further_cells(member: &MemberRow) -> [Cell; 9] {
    [
        Cell::optional(member.db_quota.map(bytes)),
        Cell::optional(member.raft_term),
        Cell::optional(member.raft_index),
        Cell::optional(member.node.as_ref()),
        Cell::optional(member.zone.as_ref()),
        Cell::new(member.peer_urls.join(",")),
        Cell::new(member.client_urls.join(",")),
        Cell::optional(member.db_size_in_use.map(bytes)),
        Cell::optional(member.revision),
    ]
}

fn finding(f: &mut Formatter<'_>, finding: &Finding, columns: usize) -> fmt::Result {
    let (label, style) = (finding.severity.to_string(), finding.severity.style());
    write!(f, "\n{style}{label:INDENT$}{style:#}")?;
    let mut indent = 0;
    for line in finding.message.lines().flat_map(|line| wrap(line, columns.min(WIDTH).saturating_sub(INDENT)))
    {
        writeln!(f, "{:indent$}{line}", "")?;
        indent = INDENT;
    }
    // A command at the end of a message is a last resort, and the fix must not read as its next step.
    if finding.fix.is_some() && finding.message.lines().last().is_some_and(|line| line.starts_with("  ")) {
        writeln!(f, "{:INDENT$}But first:", "")?;
    }
    let mut commands = finding.fix.iter().flat_map(|fix| fix.lines());
    commands.try_for_each(|command| writeln!(f, "{:INDENT$}  {COMMAND}{command}{COMMAND:#}", ""))
}

/// An indented line is a command.
fn wrap(mut text: &str, columns: usize) -> Vec<&str> {
    if text.starts_with("  ") {
        return vec![text];
    }
    let mut lines = Vec::new();
    while let Some((end, _)) = text.char_indices().nth(columns) {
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
