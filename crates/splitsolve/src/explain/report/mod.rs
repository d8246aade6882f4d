//! The HTML page of a run, and its small table for a notebook.
//!
//! The templates escape every value but the plots, which hold no text of the user's.

mod svg;

use std::path::Path;

use minijinja::value::Serde;
use minijinja::{Environment, Value, context};

use super::{duration, significant};
use crate::output::write_atomically;
use crate::{Error, Result, Solution};

/// The most workers or shards that get a bar; the slowest are kept, so that the page stays small.
const MOST_BARS: usize = 64;
/// The most characters of a name or a description that the page repeats, for the same reason.
const MOST_CHARS: usize = 2000;

impl Solution {
    /// Writes [`Solution::report_html`] to a file, atomically.
    pub fn report(&self, path: impl AsRef<Path>, title: &str) -> Result<()> {
        let page = self.report_html(title)?;
        write_atomically(path, |file| file.write_all(page.as_bytes()))
    }

    /// One self-contained page on the run, which loads nothing and runs no script.
    pub fn report_html(&self, title: &str) -> Result<String> {
        let charts = self.charts().into_iter().map(|chart| {
            let drawing = svg::draw(&chart)?.map(Value::from_safe_string);
            Ok(context! { drawing, chart => Serde(chart) })
        });
        let steps = self.time_by_step().into_iter();
        let steps = steps.map(|(step, seconds)| (step.replace('_', " "), seconds));
        let page = context! {
            title,
            version => env!("CARGO_PKG_VERSION"),
            status => self.status.as_str(),
            converged => self.status.is_converged(),
            verdict => self.verdict(),
            summary => Serde(self.summary()),
            splitting => self.splitting.as_str(),
            assumptions => Serde(&self.assumptions),
            culprits => Serde(self.culprits()),
            findings => Serde(self.diagnose()),
            charts => charts.collect::<Result<Vec<_>>>()?,
            steps => bars(steps.collect()),
            counts => Serde(self.profile.counts()),
            distribution => self.distribution(),
            scaling => self.scaling_rows(),
        };
        render(include_str!("page.html"), page)
    }

    /// The summary and the findings as a small HTML table.
    pub fn table_html(&self) -> Result<String> {
        let table =
            context! { summary => Serde(self.summary()), findings => Serde(self.diagnose()) };
        render(include_str!("table.html"), table)
    }

    /// The time of each worker and of each shard of a distributed run.
    fn distribution(&self) -> Vec<Value> {
        let workers = self.evidence.worker_seconds.iter().enumerate();
        let workers = workers.map(|(worker, &seconds)| (format!("worker {worker}"), seconds));
        let shards = self.profile.shards.iter().map(|shard| {
            let condition = shard.condition.map(|value| format!(" (condition {value:.0e})"));
            (shard.name.clone() + &condition.unwrap_or_default(), shard.seconds)
        });
        let panel = |(noun, mut times): (&str, Vec<(String, f64)>)| {
            let count = times.len();
            if count > MOST_BARS {
                times.sort_by(|a, b| b.1.total_cmp(&a.1));
                times.truncate(MOST_BARS);
            }
            (count > 0).then(|| context! { noun, count, times => bars(times) })
        };
        [("worker", workers.collect()), ("shard", shards.collect())]
            .into_iter()
            .filter_map(panel)
            .collect()
    }

    fn scaling_rows(&self) -> Vec<Value> {
        let evidence = &self.evidence;
        let stages =
            [("As given", evidence.before_scaling), ("After scaling", evidence.after_scaling)];
        let row = |(stage, magnitudes): (&str, Option<super::Magnitudes>)| {
            let extremes = magnitudes?.extremes(self.names.as_deref());
            let ratio = significant(magnitudes?.ratio(), 2);
            (!extremes.is_empty()).then(|| context! { stage, ratio, extremes => Serde(extremes) })
        };
        stages.into_iter().filter_map(row).collect()
    }
}

/// Labelled seconds as bars, the longest of which has width 100.
fn bars(times: Vec<(String, f64)>) -> Vec<Value> {
    let longest = times.iter().fold(f64::MIN_POSITIVE, |longest, time| time.1.max(longest));
    let bar = |(label, seconds): (String, f64)| {
        context! { label, time => duration(seconds), width => format!("{:.1}", 100.0 * seconds / longest) }
    };
    times.into_iter().map(bar).collect()
}

fn render(template: &str, values: Value) -> Result<String> {
    let mut environment = Environment::new();
    environment.add_filter("clip", |text: &str| text.chars().take(MOST_CHARS).collect::<String>());
    environment.add_filter("significant", |value: f64| significant(value, 3));
    // The name's extension is what turns escaping on.
    (environment.render_named_str("report.html", template, values))
        .map_err(|error| Error::invalid(format!("cannot lay out the report: {error}")))
}
