//! `splitsolve fit`.

mod fitted;
mod model;
mod shards;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use splitsolve::formats::table::{self, Options, Purpose, Table};
use splitsolve::linalg::with_threads;
use splitsolve::models::{self, Alphas, CrossValidation, Data, Folds, LinearModel};
use splitsolve::{Names, Settings};

use crate::engine::EngineFlags;
use crate::exit::{Exit, Failure};
use crate::files::TitledRun;
use crate::mpi::Connect;
use crate::outputs::OutputFlags;
use crate::progress::Progress;
use crate::settings::SettingFlags;
use crate::table::DialectFlags;
use fitted::Validation;
use model::{Kind, ModelFlags};

pub(crate) use fitted::Fitted;

const EXAMPLES: &str = "\
Examples:
  splitsolve fit lasso houses.csv --target price --categorical district --standardize
  splitsolve fit logistic part-*.parquet --target churned --drop id --alpha 0.01 --output model.json";

/// Fit a linear model to a table
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Fit {
    /// The model
    #[arg(value_name = "MODEL")]
    kind: Kind,
    /// CSV, TSV, LIBSVM or Parquet, gzipped or not; several files are shards of one table
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// The column to predict, by name or position [default: the first]
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,
    /// Leave a column out; may be repeated, or be a list with commas
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
    /// Code a column as one indicator for each of its values; may be repeated, or be a list
    #[arg(long, value_name = "COLUMN")]
    categorical: Vec<String>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    dialect: DialectFlags,
    #[command(flatten)]
    settings: SettingFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

/// A fit at the `alpha` that was given, or the search that chose one.
enum Outcome {
    Given(models::Fit),
    Searched(CrossValidation),
}

impl Fit {
    pub(crate) fn run(self, connect: Connect) -> Result<Exit, Failure> {
        if self.engine.are_given() {
            return self.run_on_shards(connect);
        }
        let mut settings = self.settings.settings()?;
        let model = self.model.build(self.kind)?;
        self.check_settings(&settings)?;
        self.outputs.check(&self.data)?;
        let progress = Progress::start(&settings);
        let options = Options { any_layout: true, ..self.options(&model) };
        let table = with_threads(settings.threads, || table::read(&self.data, &options))?;
        let names = feature_names(&table)?;
        check_classes(&table)?;
        progress.follow(&mut settings);
        let data = Data::new(&table.x, &table.y);
        let outcome = match self.model.folds() {
            None => Outcome::Given(model.fit(&data, &settings)?),
            Some(folds) => {
                let (splits, alphas) =
                    (Folds::shuffled(&data, model.loss, folds)?, Alphas::usual(&model));
                Outcome::Searched(model.cross_validate(&data, &splits, &alphas, &settings)?)
            }
        };
        drop(progress);
        self.deliver(model, &table, names, outcome)
    }

    fn check_settings(&self, settings: &Settings) -> Result<(), Failure> {
        if settings.textbook {
            return Err(Failure::usage("--textbook applies to solve, not to fit"));
        }
        if settings.warm_start.is_some() && self.model.folds().is_some() {
            return Err(Failure::usage("--warm-start needs --alpha: each fold starts afresh"));
        }
        Ok(())
    }

    fn options(&self, model: &LinearModel) -> Options {
        let classifies = model.loss.is_classifier();
        let purpose = if classifies { Purpose::Classification } else { Purpose::Regression };
        Options {
            target: self.target.clone(),
            drop: self.drop.clone(),
            categorical: self.categorical.clone(),
            ..self.dialect.options(purpose)
        }
    }

    fn deliver(
        &self,
        mut model: LinearModel,
        table: &Table,
        names: Names,
        outcome: Outcome,
    ) -> Result<Exit, Failure> {
        let (validation, fit) = match outcome {
            Outcome::Given(fit) => (None, fit),
            Outcome::Searched(search) => {
                model.alpha = search.alpha;
                (Some(Validation::of(&search)), search.fit)
            }
        };
        let fitted = Fitted::new(self.kind, &model, table, &fit.predictor, validation);
        let mut solution = fit.solution;
        // These have an entry for each row, which a saved model should not grow with.
        (solution.y, solution.z) = (Vec::new(), Vec::new());
        solution.names = Some(Arc::new(names));
        self.outputs.deliver(&TitledRun { title: self.title(table), solution }, &fitted)
    }

    fn title(&self, table: &Table) -> String {
        let source = match &self.data[..] {
            [path] => path.file_name().unwrap_or_default().display().to_string(),
            paths => format!("{} files", paths.len()),
        };
        let (target, rows) = (table.target.as_deref().unwrap_or_default(), table.x.rows());
        format!("{} of {target} in {source}, {rows} rows, {} features", self.kind, table.x.cols())
    }
}

fn feature_names(table: &Table) -> Result<Names, Failure> {
    let mut names = Names::default();
    match table.features.iter().find(|feature| !names.variables.insert(feature.to_string())) {
        Some(twin) => Err(Failure::input(format_args!(
            "a column and an indicator are both called {:?}: rename the column",
            twin.to_string()
        ))),
        None => Ok(names),
    }
}

/// Refuses a target that is a measurement or a name, where each value would become a class,
/// and one where a word would become two classes for the way that it was typed.
fn check_classes(table: &Table) -> Result<(), Failure> {
    let (classes, target) = (&table.classes, table.target.as_deref().unwrap_or_default());
    let is_fraction = |label: &String| label.parse().is_ok_and(|value: f64| value.fract() != 0.0);
    if classes.len() > 2
        && (classes.iter().any(is_fraction) || 2 * classes.len() > table.x.rows() + 2)
    {
        return Err(Failure::input(format_args!(
            "the target {target:?} has {} different values in {} rows, so it is not a class: \
             choose another with --target, or fit a regression such as lasso",
            classes.len(),
            table.x.rows()
        )));
    }
    let mut spellings = HashMap::new();
    // Single letters are codes, in which case can count.
    for class in classes.iter().filter(|class| class.chars().count() > 1) {
        if let Some(twin) = spellings.insert(class.to_lowercase(), class) {
            return Err(Failure::input(format_args!(
                "the target {target:?} holds both {twin:?} and {class:?}: write each class one way"
            )));
        }
    }
    Ok(())
}
