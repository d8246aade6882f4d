//! What each column of a file is for.

use foldhash::HashMap;
use indexmap::IndexSet;

use super::cells::{self, flag_value};
use super::{Options, Purpose};
use crate::formats::source::quoted;

/// Names that mark a column as the target, which makes the first column a doubtful default.
const TARGET_NAMES: [&str; 3] = ["y", "target", "label"];
/// The most column names that a message lists.
const LISTED_NAMES: usize = 12;

/// Where the cells of a column go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// To this numeric feature.
    Number(usize),
    /// To this categorical column.
    Category(usize),
    /// To the numeric target.
    Target,
    /// To the class labels.
    Class,
    /// Nowhere.
    Ignored,
    /// Nowhere, and they must be empty: a spreadsheet's spare column, but not a row index.
    Unnamed,
}

/// The columns of the table, fixed by the model or else by the first shard.
pub(super) struct Columns<'a> {
    pub(super) options: &'a Options,
    pub(super) numeric: Vec<String>,
    pub(super) categorical: Vec<String>,
    pub(super) target: Option<String>,
}

/// The column names of one file, for look-up.
struct Header<'a> {
    names: &'a [String],
    /// How many hold data. The rest are a row index, which is read only where it is asked for.
    data_columns: usize,
    predicting: bool,
    /// The positions of each name in lower case.
    positions: HashMap<String, Vec<usize>>,
}

impl<'a> Header<'a> {
    fn new(names: &'a [String], data_columns: usize, predicting: bool) -> Self {
        let mut positions = HashMap::<_, Vec<_>>::default();
        for (at, name) in names.iter().enumerate() {
            positions.entry(name.to_lowercase()).or_default().push(at);
        }
        Self { names, data_columns, predicting, positions }
    }

    /// The columns with this name, or else those that have it in another letter case.
    fn matches(&self, name: &str) -> Vec<usize> {
        let loose = self.positions.get(&name.trim().to_lowercase()).cloned().unwrap_or_default();
        let exact: Vec<_> = loose.iter().copied().filter(|&at| self.names[at] == name).collect();
        if exact.is_empty() { loose } else { exact }
    }

    /// The one column in `found`, which was sought as `name`. A message starts with `context`.
    fn only(&self, found: &[usize], name: &str, context: &str) -> Result<usize, String> {
        match *found {
            [at] => Ok(at),
            [] => {
                let listed = self.names.iter().take(LISTED_NAMES).map(|name| quoted(name));
                let more = if self.names.len() > LISTED_NAMES { ", …" } else { "" };
                let listed = listed.collect::<Vec<_>>().join(", ");
                let name = quoted(name);
                Err(format!("{context} column {name}, but the columns are {listed}{more}"))
            }
            [first, second, ..] => {
                let (first, second, name) = (first + 1, second + 1, quoted(name));
                let drop = if self.predicting { "" } else { &format!(", or use --drop {second}") };
                Err(format!(
                    "columns {first} and {second} are both called {name}: rename one{drop}"
                ))
            }
        }
    }

    /// The columns that a flag's value stands for: by name, or else by position.
    fn flagged(&self, value: &str) -> Vec<usize> {
        let by_name = self.matches(value);
        let position = value.parse().ok().filter(|at| (1..=self.names.len()).contains(at));
        if by_name.is_empty() { position.map(|at| at - 1).into_iter().collect() } else { by_name }
    }

    /// A flag's values, where one that is no column is taken as a list with commas.
    fn listed<'v>(&self, values: &'v [String]) -> impl Iterator<Item = &'v str> {
        let most = |value: &String| if self.flagged(value).is_empty() { usize::MAX } else { 1 };
        values.iter().flat_map(move |value| value.splitn(most(value), ','))
    }
}

impl<'a> Columns<'a> {
    pub(super) fn new(options: &'a Options) -> Self {
        let (mut numeric, mut categorical) = (Vec::new(), IndexSet::new());
        if let Purpose::Prediction(features) = &options.purpose {
            for feature in features {
                match feature.level {
                    Some(_) => _ = categorical.insert(feature.column.clone()),
                    None => numeric.push(feature.column.clone()),
                }
            }
        }
        Self { options, numeric, categorical: categorical.into_iter().collect(), target: None }
    }

    /// The role of each column of a file with these names. Those past `data_columns` are its row
    /// index.
    pub(super) fn roles(
        &mut self,
        names: &[String],
        data_columns: usize,
    ) -> Result<Vec<Role>, String> {
        let predicting = self.options.is_prediction();
        let header = Header::new(names, data_columns, predicting);
        let first_shard = !predicting && self.target.is_none();
        let mut roles = vec![None; names.len()];
        for value in header.listed(&self.options.drop) {
            let found = header.flagged(value);
            if found.is_empty() && first_shard {
                header.only(&found, value, "--drop names")?;
            }
            found.into_iter().for_each(|at| roles[at] = Some(Role::Ignored));
        }
        if first_shard {
            self.choose(&header, &roles)?;
        }
        let context = if predicting { "the model needs" } else { "the first file has" };
        for (name, role) in self.wanted() {
            let mut found = header.matches(name);
            found.retain(|&at| roles[at].is_none());
            roles[header.only(&found, name, context)?] = Some(role);
        }
        let spare = |at: usize| match names[at].as_str() {
            _ if predicting || at >= data_columns => Ok(Role::Ignored),
            "" => Ok(Role::Unnamed),
            name => Err(format!(
                "column {} is not in the first file: leave it out with --drop {}",
                quoted(name),
                flag_value(name)
            )),
        };
        roles.into_iter().enumerate().map(|(at, role)| role.map_or_else(|| spare(at), Ok)).collect()
    }

    fn wanted(&self) -> impl Iterator<Item = (&String, Role)> {
        let classifying = matches!(self.options.purpose, Purpose::Classification);
        let target = if classifying { Role::Class } else { Role::Target };
        (self.target.iter().map(move |name| (name, target)))
            .chain(self.numeric.iter().zip((0..).map(Role::Number)))
            .chain(self.categorical.iter().zip((0..).map(Role::Category)))
    }

    /// Sorts the first shard's columns into target, numeric and categorical.
    fn choose(&mut self, header: &Header<'_>, dropped: &[Option<Role>]) -> Result<(), String> {
        let names = header.names;
        let usable = |at: &usize| dropped[*at].is_none() && !names[*at].is_empty();
        let flagged = |value: &str, flag: &str| {
            let at = header.only(&header.flagged(value), value, &format!("{flag} names"))?;
            let unusable =
                || format!("{flag} names column {}, which is dropped or unnamed", at + 1);
            Some(at).filter(usable).ok_or_else(unusable)
        };
        let target = match &self.options.target {
            Some(value) => flagged(value, "--target")?,
            None => default_target(names, (0..names.len()).filter(usable))?,
        };
        let mut coded = vec![false; names.len()];
        for value in header.listed(&self.options.categorical) {
            coded[flagged(value, "--categorical")?] = true;
        }
        let is_feature = |&at: &usize| at != target && (at < header.data_columns || coded[at]);
        for at in (0..names.len()).filter(usable).filter(is_feature) {
            let kind = if coded[at] { &mut self.categorical } else { &mut self.numeric };
            kind.push(names[at].clone());
        }
        if self.numeric.is_empty() && self.categorical.is_empty() {
            return Err(format!(
                "there is no column besides the target {}; if the cells were not told apart, use \
                 --delimiter",
                quoted(&names[target])
            ));
        }
        self.target = Some(names[target].clone());
        Ok(())
    }
}

/// The first usable column, unless another is named like a target.
fn default_target(
    names: &[String],
    mut usable: impl Iterator<Item = usize>,
) -> Result<usize, String> {
    let first = usable.next().ok_or("no column is left to fit")?;
    let suggests = |at: &usize| TARGET_NAMES.iter().any(|n| names[*at].eq_ignore_ascii_case(n));
    match usable.find(suggests) {
        Some(other) if !suggests(&first) => Err(format!(
            "the target could be the first column, {}, or {}: choose with --target",
            quoted(&names[first]),
            quoted(&names[other])
        )),
        _ => Ok(first),
    }
}

impl Role {
    pub(super) fn is_numeric(self) -> bool {
        matches!(self, Self::Number(_) | Self::Target)
    }

    /// Its place among a row's `width` numeric features followed by its target, if it is numeric.
    pub(super) fn slot(self, width: usize) -> Option<usize> {
        match self {
            Self::Number(slot) => Some(slot),
            _ => self.is_numeric().then_some(width),
        }
    }

    /// How to do without this column, as the end of a message. A model cannot.
    pub(super) fn alternative(self, name: &str, predicting: bool) -> String {
        match self {
            _ if predicting => String::new(),
            Self::Target | Self::Class => ", or choose another column with --target".into(),
            _ => format!(", or leave the column out with --drop {}", flag_value(name)),
        }
    }

    /// Why `cell` cannot be used in this role, in the column at `position` with this name.
    pub(super) fn cell_error(
        self,
        cell: &[u8],
        name: &str,
        position: usize,
        predicting: bool,
    ) -> String {
        let if_text = match self {
            _ if predicting => String::new(),
            Self::Target | Self::Class => ", fit logistic or svm if it is a label".into(),
            _ => format!(", code the column with --categorical {}", flag_value(name)),
        };
        let (text, position) = (String::from_utf8_lossy(cell), position + 1);
        let why = match self {
            Self::Unnamed => {
                return format!(
                    "column {position} holds {} but has no name: name it, or leave it out with \
                     --drop {position}",
                    quoted(&text)
                );
            }
            _ if str::from_utf8(cell).is_err() => {
                format!("{} is not UTF-8 text: save the file as UTF-8", quoted(&text))
            }
            _ => cells::cell_error(&text, &if_text, &self.alternative(name, predicting)),
        };
        format!("column {position} ({}): {why}", quoted(name))
    }
}
