//! Rules that make a function from others, through their proxes.

use std::ops::Range;

use splitsolve_linalg::operators::grid_size;
use splitsolve_linalg::vector::{dot, norm2};

use super::separable::lower_sum;
use crate::composite::Proximal;
use crate::functions::{Function, Objective, Program, Properties, SET_SLACK, Step, Workspace};
use crate::{Error, Result, validate};

/// The longest name of a function made by a rule. Names grow with nesting, so this bounds the
/// depth of the recursion that evaluates it.
const LONGEST_NAME: usize = 500;

/// The supremum that defines a conjugate is sought with steps up to this power of ten.
const LONGEST_STEP: i32 = 12;

/// The convex conjugate `f*(y) = sup y'x - f(x)` of a convex function.
pub fn conjugate(f: Objective) -> Result<Objective> {
    if !f.is_convex() {
        return Err(Error::invalid(format!("the conjugate needs a convex function, not {f}")));
    }
    Derived::build(Rule::Conjugate, f)
}

/// The Moreau envelope `min f(p) + |x - p|² / (2 mu)`: `f` with its kinks rounded.
pub fn moreau_envelope(f: Objective, mu: f64) -> Result<Objective> {
    validate::positive("mu", mu)?;
    Derived::build(Rule::Envelope(mu), f)
}

/// The Euclidean distance to a set.
pub fn distance(set: Objective) -> Result<Objective> {
    if let Some(term) = set.terms().iter().find(|term| !term.function.properties().set) {
        return Err(Error::invalid(format!("a distance needs a set, and {term} is not one")));
    }
    Derived::build(Rule::Distance, set)
}

#[derive(Clone, Copy)]
enum Rule {
    Conjugate,
    Envelope(f64),
    Distance,
}

struct Derived {
    rule: Rule,
    inner: Objective,
    name: String,
    shape: Option<Vec<usize>>,
}

/// The inner function's prox, and room for a point and its image.
struct Inner {
    prox: Proximal,
    point: Vec<f64>,
    image: Vec<f64>,
}

pub(super) fn nested_name(rule: &str, inner: &str) -> Result<String> {
    if inner.len() > LONGEST_NAME {
        return Err(Error::invalid(format!(
            "the argument of {rule} is too long or too deeply nested"
        )));
    }
    Ok(format!("{rule}({inner})"))
}

fn gap(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| (x - y).powi(2)).sum::<f64>().sqrt()
}

impl Derived {
    fn build(rule: Rule, inner: Objective) -> Result<Objective> {
        let word = match rule {
            Rule::Conjugate => "Conjugate",
            Rule::Envelope(_) => "MoreauEnvelope",
            Rule::Distance => "Distance",
        };
        let (name, shape) = (nested_name(word, &inner.to_string())?, inner.shape()?);
        Ok(Objective::new(Self { rule, inner, name, shape }))
    }

    fn inner<'a>(&self, work: &'a mut Workspace) -> Result<&'a mut Inner> {
        work.keep_with(|shape| {
            let zeros = vec![0.0; grid_size(shape)?];
            Ok(Inner {
                prox: Proximal::new(&self.inner, shape)?,
                point: zeros.clone(),
                image: zeros,
            })
        })
    }
}

/// Maximises `y'x - f(x)` by proximal steps that grow. A step from `x` to `next` is exact for the
/// slope `y - (next - x) / step`, so it ends when that is `y`. It never does outside the domain.
fn supremum(y: &[f64], Inner { prox, point, image }: &mut Inner) -> Result<f64> {
    let mut x = vec![0.0; y.len()];
    for step in (0..=LONGEST_STEP).map(|power| 10_f64.powi(power)) {
        (0..y.len()).for_each(|i| point[i] = x[i] + step * y[i]);
        prox.apply(point, Step::Uniform(step), image)?;
        if gap(image, &x) <= SET_SLACK * step * norm2(y).max(1.0 / step.sqrt()) {
            return Ok(dot(y, image) - prox.value_at_prox(image)?);
        }
        x.copy_from_slice(image);
    }
    Ok(f64::INFINITY)
}

impl Function for Derived {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn properties(&self) -> Properties {
        let conic = !matches!(self.rule, Rule::Conjugate)
            && self.inner.terms().iter().all(|term| term.properties().can_be_lowered());
        let is_conjugate = matches!(self.rule, Rule::Conjugate);
        let nonnegative = !is_conjugate
            && self.inner.terms().iter().all(|term| term.function.properties().nonnegative);
        Properties {
            convex: self.inner.is_convex(),
            conic,
            nonnegative,
            restricted: is_conjugate,
            ..Properties::NONCONVEX.costly()
        }
    }

    fn value(&self, x: &[f64], work: &mut Workspace) -> Result<f64> {
        let inner = self.inner(work)?;
        let step = match self.rule {
            Rule::Conjugate => return supremum(x, inner),
            Rule::Envelope(mu) => mu,
            Rule::Distance => 1.0,
        };
        inner.prox.apply(x, Step::Uniform(step), &mut inner.image)?;
        let gap = gap(x, &inner.image);
        Ok(match self.rule {
            Rule::Envelope(mu) => inner.prox.value_at_prox(&inner.image)? + gap * gap / (2.0 * mu),
            _ => gap,
        })
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let (Inner { prox, point, image }, step) = (self.inner(work)?, step.at(0));
        let share = match self.rule {
            Rule::Conjugate => {
                point.iter_mut().zip(v).for_each(|(point, v)| *point = v / step);
                prox.apply(point, Step::Uniform(1.0 / step), image)?;
                (0..v.len()).for_each(|i| x[i] = step * (point[i] - image[i]));
                return Ok(());
            }
            Rule::Envelope(mu) => {
                prox.apply(v, Step::Uniform(mu + step), image)?;
                step / (mu + step)
            }
            Rule::Distance => {
                prox.apply(v, Step::Uniform(1.0), image)?;
                (step / gap(v, image)).min(1.0)
            }
        };
        (0..v.len()).for_each(|i| x[i] = (1.0 - share) * v[i] + share * image[i]);
        Ok(())
    }

    fn shape(&self) -> Option<Vec<usize>> {
        self.shape.clone()
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        self.inner.on(shape).map(drop)
    }

    /// The inner function takes a point of its own, and the rows hold the way from there.
    fn lower_array(&self, program: &mut Program, rows: Range<usize>, shape: &[usize], weight: f64) {
        let point = program.copies(rows.clone());
        lower_sum(&self.inner.on(shape).unwrap_or_default(), program, point, weight);
        match self.rule {
            Rule::Envelope(mu) => rows.for_each(|row| _ = program.copy(row, 0.0, weight / mu)),
            _ => program.norm(rows, weight),
        }
    }
}
