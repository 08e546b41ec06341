//! Progress and questions. Both use stderr, and neither appears without a terminal.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::output::{BOLD, Text, WARN};
use crate::context::Progress;

/// Quick commands finish before any bar appears.
const QUIET: Duration = Duration::from_millis(200);

pub struct Terminal {
    can_ask: bool,
    bar: Option<ProgressBar>,
}

impl Terminal {
    pub fn new(may_ask: bool) -> Self {
        let is_terminal = console::Term::stderr().is_term();
        let style = || {
            ProgressStyle::with_template("{spinner} {msg} {bar:24} {pos}/{len}")
                .unwrap_or_else(|_| ProgressStyle::default_bar())
        };
        Self { can_ask: may_ask && is_terminal, bar: is_terminal.then(|| ProgressBar::hidden().with_style(style())) }
    }

    pub fn can_ask(&self) -> bool {
        self.can_ask
    }

    pub fn progress(&self) -> Arc<dyn Fn(Progress) + Send + Sync> {
        let bar = self.bar.clone();
        if let Some(bar) = bar.as_ref().map(ProgressBar::downgrade) {
            std::thread::spawn(move || {
                let mut looks = std::iter::repeat_with(|| std::thread::sleep(QUIET)).map_while(|()| bar.upgrade());
                if let Some(bar) = looks.find(|bar| !bar.message().is_empty() && !bar.is_finished()) {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    bar.enable_steady_tick(QUIET / 2);
                }
            });
        }
        Arc::new(move |progress| match (progress, &bar) {
            (Progress::Waiting(what), None) => Text::of(WARN, "Waiting", format!("for {what}")).print_aside(),
            (Progress::Waiting(what), Some(bar)) => bar.set_message(format!("Waiting for {what}")),
            (Progress::Working { doing, done, total }, Some(bar)) if total > 0 => {
                bar.set_message(doing.to_owned());
                bar.update(|state| {
                    state.set_len(total as u64);
                    state.set_pos(done as u64);
                });
            }
            (Progress::Working { .. }, _) => {}
        })
    }

    /// Writes to stderr, clear of the progress bar.
    pub fn show(&self, text: &Text) {
        self.aside(|| text.print_aside());
    }

    /// Only a typed yes is a yes.
    pub fn confirm(&self, question: &str) -> bool {
        self.ask(&format!("{question} [y/N]"))
            .is_some_and(|answer| matches!(answer.to_lowercase().as_str(), "y" | "yes"))
    }

    pub fn ask(&self, question: &str) -> Option<String> {
        self.prompt(question, || std::io::stdin().lines().next()?.ok())
    }

    /// Does not echo the answer.
    pub fn ask_secret(&self, question: &str) -> Option<String> {
        self.prompt(question, || console::Term::stderr().read_secure_line().ok())
    }

    fn prompt(&self, question: &str, read: impl FnOnce() -> Option<String>) -> Option<String> {
        let ask = || {
            Text::default().push(BOLD, format!("{question} ")).print_aside();
            read().map(|answer| answer.trim().to_owned()).filter(|answer| !answer.is_empty())
        };
        self.can_ask.then(|| self.aside(ask)).flatten()
    }

    fn aside<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(work),
            None => work(),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
