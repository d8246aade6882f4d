//! `splitsolve predict`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Number, Value};
use splitsolve::formats::table::{self, Feature, Options, Purpose};

use crate::exit::{Exit, Failure};
use crate::fit::Fitted;
use crate::interrupt::Interruptible;
use crate::spreadsheet::{self, Text};
use crate::table::DialectFlags;
use crate::{files, text};

const EXAMPLES: &str = "\
Examples:
  splitsolve predict model.json new-houses.csv
  splitsolve predict model.json customers.parquet --probabilities --output scores.csv";

/// Apply a saved model to a table, matching columns by name
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Predict {
    /// The model that `fit --output` saved
    #[arg(value_name = "MODEL.json")]
    model: PathBuf,
    /// CSV, TSV, LIBSVM or Parquet, gzipped or not; several files are shards of one table
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// For logistic: also give the probability of each class
    #[arg(long)]
    probabilities: bool,
    /// Let a categorical value that the fit never saw have no effect, instead of stopping
    #[arg(long)]
    allow_new_values: bool,
    /// Give one JSON object instead of CSV
    #[arg(long)]
    json: bool,
    /// Write to a file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    dialect: DialectFlags,
}

/// One prediction for each row.
struct Predictions<'a> {
    /// Numbers, or indices into `classes`.
    values: Vec<f64>,
    classes: &'a [String],
    /// A row of one for each class, if they were asked for.
    probabilities: Option<Vec<f64>>,
}

impl Predict {
    pub(crate) fn run(self) -> Result<Exit, Failure> {
        let inputs: Vec<_> = self.data.iter().chain([&self.model]).collect();
        self.output.iter().try_for_each(|path| files::check_destination(path, &inputs))?;
        let fitted = Fitted::load(&self.model)?;
        let purpose = Purpose::Prediction(fitted.features.clone());
        let options = Options { any_layout: true, ..self.dialect.options(purpose) };
        let table = table::read(&self.data, &options)?;
        if !self.allow_new_values {
            check_levels(&fitted.features, &table.features)?;
        }
        let predictor = fitted.predictor(&table.features);
        let probabilities = self.probabilities.then(|| predictor.probabilities(&table.x));
        let predictions = Predictions {
            values: predictor.predict(&table.x)?,
            classes: &fitted.classes,
            probabilities: probabilities.transpose()?,
        };
        let json = self.json || self.output.iter().any(|path| files::has_extension(path, "json"));
        let write =
            |out: &mut dyn Write| if json { predictions.json(out) } else { predictions.csv(out) };
        match &self.output {
            Some(path) => files::save(path, write)?,
            None => text::print(|out| write(&mut Interruptible(out)))?,
        }
        Ok(Exit::Success)
    }
}

/// Refuses a categorical value that has no coefficient, since it is often a misspelling.
fn check_levels(known: &[Feature], found: &[Feature]) -> Result<(), Failure> {
    let known: HashSet<_> = known.iter().collect();
    match found.iter().find(|feature| feature.level.is_some() && !known.contains(feature)) {
        Some(Feature { column, level: Some(level) }) => Err(Failure::input(format_args!(
            "column {column:?} holds {level:?}, which the fit never saw: correct it, or let it \
             have no effect with --allow-new-values"
        ))),
        _ => Ok(()),
    }
}

impl Predictions<'_> {
    fn probability_rows(&self) -> Option<std::slice::Chunks<'_, f64>> {
        Some(self.probabilities.as_ref()?.chunks(self.classes.len()))
    }

    fn csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut header = vec!["prediction".to_owned()];
        if self.probabilities.is_some() {
            header.extend(self.classes.iter().map(|class| format!("P({class})")));
        }
        if self.classes.is_empty() {
            return spreadsheet::write(out, header, self.values.iter());
        }
        let mut probabilities = self.probability_rows();
        let rows = self.values.iter().map(|&class| {
            let shares = probabilities.as_mut().and_then(Iterator::next).unwrap_or_default();
            (Text(&self.classes[class as usize]), shares)
        });
        spreadsheet::write(out, header, rows)
    }

    fn json(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Values<'a> {
            Numbers(&'a [f64]),
            Labels(Vec<&'a Value>),
        }
        #[derive(Serialize)]
        struct Object<'a> {
            predictions: Values<'a>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            classes: &'a [String],
            #[serde(skip_serializing_if = "Option::is_none")]
            probabilities: Option<Vec<&'a [f64]>>,
        }
        // A label that was a number in the file stays one, unless it is an integer beyond 64 bits.
        let label = |class: &String| {
            let is_exact = |number: &Number| !number.is_f64() || class.contains('.');
            class.parse().ok().filter(is_exact).map_or(class.as_str().into(), Value::Number)
        };
        let labels: Vec<_> = self.classes.iter().map(label).collect();
        let predictions = match self.classes {
            [] => Values::Numbers(&self.values),
            _ => Values::Labels(self.values.iter().map(|&class| &labels[class as usize]).collect()),
        };
        let probabilities = self.probability_rows().map(Iterator::collect);
        text::json(out, &Object { predictions, classes: self.classes, probabilities })
    }
}
