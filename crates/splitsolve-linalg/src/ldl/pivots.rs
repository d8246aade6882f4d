//! The diagonal `D`, and the repair of pivots that rounding has spoilt.

/// A pivot under this fraction of the sum of its terms' magnitudes has no correct digit.
const NOISE: f64 = 1e-16;

/// The pivots, in the order of elimination.
#[derive(Clone, Debug)]
pub(crate) struct Pivots {
    signs: Box<[f64]>,
    values: Box<[f64]>,
    inverses: Box<[f64]>,
    repaired: Box<[bool]>,
}

/// Consecutive pivots that are being computed.
pub(crate) struct PivotsMut<'a> {
    signs: &'a [f64],
    /// The matrix's diagonal entry until the column is eliminated, then its pivot.
    pub(super) values: &'a mut [f64],
    pub(super) inverses: &'a mut [f64],
    repaired: &'a mut [bool],
}

impl Pivots {
    /// Pivots that should be positive where `positive` says so, and negative elsewhere.
    pub(crate) fn new(positive: impl Iterator<Item = bool>) -> Self {
        let signs: Box<[f64]> =
            positive.map(|positive| if positive { 1.0 } else { -1.0 }).collect();
        let repaired = vec![false; signs.len()].into();
        Self { values: signs.clone(), inverses: signs.clone(), signs, repaired }
    }

    /// Begins a factorisation of a matrix with this diagonal.
    pub(crate) fn start(&mut self, diagonal: impl Iterator<Item = f64>) {
        self.values.iter_mut().zip(diagonal).for_each(|(value, entry)| *value = entry);
        self.repaired.fill(false);
    }

    pub(crate) fn all(&mut self) -> PivotsMut<'_> {
        let Self { signs, values, inverses, repaired } = self;
        PivotsMut { signs, values, inverses, repaired }
    }

    #[inline(always)]
    pub(crate) fn inverses(&self) -> &[f64] {
        &self.inverses
    }

    pub(crate) fn first_repaired(&self) -> Option<usize> {
        // Without a branch the first pass is vectorised, and it is mostly the only one.
        let any = self.repaired.iter().fold(false, |any, repaired| any | repaired);
        any.then(|| self.repaired.iter().position(|&repaired| repaired))?
    }
}

impl PivotsMut<'_> {
    /// Takes `pivot`, from which terms of total size `magnitude` were subtracted, or repairs it.
    /// Returns the inverse of what was taken.
    #[inline(always)]
    pub(super) fn accept(&mut self, col: usize, mut pivot: f64, magnitude: f64) -> f64 {
        let (sign, diagonal) = (self.signs[col], self.values[col].abs());
        let noise = NOISE * (magnitude + diagonal);
        if !(sign * pivot > noise) {
            pivot = sign * pivot.abs().max(diagonal).max(noise).max(f64::MIN_POSITIVE);
            self.repaired[col] = true;
        }
        (self.values[col], self.inverses[col]) = (pivot, 1.0 / pivot);
        self.inverses[col]
    }

    /// Removes the first `count` pivots, and returns them.
    #[inline]
    pub(super) fn split_off(&mut self, count: usize) -> Self {
        let signs;
        (signs, self.signs) = self.signs.split_at(count);
        Self {
            signs,
            values: super::split_off(&mut self.values, count),
            inverses: super::split_off(&mut self.inverses, count),
            repaired: super::split_off(&mut self.repaired, count),
        }
    }
}
