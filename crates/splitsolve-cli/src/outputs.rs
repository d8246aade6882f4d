//! What `solve` and `fit` put out: the summary or its JSON, the saved file and the report.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use splitsolve::explain::{CertificateSupport, Finding, saved, significant};
use splitsolve::{Guarantee, Method, Profile, Solution, Status};

use crate::exit::{Exit, Failure};
use crate::files::{self, TitledRun, check_destination, has_extension};
use crate::{settings, text};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct OutputFlags {
    /// Print one JSON object instead of the summary
    #[arg(long)]
    json: bool,
    /// Save the result as versioned JSON, or only its values if FILE ends in .csv
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write a self-contained page that explains the run
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

/// What a subcommand found, beyond its run.
pub(crate) trait Answer {
    /// The `"format"` of its saved file.
    const FORMAT: &str;

    /// Its own fields in the JSON, printed or saved.
    fn fields(&self) -> impl Serialize;

    /// Writes its values as CSV.
    fn tabulate(&self, out: &mut dyn Write) -> io::Result<()>;

    /// Writes its part of the summary.
    fn describe(&self, out: &mut dyn Write) -> io::Result<()>;
}

/// The fields of two objects as one.
#[derive(Serialize)]
struct Joined<A, B> {
    #[serde(flatten)]
    first: A,
    #[serde(flatten)]
    second: B,
}

/// What `--json` says of any run.
#[derive(Serialize)]
struct RunFields<'a> {
    status: Status,
    objective: f64,
    iterations: usize,
    primal_residual: f64,
    dual_residual: f64,
    gap: f64,
    guarantee: Guarantee,
    certified: bool,
    finished_by: Option<Method>,
    splitting: &'a str,
    profile: &'a Profile,
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    culprits: Option<CertificateSupport>,
}

impl<'a> From<&'a Solution> for RunFields<'a> {
    fn from(run: &'a Solution) -> Self {
        Self {
            status: run.status,
            objective: run.objective,
            iterations: run.iterations,
            primal_residual: run.primal_residual,
            dual_residual: run.dual_residual,
            gap: run.gap,
            guarantee: run.guarantee,
            certified: run.certified,
            finished_by: run.finished_by,
            splitting: &run.splitting,
            profile: &run.profile,
            findings: run.diagnose(),
            culprits: run.culprits(),
        }
    }
}

impl OutputFlags {
    /// Applies [`check_destination`] to every file that will be written.
    pub(crate) fn check(&self, inputs: &[impl AsRef<Path>]) -> Result<(), Failure> {
        if self.output.is_some() && self.output == self.report {
            return Err(Failure::usage("--output and --report name the same file"));
        }
        self.output.iter().chain(&self.report).try_for_each(|path| check_destination(path, inputs))
    }

    /// Writes the files and prints the result. A failure of one does not cost the other.
    pub(crate) fn deliver(&self, run: &TitledRun, answer: &impl Answer) -> Result<Exit, Failure> {
        let saved = self.save(run, answer);
        text::print(|out| match self.json {
            true => {
                let first = RunFields::from(&run.solution);
                text::json(out, &Joined { first, second: answer.fields() })
            }
            false => summarise(out, run, answer),
        })?;
        saved.map(|()| run.solution.status.into())
    }

    fn save<A: Answer>(&self, run: &TitledRun, answer: &A) -> Result<(), Failure> {
        // Ctrl-C means "never mind", which must not replace an earlier, finished result.
        if run.solution.status == Status::Interrupted {
            for path in self.output.iter().chain(&self.report) {
                text::warn(format_args!("interrupted, so {} was not written", path.display()));
            }
            return Ok(());
        }
        match &self.output {
            Some(path) if has_extension(path, "csv") => {
                files::save(path, |file| answer.tabulate(file))?;
            }
            Some(path) => {
                let content =
                    saved::versioned(A::FORMAT, Joined { first: answer.fields(), second: run })?;
                files::save(path, |file| {
                    serde_json::to_writer_pretty(&mut *file, &content)?;
                    writeln!(file)
                })?;
            }
            None => {}
        }
        self.report.iter().try_for_each(|path| run.report(path))
    }
}

fn summarise(out: &mut dyn Write, run: &TitledRun, answer: &impl Answer) -> io::Result<()> {
    let TitledRun { title, solution } = run;
    let mut lines = solution.summary();
    lines.insert(0, ("problem", title.clone()));
    lines.push(("splitting", solution.splitting.clone()));
    text::aligned(out, "", &lines)?;
    if !solution.status.is_converged() {
        writeln!(out, "\n{}", solution.verdict())?;
    }
    if let Some(CertificateSupport { heading, leading, others }) = solution.culprits() {
        let weights = leading.into_iter().map(|(name, weight)| (name, significant(weight, 3)));
        let heading = format!("{heading}, with their weights in the proof");
        text::section(out, &heading, &weights.collect::<Vec<_>>(), others)?;
    }
    answer.describe(out)?;
    if Exit::from(solution.status) == Exit::NotConverged {
        for Finding { kind, evidence, advice, remedy, .. } in solution.diagnose() {
            let flag = remedy.map(|remedy| format!(" Run it again {}.", settings::as_flag(remedy)));
            writeln!(
                out,
                "\n{}: {evidence}\n  {advice}{}",
                kind.as_str(),
                flag.unwrap_or_default()
            )?;
        }
    }
    Ok(())
}
