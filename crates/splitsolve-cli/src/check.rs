//! `splitsolve check`.

use std::io::{self, Write};
use std::path::PathBuf;

use splitsolve::explain::{Inspection, significant};
use splitsolve::{Names, Settings, formats};

use crate::exit::{Exit, Failure};
use crate::solve::describe_crossed_bounds;
use crate::{interrupt, text};

/// Describe a problem's size, scaling, convexity and cost, without solving it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  splitsolve check portfolio.qps")]
pub(crate) struct Check {
    /// The problem: MPS, QPS, SDPA or CBF, gzipped or not
    file: PathBuf,
    /// Print one JSON object instead
    #[arg(long)]
    json: bool,
}

impl Check {
    pub(crate) fn run(self) -> Result<Exit, Failure> {
        let settings = Settings { interrupt: interrupt::hook(), ..Settings::default() };
        let problem = formats::read_with(&self.file, &settings)?;
        let inspection = problem.inspect().map_err(|error| Failure::in_file(&self.file, error))?;
        text::print(|out| match self.json {
            true => text::json(out, &inspection),
            false => describe(out, &inspection, problem.names()),
        })?;
        Ok(if inspection.convex { Exit::Success } else { Exit::BadInput })
    }
}

fn describe(out: &mut dyn Write, found: &Inspection, names: Option<&Names>) -> io::Result<()> {
    let convexity = match &found.nonconvex_variable {
        Some(name) => format!("not convex: the objective curves the wrong way along {name}"),
        None => "convex".into(),
    };
    let mut lines = vec![
        ("problem", found.kind.to_owned()),
        ("variables", found.variables.to_string()),
        ("constraints", format!("{} (equalities: {})", found.constraints, found.equalities)),
        ("nonzeros", format!("{} in A, {} in P", found.nonzeros_a, found.nonzeros_p)),
        ("convexity", convexity),
    ];
    let cones: Vec<_> = found.cones.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    lines.extend((!cones.is_empty()).then(|| ("cones", cones.join(", "))));
    text::aligned(out, "", &lines)?;
    describe_crossed_bounds(out, &found.crossed_bounds)?;

    let mut sizes: Vec<_> = found.magnitudes.iter().map(|(&of, s)| (of, s.to_string())).collect();
    sizes.extend(found.scaling.extremes(names));
    let span = significant(found.scaling.ratio(), 2);
    let verdict = if found.poorly_scaled { "poor: consider other units" } else { "fine" };
    sizes.push((
        "scaling",
        format!("rows or columns differ by a factor of {span}, which is {verdict}"),
    ));
    text::section(out, "Magnitudes", &sizes, 0)?;

    let mut cost = vec![("method", found.method.to_owned())];
    if found.factor_nonzeros > 0 {
        let megabytes = significant(found.factor_bytes as f64 / 1e6, 2);
        cost.push(("factor", format!("{} nonzeros, about {megabytes} MB", found.factor_nonzeros)));
        cost.push(("factorisation", format!("{:.1e} operations", found.factor_operations)));
    }
    text::section(out, "Linear system", &cost, 0)
}
