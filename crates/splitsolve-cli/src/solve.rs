//! `splitsolve solve`.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Serialize, Serializer};
use splitsolve::explain::significant;
use splitsolve::formats::{Problem, SpreadProblem};
use splitsolve::linalg::KktMethod;
use splitsolve::{Solution, Status};

use crate::engine::EngineFlags;
use crate::exit::{Exit, Failure};
use crate::files::{RUN_FORMAT, TitledRun};
use crate::mpi::Connect;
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
  splitsolve solve model.mps.gz --tol 1e-8 --output run.json --report run.html
  mpiexec -n 8 splitsolve solve huge.mps --engine mpi --checkpoint state";

/// Solve a linear, quadratic or cone program from a file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Solve {
    /// The problem: MPS, QPS, SDPA or CBF, gzipped or not
    file: PathBuf,
    /// How to solve the linear systems [default: chosen by their cost]
    #[arg(long, value_name = "METHOD")]
    linear_solver: Option<LinearSolver>,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    settings: SettingFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LinearSolver {
    /// A dense factor
    Dense,
    /// A sparse factor
    Sparse,
    /// None: linearized ADMM, which needs only products
    #[value(alias = "cg")]
    Linearized,
}

impl From<LinearSolver> for KktMethod {
    fn from(solver: LinearSolver) -> Self {
        match solver {
            LinearSolver::Dense => Self::Dense,
            LinearSolver::Sparse => Self::Sparse,
            LinearSolver::Linearized => Self::Linearized,
        }
    }
}

impl Solve {
    /// Solves on all ranks. The first puts out the result.
    pub(crate) fn run(self, connect: Connect) -> Result<Exit, Failure> {
        let check = || self.outputs.check(&[&self.file]);
        let (world, mut settings) = self.engine.start(connect, &self.settings, check)?;
        let progress = (world.rank() == 0).then(|| Progress::start(&settings));
        let mut spread = SpreadProblem::read(&self.file, world.clone(), &settings)?;
        spread.set_method(self.linear_solver.map(Into::into));
        progress.iter().for_each(|progress| progress.follow(&mut settings));
        let solution = spread.solve(self.engine.checkpoint(), &settings);
        let solution = solution.map_err(|error| Failure::in_file(&self.file, error))?;
        drop(progress);
        if world.rank() != 0 {
            return Ok(Exit::Success);
        }

        let problem = spread.outline();
        let (constraints, variables) = problem.shape();
        let name = self.file.file_name().unwrap_or_default().display();
        let title = format!("{name}, {variables} variables, {constraints} constraints");
        let run = TitledRun { title, solution };
        self.outputs.deliver(&run, &Point::of(&run.solution, problem))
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
