//! What the splittings share in one solve: the blocks, the best point and the checkpoint.

use std::path::Path;

use splitsolve_core::{Halt, Measures, Run, WarmStart};
use splitsolve_linalg::Dense;

use super::agent::{Agent, Step};
use super::checkpoint::{Checkpoint, Fingerprint, Identity, Saved};
use super::layout::Layout;
use super::prox::Prox;
use super::team::{Team, agree_in, raise_together};
use super::{Coupling, Numbers};
use crate::composite::optimality::correction::is_composed_loss;
use crate::functions::{Objective, Term};
use crate::operators::Operator;
use crate::{Result, validate};

/// Up to this many variables, matrices cost less than the rounds that they save.
const FEW_VARIABLES: usize = 1500;

/// Up to this many they still do if the data is as large as one of them. A factorisation then
/// takes under a second.
const MOST_VARIABLES: usize = 3000;

/// Entries that the matrices of all blocks may take, however small the data: 512 MB.
const ALWAYS_AFFORDABLE: usize = 1 << 26;

pub(super) struct Session<'a> {
    pub team: Team<'a, Agent>,
    pub layout: Layout,
    pub g: Objective,
    pub prox_of_g: Prox,
    pub is_convex: bool,
    /// Whether every block is differentiable.
    pub is_smooth: bool,
    /// The typical curvature of a block, if there is any.
    pub curvature: Option<f64>,
    /// A block's mean curvature along each entry of the shared vector. None is zero.
    pub curvatures: Vec<f64>,
    /// Whether a penalty for each entry costs no prox its closed or fast form.
    pub takes_entry_steps: bool,
    /// The size of the objective's parts when it was last measured.
    pub magnitude: f64,
    /// The iteration at which the test first passed a point that visibly misses a set, and how often.
    pub deferred: Option<(usize, usize)>,
    /// In a sharing problem, the blocks' maps side by side, once they have been gathered.
    pub total: Option<Operator>,
    /// The point to return, and its measures.
    pub best: Option<Point>,
    pub measures: Measures,
    /// The checkpoint, and the fingerprint of each of this process's blocks.
    pub checkpoint: Option<(Checkpoint, Vec<u64>)>,
    /// The iterations of the runs that this one resumes.
    pub earlier: f64,
    /// What the run has done, for the result's `splitting`.
    pub words: String,
}

/// An iterate. A run can start from its rows alone.
#[derive(Clone, Debug, Default)]
pub(super) struct Point {
    /// The agreed point, or the total that `g` is charged for.
    pub z: Vec<f64>,
    /// In a sharing problem, each block's own variable, and the price of each entry.
    pub x: Vec<Numbers>,
    pub price: Vec<f64>,
    /// The z-step's value and the multiplier of each row.
    pub b: Vec<f64>,
    pub y: Vec<f64>,
    /// The typical penalty.
    pub level: f64,
}

impl Point {
    /// Every block at `z`, with no multipliers.
    pub fn agreed(layout: &Layout, z: Vec<f64>, level: f64) -> Self {
        let (b, y, price) = (layout.copies(&z), vec![0.0; layout.rows()], vec![0.0; z.len()]);
        Self { z, x: Vec::new(), price, b, y, level }
    }
}

impl Session<'_> {
    /// The penalty that the data suggests.
    pub fn natural_level(&self) -> f64 {
        self.curvature.unwrap_or(1.0)
    }

    /// Whether every block is quadratic.
    pub fn is_quadratic(&self) -> bool {
        self.layout.notes.iter().all(|note| note.quadratic)
    }

    /// About how many entries the blocks' matrices hold.
    pub fn stored(&self) -> usize {
        self.layout.notes.iter().map(|note| note.stored).sum()
    }

    /// Whether each block may form a matrix on the whole variable. In a sharing problem the maps
    /// are gathered too, so together they must be no larger than one.
    pub fn affords_matrices(&self) -> bool {
        let (size, stored) = (self.layout.unknowns(), self.stored());
        (size <= FEW_VARIABLES || (size <= MOST_VARIABLES && size * size <= stored))
            && self.layout.notes.len() * size * size <= ALWAYS_AFFORDABLE.max(2 * stored)
            && self.layout.size() * size <= MOST_VARIABLES * MOST_VARIABLES
    }

    /// Whether some operator mixes the entries of the variable.
    pub fn couples_entries(&self) -> bool {
        let mut operators = self.g.terms().iter().filter_map(|term| term.operator.as_ref());
        self.layout.notes.iter().any(|note| note.stored > 0 || note.width.is_some())
            || operators.any(|operator| !operator.is_scalar())
    }

    /// Whether some term of the whole sum is a loss of a matrix. In a sharing problem, each term of
    /// `g` is behind the blocks' maps.
    pub fn has_matrix(&self) -> bool {
        let shares = self.layout.coupling == Coupling::Sharing;
        let of_g =
            |term: &Term| is_composed_loss(term) || shares && !term.function.properties().set;
        self.layout.notes.iter().any(|note| note.has_matrix) || self.g.terms().iter().any(of_g)
    }

    /// The operator from the whole variable to that of `g`, unless they are the same.
    pub fn total(&mut self, run: &mut Run<'_>) -> std::result::Result<Option<Operator>, Halt> {
        let Self { team, layout, total, .. } = self;
        if layout.coupling == Coupling::Sharing && total.is_none() {
            let (rows, cols, round) =
                (layout.size(), layout.unknowns(), team.ask(&Step::Map, &[], run));
            let mut values = vec![0.0; rows * cols];
            for (own, variables) in raise_together(run, round)?.owns().zip(&layout.variables) {
                values[variables[0] * rows..][..own.len()].copy_from_slice(own);
            }
            run.sum(&mut values)?;
            let matrix = Dense::new(rows, cols, crate::Layout::ColumnMajor, values)?;
            *total = Some(Operator::from(matrix).reshaped(&[cols], &layout.shape)?);
        }
        Ok(total.clone())
    }

    /// The user's starting point.
    pub fn warm_start(
        &mut self,
        start: &WarmStart,
        level: f64,
        run: &mut Run<'_>,
    ) -> Result<Point> {
        let point = self.own_start(start, level, run);
        let failure = point.as_ref().err().map(crate::Error::invalid);
        agree_in(run, failure.map_or(Ok(()), Err))?;
        point
    }

    fn own_start(&mut self, start: &WarmStart, level: f64, run: &mut Run<'_>) -> Result<Point> {
        let (layout, WarmStart { x, y, .. }) = (&self.layout, start);
        if layout.coupling == Coupling::Consensus {
            validate::vector("warm_start x", x, layout.size(), "one for each variable")?;
            let mut point = Point::agreed(layout, x.clone(), level);
            if let Some(y) = y {
                validate::vector(
                    "warm_start y",
                    y,
                    layout.rows(),
                    "one for each block's variable",
                )?;
                point.y.clone_from(y);
            }
            return Ok(point);
        }
        validate::vector("warm_start x", x, layout.widths().sum(), "for the blocks in turn")?;
        let mut rest = &x[..];
        let parts = layout.widths().filter_map(|width| rest.split_off(..width));
        let own: Vec<Numbers> =
            parts.skip(layout.local.start).take(layout.local.len()).map(Numbers::from).collect();
        let mut point = Point::agreed(layout, vec![0.0; layout.size()], level);
        let images = self.team.ask(&Step::Value, &own, run)?;
        let blocks = layout.notes[layout.local.clone()].iter().zip(images.owns()).zip(&own);
        let rows = blocks.map(|((note, image), x)| if note.width.is_some() { image } else { x });
        layout.join(rows, &mut point.b);
        if let Some(y) = y {
            validate::vector("warm_start y", y, layout.size(), "one for each entry of the sum")?;
            point.y = layout.copies(y);
        }
        Ok(point)
    }

    /// Takes `path` as the checkpoint, and returns the point that it holds, if it exists. Only
    /// the first process touches the file, so the others need not see it.
    pub fn resume(&mut self, path: &Path, run: &mut Run<'_>) -> Result<Option<Point>> {
        let own = self.team.ask(&Step::Identify, &[], run).and_then(|round| {
            let mut model = Fingerprint::default();
            model.text(&format!("{:?}", self.layout.coupling));
            let model = model.objective(&self.g, &self.layout.shape)?;
            Ok((model, round.owns().map(|own| own[0].to_bits()).collect()))
        });
        let mut all: Vec<(u64, Vec<u64>)> = agree_in(run, own)?;
        let identity = Identity::new(all[0].0, all.iter().flat_map(|own| &own.1).copied());
        let (checkpoint, rank) = (Checkpoint::new(path, identity), run.reduce().rank());
        let loaded = if rank == 0 { checkpoint.load() } else { Ok(None) };
        let (saved, prints) = (agree_in(run, loaded)?.swap_remove(0), all.swap_remove(rank).1);
        let point = saved.map(|saved| self.restore(saved, &prints));
        self.checkpoint = Some((checkpoint, prints));
        Ok(point)
    }

    /// The point that a checkpoint holds for the blocks with these fingerprints.
    fn restore(&mut self, saved: Saved, prints: &[u64]) -> Point {
        let (Saved { shared, shards, progress }, layout) = (saved, &self.layout);
        self.earlier = progress.get(1).copied().unwrap_or(0.0);
        let mut point = Point::agreed(layout, shared.0, progress[0]);
        let rows = if layout.coupling == Coupling::Sharing {
            std::mem::swap(&mut point.y, &mut point.b);
            &mut point.b
        } else {
            &mut point.y
        };
        for (span, own) in layout.spans.iter().zip(prints.iter().map(|print| shards.get(print))) {
            own.inspect(|own| rows[span.clone()].copy_from_slice(&own[..span.len()]));
        }
        point
    }

    pub fn checkpoint_is_due(&mut self) -> bool {
        self.checkpoint.as_mut().is_some_and(|(checkpoint, _)| checkpoint.is_due())
    }

    /// Writes the checkpoint, if there is one. Blocks agree on a point and differ in their
    /// multipliers, or agree on the prices and differ in their shares.
    pub fn save(&mut self, point: &Point, run: &mut Run<'_>) -> Result<()> {
        let Some((checkpoint, prints)) = &mut self.checkpoint else { return Ok(()) };
        let (shared, rows) = match self.layout.coupling {
            Coupling::Consensus => (&point.z, &point.y),
            Coupling::Sharing => (&point.price, &point.b),
        };
        let own: Vec<_> = prints.iter().copied().zip(self.layout.deal(rows)).collect();
        let shards = agree_in(run, Ok(own))?.into_iter().flatten().collect();
        let progress = vec![point.level, self.earlier + run.iterations as f64].into();
        let saved = Saved { shared: shared[..].into(), shards, progress };
        let written = if run.reduce().rank() == 0 { checkpoint.save(&saved) } else { Ok(()) };
        checkpoint.next = agree_in(run, written.map(|()| checkpoint.next))?[0];
        Ok(())
    }
}
