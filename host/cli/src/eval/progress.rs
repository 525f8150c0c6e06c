//! Shows a line for each trial on stderr, and under the lines a bar if stderr is a terminal.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::live::LiveView;
use crate::output::{Style, log_styled};
use hermes_core::agent::AgentEvent;
use hermes_core::event::Progress;
use hermes_engine::orchestrator::Builder;
use hermes_eval::{Design, Slot, Spectator, TrialResult, Verdict};
use hermes_util::clock::spoken;
use hermes_util::text::{dollars, one_line};

pub struct ProgressView<'a> {
    design: &'a Design,
    bar: ProgressBar,
    /// A verbose view shows all that each agent does.
    is_verbose: bool,
}

impl<'a> ProgressView<'a> {
    pub fn new(design: &'a Design, is_verbose: bool) -> Self {
        let style =
            ProgressStyle::with_template("[{bar:20}] {pos}/{len}  {prefix}  {elapsed}  {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        Self { design, bar: ProgressBar::hidden().with_style(style), is_verbose }
    }

    /// Shows those reports of a trial's host that explain a wait or a doubt.
    pub fn follow(&self, builder: Builder) -> Builder {
        let (bar, live, is_verbose) =
            (self.bar.clone(), Arc::new(LiveView::new(false)), self.is_verbose);
        builder.observer(move |progress| {
            let is_news = matches!(
                progress,
                Progress::Warning(_) | Progress::Agent(AgentEvent::Retrying { .. })
            );
            if is_news || is_verbose {
                bar.suspend(|| live.show(progress));
            } else if let Progress::Agent(AgentEvent::UsageLimit { resets_at }) = progress
                && let Ok(time) = jiff::Timestamp::from_second(*resets_at)
            {
                let note = format!("the usage limit is reached, and resets at {time}");
                bar.suspend(|| live.show(Progress::Note(&note)));
            }
        })
    }

    pub fn begin(&self, pending: usize, spent_usd: f64) {
        let all = self.design.slots().count();
        self.bar.set_length(all as u64);
        self.bar.set_position((all - pending) as u64);
        self.show_spending(spent_usd);
        // The bar draws nothing unless stderr is a terminal.
        self.bar.set_draw_target(ProgressDrawTarget::stderr());
        self.bar.enable_steady_tick(Duration::from_secs(1));
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    fn show_spending(&self, spent_usd: f64) {
        self.bar.set_prefix(format!("${spent_usd:.2} of ${:.2}", self.design.budget_usd));
    }

    fn name(&self, Slot { task, arm, number }: Slot) -> String {
        let (task, arm) = (&self.design.tasks[task].entry.name, &self.design.arms[arm].entry.name);
        one_line(&format!("{task}, {arm}, trial {number}"), 500)
    }
}

impl Spectator for ProgressView<'_> {
    fn started(&self, slot: Slot) {
        self.bar.set_message(self.name(slot));
    }

    fn ended(&self, slot: Slot, result: &TrialResult, spent_usd: f64) {
        let reason = |limit| one_line(&result.reason, limit);
        let (style, words) = match result.verdict {
            Verdict::Passed => (Style::Plain, "passed".into()),
            Verdict::Failed => (Style::Plain, format!("failed: {}", reason(160))),
            Verdict::NotRun => (Style::Attention, format!("could not run: {}", reason(1000))),
            Verdict::Interrupted => (Style::Attention, "interrupted".into()),
        };
        self.bar.inc(result.verdict.counts().into());
        self.show_spending(spent_usd);
        let line = format!(
            "[{}/{}] {} ({}, {}): {words}",
            self.bar.position(),
            self.bar.length().unwrap_or(0),
            self.name(slot),
            dollars(result.is_cost_known.then_some(result.cost_usd)),
            spoken(Duration::from_millis(result.duration_ms)),
        );
        self.bar.suspend(|| log_styled(style, &line));
    }
}
