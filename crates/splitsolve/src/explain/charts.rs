//! What the plots of a run show, whoever draws them.

use serde::Serialize;
use splitsolve_core::TracePoint;

use crate::{Profile, Solution};

/// Colours that stay distinct under the common kinds of colour blindness.
const COLOURS: [&str; 3] = ["#0b62a4", "#c8500a", "#1b8a6b"];

/// A plot against the iteration.
#[derive(Clone, Debug, Serialize)]
pub struct Chart {
    /// What it shows.
    pub title: &'static str,
    /// Whether the vertical axis is logarithmic.
    pub logarithmic: bool,
    /// Its lines, none of them empty.
    pub series: Vec<Series>,
}

/// One line of a [`Chart`].
#[derive(Clone, Debug, Serialize)]
pub struct Series {
    /// Its entry in the legend.
    pub label: &'static str,
    /// Its colour, as `#rrggbb`.
    pub colour: &'static str,
    /// Whether it is dashed, as a tolerance is.
    pub dashed: bool,
    /// Iterations and values. Those that the axis cannot show are left out.
    pub points: Vec<(f64, f64)>,
}

/// How to draw one measure of the trace.
struct Line {
    label: &'static str,
    /// An index into [`COLOURS`].
    colour: usize,
    dashed: bool,
    value: fn(&TracePoint) -> f64,
}

impl Line {
    const fn solid(label: &'static str, colour: usize, value: fn(&TracePoint) -> f64) -> Self {
        Self { label, colour, dashed: false, value }
    }

    const fn dashed(label: &'static str, colour: usize, value: fn(&TracePoint) -> f64) -> Self {
        Self { label, colour, dashed: true, value }
    }
}

const RESIDUALS: [Line; 6] = [
    Line::solid("primal residual", 0, |point| point.primal_residual),
    Line::dashed("primal tolerance", 0, |point| point.primal_tolerance),
    Line::solid("dual residual", 1, |point| point.dual_residual),
    Line::dashed("dual tolerance", 1, |point| point.dual_tolerance),
    Line::solid("duality gap", 2, |point| point.gap.abs()),
    Line::dashed("gap tolerance", 2, |point| point.gap_tolerance),
];

impl Solution {
    /// The residuals against their tolerances, `rho` and the objective.
    pub fn charts(&self) -> [Chart; 3] {
        [
            self.chart("Residuals and tolerances", true, &RESIDUALS),
            self.chart("Penalty rho", true, &[Line::solid("rho", 0, |point| point.rho)]),
            self.chart("Objective", false, &[Line::solid("objective", 0, |point| point.objective)]),
        ]
    }

    /// The seconds of each step that took any, and then what no step accounts for.
    pub fn time_by_step(&self) -> Vec<(&'static str, f64)> {
        let Profile { x_step, z_step, products, .. } = self.profile;
        // The two steps of a linearized iteration are not clocked apart.
        let (x_step, z_step) = (x_step - products / 2.0, z_step - products / 2.0);
        let mut steps = Profile { x_step, z_step, ..self.profile.clone() }.seconds();
        // The total comes last.
        steps.pop();
        steps.push(("products", products));
        steps.retain(|&(_, seconds)| seconds > 0.0);
        let rest = self.profile.total - steps.iter().map(|(_, seconds)| seconds).sum::<f64>();
        steps.extend((rest > 0.0).then_some(("other", rest)));
        steps
    }

    fn chart(&self, title: &'static str, logarithmic: bool, lines: &[Line]) -> Chart {
        let shows = |&(_, value): &(f64, f64)| value.is_finite() && (value > 0.0 || !logarithmic);
        let series = lines.iter().map(|&Line { label, colour, dashed, value }| {
            let points = self.trace.points().iter().map(|at| (at.iteration as f64, value(at)));
            let colour = COLOURS[colour];
            Series { label, colour, dashed, points: points.filter(shows).collect() }
        });
        Chart { title, logarithmic, series: series.filter(|s| !s.points.is_empty()).collect() }
    }
}
