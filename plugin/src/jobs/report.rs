//! A job as the user sees it: its plan, and then how it ended.

use etcd_guard_shared::quorum::{Cluster, Health};
use serde::Serialize;

use crate::connect::name::Name;
use crate::terminal::error::Result;
use crate::terminal::format::Format;
use crate::terminal::output::{self, DOUBTFUL, GOOD, STRONG};
use crate::terminal::words::count;

pub(crate) struct Report {
    pub name: Name,
    pub format: Option<Format>,
    pub dry_run: bool,
    pub steps: Vec<String>,
    pub notes: Vec<String>,
    pub afterwards: Vec<String>,
}

/// What `-o json` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome<'a, T> {
    target: Option<String>,
    steps: &'a [String],
    notes: Vec<&'a String>,
    dry_run: bool,
    voters: usize,
    healthy_voters: usize,
    #[serde(flatten)]
    more: T,
}

impl Report {
    pub(crate) fn show_plan(&self) {
        if self.steps.is_empty() {
            return;
        }
        let numbered = self.steps.iter().zip(1..).map(|(step, number)| format!("{number:>3}. {step}"));
        let noted = self.notes.iter().map(|note| format!("{DOUBTFUL}Note:{DOUBTFUL:#} {note}"));
        let heading = format!("{STRONG}Plan for etcd {}:{STRONG:#}", self.name.title());
        let text = [heading].into_iter().chain(numbered).chain(noted).collect::<Vec<_>>().join("\n");
        // With `-o json`, stdout holds one document and nothing else.
        if output::is_structured(self.format) { output::note(text) } else { output::say(text) }
    }

    pub(crate) fn show_result(&self, cluster: &Cluster) -> Result<()> {
        self.show_result_with(cluster, ())
    }

    /// `more` has further fields for `-o json`.
    pub(crate) fn show_result_with(&self, cluster: &Cluster, more: impl Serialize) -> Result<()> {
        let (voters, healthy_voters) = (cluster.voter_count(), cluster.count_voters(Health::Healthy));
        let notes = self.notes.iter().chain(&self.afterwards).collect();
        let outcome = Outcome {
            target: self.name.target().map(ToString::to_string),
            steps: &self.steps,
            notes,
            dry_run: self.dry_run,
            voters,
            healthy_voters,
            more,
        };
        output::show(self.format, &outcome, || {
            let state = format!(
                "etcd {} has {}, {healthy_voters} healthy.",
                self.name.title(),
                count(voters, "voter")
            );
            let verdict = match (self.steps.is_empty(), self.dry_run) {
                (true, _) => format!("Nothing to do: {state}"),
                (false, true) => return "Dry run: nothing was changed.".to_owned(),
                (false, false) => format!("{GOOD}Done:{GOOD:#} {state}"),
            };
            let advice = self.afterwards.iter().map(|advice| output::printable_lines(advice));
            [verdict].into_iter().chain(advice).collect::<Vec<_>>().join("\n")
        })
    }
}
