//! `splitsolve solve`.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Serialize, Serializer};
use splitsolve::explain::significant;
use splitsolve::formats::{self, Problem};
use splitsolve::{Solution, Status};

use crate::exit::{Exit, Failure};
use crate::files::{RUN_FORMAT, TitledRun};
use crate::outputs::{Answer, OutputFlags};
use crate::progress::Progress;
use crate::settings::SettingFlags;
use crate::spreadsheet::{self, Text};
use crate::text;

/// The most variables that the summary lists, so that it fits on a screen.
const LISTED_VARIABLES: usize = 12;

const EXAMPLES: &str = "\
Examples:
  splitsolve solve portfolio.qps
  splitsolve solve model.mps.gz --tol 1e-8 --output run.json --report run.html";

/// Solve a linear, quadratic or cone program from a file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Solve {
    /// The problem: MPS, QPS, SDPA or CBF, gzipped or not
    file: PathBuf,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Solve {
    pub(crate) fn run(self) -> Result<Exit, Failure> {
        let mut settings = self.settings.settings()?;
        self.outputs.check(&[&self.file])?;
        let progress = Progress::start(&settings);
        let problem = formats::read_with(&self.file, &settings)?;
        progress.follow(&mut settings);
        let solution = problem.solve(&settings).map_err(|e| Failure::in_file(&self.file, e))?;
        drop(progress);

        let (constraints, variables) = problem.shape();
        let name = self.file.file_name().unwrap_or_default().display();
        let title = format!("{name}, {variables} variables, {constraints} constraints");
        let run = TitledRun { title, solution };
        self.outputs.deliver(&run, &Point::of(&run.solution, &problem))
    }
}

/// The solution and the multipliers by name.
#[derive(Serialize)]
struct Point<'a> {
    values: ByName<'a>,
    multipliers: ByName<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    crossed_bounds: Vec<(String, String)>,
}

/// A vector whose names are made only as they are written: a cone program can have millions of
/// rows, and its summary shows none.
struct ByName<'a> {
    solution: &'a Solution,
    values: &'a [f64],
    name: fn(&Solution, usize) -> String,
}

impl ByName<'_> {
    fn entries(&self) -> impl ExactSizeIterator<Item = (String, f64)> {
        self.values.iter().enumerate().map(|(at, &value)| ((self.name)(self.solution, at), value))
    }
}

impl Serialize for ByName<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.entries())
    }
}

impl<'a> Point<'a> {
    fn of(solution: &'a Solution, problem: &Problem) -> Self {
        let is_infeasible = solution.status == Status::PrimalInfeasible;
        let crossed_bounds = if is_infeasible { problem.crossed_bounds() } else { Vec::new() };
        Self {
            crossed_bounds,
            values: ByName { solution, values: &solution.x, name: Solution::variable_name },
            multipliers: ByName { solution, values: &solution.y, name: Solution::constraint_name },
        }
    }
}

/// Lists the first of the bounds that no value fits, if there are any.
pub(crate) fn describe_crossed_bounds(
    out: &mut dyn Write,
    crossed: &[(String, String)],
) -> io::Result<()> {
    match crossed.split_at(crossed.len().min(LISTED_VARIABLES)) {
        ([], _) => Ok(()),
        (listed, rest) => text::section(out, "Bounds that no value fits", listed, rest.len()),
    }
}

impl Answer for Point<'_> {
    const FORMAT: &'static str = RUN_FORMAT;

    fn fields(&self) -> impl Serialize {
        self
    }

    fn tabulate(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows = self.values.entries().map(|(name, value)| (Text(name), value));
        spreadsheet::write(out, ["variable", "value"], rows)
    }

    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.values.solution.status.is_infeasible() {
            return describe_crossed_bounds(out, &self.crossed_bounds);
        }
        let listed = self.values.entries().take(LISTED_VARIABLES);
        let lines: Vec<_> = listed.map(|(name, value)| (name, significant(value, 7))).collect();
        text::section(out, "Variables", &lines, self.values.entries().len() - lines.len())
    }
}
