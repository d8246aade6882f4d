//! The named sets of the RHS, RANGES and BOUNDS sections.

use foldhash::HashMap;

/// A value, and the line that gives it.
#[derive(Clone, Copy)]
pub(super) struct Given {
    pub(super) value: f64,
    pub(super) line: u64,
}

/// Two different values that one set gives to the same target.
pub(super) struct Conflict {
    pub(super) target: usize,
    pub(super) first: Given,
    pub(super) second: Given,
}

/// Values for numbered targets, each from a named set.
///
/// Sets that give the same target are alternatives, and the format says to take the first. Some
/// writers instead name every line anew, so sets that do not meet are all taken.
#[derive(Default)]
pub(super) struct Sets {
    numbers: HashMap<String, usize>,
    /// The set, the target and the value.
    entries: Vec<(usize, usize, Given)>,
}

impl Sets {
    pub(super) fn push(&mut self, set: &str, target: usize, given: Given) {
        let next = self.numbers.len();
        let number = self.numbers.get(set).copied().unwrap_or_else(|| {
            self.numbers.insert(set.to_owned(), next);
            next
        });
        self.entries.push((number, target, given));
    }

    /// The value of each of `targets` targets, if it has one.
    pub(super) fn values(&self, targets: usize) -> Result<Vec<Option<Given>>, Conflict> {
        let mut first_sets = vec![None; targets];
        let alternatives = (self.entries.iter())
            .any(|&(set, target, _)| *first_sets[target].get_or_insert(set) != set);
        let mut values = vec![None; targets];
        for &(_, target, second) in self.entries.iter().filter(|e| e.0 == 0 || !alternatives) {
            let first = *values[target].get_or_insert(second);
            if first.value != second.value {
                return Err(Conflict { target, first, second });
            }
        }
        Ok(values)
    }
}
