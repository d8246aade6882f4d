//! The limit on iterations, on a linearized run whose error is a given function of their number.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use splitsolve_core::{
    Driver, Goal, Halt, Linearized, Measures, Penalty, Residual, Run, Settings, Splitting, State,
    Status, Tuning, Veto,
};

struct Scripted {
    error: fn(f64) -> f64,
    veto: Option<Veto>,
}

impl Linearized for Scripted {
    fn step(&mut self, _: f64, _: bool, _: &mut Run<'_>) -> Result<f64, Halt> {
        Ok(1.0)
    }

    fn restart(&mut self, _: &mut Run<'_>) -> Result<(), Halt> {
        Ok(())
    }

    fn penalty(&self) -> f64 {
        1.0
    }
}

impl Splitting for Scripted {
    fn tuning(&self) -> Tuning {
        Tuning::default()
    }

    fn linearized(&mut self) -> Option<&mut dyn Linearized> {
        Some(self)
    }

    fn set_penalty(&mut self, _: &Penalty, _: &mut Run<'_>) -> Result<(), Halt> {
        Ok(())
    }

    fn x_step(&mut self, _: &[f64], _: &mut [f64], _: &mut Run<'_>) -> Result<(), Halt> {
        Ok(())
    }

    fn z_step(&mut self, _: &[f64], _: &mut [f64], _: &mut Run<'_>) -> Result<(), Halt> {
        Ok(())
    }

    fn measure(&mut self, _: &State, run: &mut Run<'_>) -> Result<Measures, Halt> {
        let residual = Residual::new((self.error)(run.iterations as f64), 1.0);
        Ok(Measures { veto: self.veto, ..Measures::new(0.0, residual, residual) })
    }

    fn solution(&mut self) -> &[f64] {
        &[]
    }
}

fn ending(error: fn(f64) -> f64, veto: Option<Veto>, settings: &Settings) -> (Status, usize) {
    let (run, mut driver) = (&mut Run::new(settings), Driver::new(0, Penalty::Uniform(1.0)));
    let goal = Goal::of(run);
    (driver.solve(&mut Scripted { error, veto }, run, goal).unwrap(), run.iterations)
}

/// A digit in 100,000 iterations.
fn steady(iterations: f64) -> f64 {
    10_f64.powf(-iterations / 1e5)
}

#[test]
fn only_the_default_limit_gives_way_to_a_converging_run() {
    let (status, iterations) = ending(steady, None, &Settings::default());
    assert!(status == Status::Solved && iterations >= 600_000);
    let with_plateau = |k: f64| steady(k.min(2e5) + (k - 8e5).max(0.0));
    assert_eq!(ending(with_plateau, None, &Settings::default()).0, Status::Solved);
    let given = Settings { max_iter: 250_000, ..Settings::default() };
    assert_eq!(ending(steady, None, &given), (Status::IterationLimit, 250_000));
}

#[test]
fn a_run_that_has_stopped_converging_ends() {
    let ending = |error, veto| ending(error, veto, &Settings::default());
    assert_eq!(ending(|_| 1.0, None), (Status::IterationLimit, 250_000));
    assert_eq!(ending(|k| 1.0 + 1.0 / k, None), (Status::IterationLimit, 250_000));
    for (status, iterations) in
        [ending(|k| steady(k).max(1e-3), None), ending(steady, Some(Veto::Diverging))]
    {
        assert!(status == Status::IterationLimit && iterations < 5_000_000);
    }
}

#[test]
fn the_callback_sees_what_the_rate_promises() {
    let seen = Arc::new(Mutex::new(None));
    let slot = seen.clone();
    let settings = Settings {
        max_iter: 100_000,
        callback: Some(Arc::new(move |iterate| {
            *slot.lock().unwrap() = iterate.outlook;
            Ok(ControlFlow::Continue(()))
        })),
        ..Settings::default()
    };
    ending(steady, None, &settings);
    let outlook = seen.lock().unwrap().unwrap();
    assert!((outlook.iterations_per_digit - 1e5).abs() < 1.0);
    assert!((outlook.iterations_left - 5e5).abs() < 1.0);
}
