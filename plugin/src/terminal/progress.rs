//! Live progress on stderr: a spinner on a terminal, and otherwise a line for each step.

use std::cell::{Cell, RefCell};
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use etcd_guard_shared::printable;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output::{self, GOOD};

/// Without a terminal, a step that takes longer than this says why, and again at this interval.
const QUIET_TIME: Duration = Duration::from_secs(10);

pub(crate) struct Progress {
    spinner: Option<ProgressBar>,
    current: RefCell<Option<(String, Instant)>>,
    last_line: Cell<Instant>,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let spinner = std::io::stderr()
            .is_terminal()
            .then(|| ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear))
            .filter(|spinner| !spinner.is_hidden());
        if let Some(spinner) = &spinner {
            spinner.set_style(
                ProgressStyle::with_template("{spinner} {wide_msg}")
                    .unwrap_or_else(|_| ProgressStyle::default_spinner()),
            );
            spinner.enable_steady_tick(Duration::from_millis(100));
        }
        Self { spinner, current: RefCell::new(None), last_line: Cell::new(Instant::now()) }
    }

    /// Starts a step, and so ends the one before, unless this is the same one again.
    pub(crate) fn step(&self, text: String) {
        if self.current.borrow().as_ref().is_some_and(|(current, _)| *current == text) {
            return;
        }
        self.tick_off();
        match &self.spinner {
            Some(spinner) => spinner.set_message(text.clone()),
            None => output::note(format_args!("> {text}")),
        }
        self.current.replace(Some((text, Instant::now())));
        self.last_line.set(Instant::now());
    }

    pub(crate) fn detail(&self, detail: &str) {
        let current = self.current.borrow();
        let (step, detail) = (current.as_ref().map_or("Looking", |(text, _)| text), printable(detail));
        match &self.spinner {
            _ if detail.is_empty() => {}
            Some(spinner) => spinner.set_message(format!("{step}: {detail}")),
            None if self.last_line.get().elapsed() > QUIET_TIME => {
                output::note(format_args!("  still waiting: {detail}"));
                self.last_line.set(Instant::now());
            }
            None => {}
        }
    }

    /// A line that stays, above the spinner.
    pub(crate) fn note(&self, line: &str) {
        self.suspend(|| output::note(output::printable_lines(line)));
    }

    /// The present step has failed, and is not to be ticked off when the next begins.
    pub(crate) fn cut_short(&self) {
        self.current.take();
    }

    /// With the spinner out of the way.
    pub(crate) fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.spinner {
            Some(spinner) => spinner.suspend(print),
            None => print(),
        }
    }

    /// Returns the step that was cut short, if one was.
    pub(crate) fn finish(&self, succeeded: bool) -> Option<String> {
        if succeeded {
            self.tick_off();
        }
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
        self.current.take().map(|(text, _)| text)
    }

    fn tick_off(&self) {
        if let (Some((text, started)), Some(spinner)) = (self.current.take(), &self.spinner) {
            let seconds = started.elapsed().as_secs_f32();
            spinner.suspend(|| output::note(format_args!("{GOOD}✓{GOOD:#} {text} ({seconds:.1} s)")));
        }
    }
}
