//! One solve: its limits, its callback, its exchanges and its record.

use std::time::Instant;

use crate::{
    Fault, Halt, Iterate, Measures, Method, Outlook, Profile, Rate, Reduce, Settings,
    SingleProcess, Status, Trace, TracePoint,
};

/// Seconds between questions to the interrupt hook, which may have to take Python's lock.
const INTERRUPT_PERIOD: f64 = 0.05;

/// A linearized run counts as converging while its rate promises the tolerance within this many
/// iterations in all. That is 100 default budgets, the multiple at which the diagnosis finds a stall.
const HORIZON: f64 = 2.5e7;

/// An LP's worst entry improves in steps, and can stand still while the run grows threefold. So a
/// converging run may reach this many times its length before it must show a rate again.
const PLATEAU: usize = 3;

/// What a process can ask the others to stop for, most urgent first. The first is an error.
const VOTES: [Option<Status>; 3] = [None, Some(Status::Interrupted), Some(Status::TimeLimit)];

/// The context of one solve, shared by every driver, working set and polish within it.
pub struct Run<'a> {
    /// The user's settings.
    pub settings: &'a Settings,
    /// Iterations so far, over every phase.
    pub iterations: usize,
    /// The method that is running, or that ran last.
    pub method: Method,
    /// Whether the latest iterations of ADMM were linearized, and so solved no linear system.
    pub linearized: bool,
    /// Where the time went.
    pub profile: Profile,
    /// The checked iterates.
    pub trace: Trace,
    reduce: &'a dyn Reduce,
    iteration_limit: usize,
    rate: Rate,
    started: Instant,
    next_interrupt_poll: f64,
    next_printed_iteration: usize,
    /// Why this process wants to stop. It acts only once every process knows.
    wish: Option<Halt>,
    voted: bool,
    message: Vec<f64>,
}

impl<'a> Run<'a> {
    /// Starts the clock for a solve in one process.
    pub fn new(settings: &'a Settings) -> Self {
        Self::across(settings, &SingleProcess)
    }

    /// Starts the clock for a solve across the processes that `reduce` joins.
    pub fn across(settings: &'a Settings, reduce: &'a dyn Reduce) -> Self {
        Self {
            settings,
            iterations: 0,
            method: Method::Admm,
            linearized: false,
            profile: Profile::default(),
            trace: Trace::default(),
            reduce,
            iteration_limit: settings.iteration_budget(),
            rate: Rate::default(),
            started: Instant::now(),
            next_interrupt_poll: INTERRUPT_PERIOD,
            next_printed_iteration: 0,
            wish: None,
            voted: false,
            message: Vec::new(),
        }
    }

    /// The processes of this run.
    pub fn reduce(&self) -> &'a dyn Reduce {
        self.reduce
    }

    /// Seconds since the solve began.
    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// Iterations left in the budget.
    pub fn iterations_left(&self) -> usize {
        self.iteration_limit.saturating_sub(self.iterations)
    }

    /// Lets a converging linearized run go on past the default limit. It rests on counts and on measures
    /// that all processes share, so they decide alike.
    pub fn extend_default_limit(&mut self) {
        if self.settings.given_max_iter().is_none() {
            self.iteration_limit = self.iteration_limit.max(PLATEAU * self.iterations);
        }
    }

    fn outlook(&self) -> Option<Outlook> {
        Outlook::new(&self.rate, self.settings.tol, self.trace.points())
    }

    /// Seconds left before the time limit, if there is one.
    pub fn seconds_left(&self) -> Option<f64> {
        self.settings.time_limit.map(|limit| (limit - self.seconds()).max(0.0))
    }

    /// The settings of a solve nested in this one: the user's, with the time and the iterations
    /// that are left, and with no warm start, callback or printing.
    pub fn child_settings(&self) -> Settings {
        Settings {
            max_iter: self.iterations_left().max(1),
            time_limit: self.seconds_left(),
            warm_start: None,
            verbose: false,
            callback: None,
            interrupt: self.settings.interrupt.clone(),
            ..*self.settings
        }
    }

    /// Runs `work` and adds its seconds to the field of the profile that `field` picks.
    pub fn timed<T>(
        &mut self,
        field: fn(&mut Profile) -> &mut f64,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let started = Instant::now();
        let result = work(self);
        *field(&mut self.profile) += started.elapsed().as_secs_f64();
        result
    }

    /// Whether this process wants to stop. Long kernels ask between blocks and give up if so;
    /// their caller then returns what [`Run::check_limits`] says.
    pub fn wants_to_stop(&mut self) -> bool {
        self.wants_to_stop_at(self.seconds())
    }

    fn wants_to_stop_at(&mut self, now: f64) -> bool {
        let Settings { time_limit, interrupt, .. } = self.settings;
        if self.wish.is_none() {
            if time_limit.is_some_and(|limit| now >= limit) {
                self.wish = Some(Halt::Stop(Status::TimeLimit));
            } else if now >= self.next_interrupt_poll {
                self.next_interrupt_poll = now + INTERRUPT_PERIOD;
                if interrupt.as_ref().is_some_and(|interrupted| interrupted()) {
                    self.wish = Some(Halt::Stop(Status::Interrupted));
                }
            }
        }
        self.wish.is_some()
    }

    /// Ends every process with `fault` at the next exchange or check of the limits.
    pub fn fail(&mut self, fault: Fault) {
        if !matches!(self.wish, Some(Halt::Fail(_))) {
            self.wish = Some(Halt::Fail(fault));
        }
    }

    /// Halts on the time limit, Ctrl-C, the callback's wish or an error, in all processes alike.
    pub fn check_limits(&mut self) -> Result<(), Halt> {
        self.check_limits_at(self.seconds())
    }

    /// Why a kernel that polls [`Run::wants_to_stop`] gave up: a limit, or else its arithmetic.
    pub fn stopped(&mut self) -> Halt {
        self.check_limits().err().unwrap_or(Halt::Stop(Status::NumericalFailure))
    }

    /// [`Run::check_limits`] for a caller that has just read the clock.
    pub(crate) fn check_limits_at(&mut self, now: f64) -> Result<(), Halt> {
        if self.reduce.size() == 1 {
            return if self.wants_to_stop_at(now) { Err(self.grant_wish()) } else { Ok(()) };
        }
        // Votes ride on every exchange, so a splitting that communicates pays no extra round.
        if !self.voted {
            self.sum(&mut [])?;
        }
        self.voted = false;
        Ok(())
    }

    /// Sums `values` over the processes in one round, and halts if any of them wants to stop.
    pub fn sum(&mut self, values: &mut [f64]) -> Result<(), Halt> {
        if self.reduce.size() == 1 {
            return Ok(());
        }
        self.wants_to_stop();
        let vote = self.wish.as_ref().map(|wish| match wish {
            Halt::Stop(status) => Some(*status),
            Halt::Fail(_) => None,
        });
        self.message.clear();
        self.message.extend_from_slice(values);
        self.message.extend(VOTES.map(|reason| f64::from(vote == Some(reason))));
        self.timed(|p| &mut p.communication, |run| run.reduce.sum(&mut run.message))?;
        self.profile.rounds += 1;
        self.profile.bytes_sent += size_of_val(&self.message[..]) as u64;
        self.voted = true;

        let (sums, votes) = self.message.split_at(values.len());
        values.copy_from_slice(sums);
        match votes.iter().position(|&count| count > 0.0).map(|first| VOTES[first]) {
            None => Ok(()),
            Some(Some(status)) => Err(Halt::Stop(status)),
            Some(None) if vote == Some(None) => Err(self.grant_wish()),
            Some(None) => Err("another process failed".into()),
        }
    }

    /// Records a checked iterate and shows it to the callback. `x` is in the user's units, and
    /// may be empty when there is no callback.
    pub fn observe(&mut self, measures: &Measures, rho: f64, x: &[f64]) {
        self.observe_at(self.seconds(), measures, rho, x);
    }

    /// [`Run::observe`] for a step of a polish, which leaves the penalty as it was.
    pub fn observe_polish(&mut self, measures: &Measures, x: &[f64]) {
        let rho = self.trace.points().last().map_or(f64::NAN, |point| point.rho);
        self.observe(measures, rho, x);
    }

    /// [`Run::observe`] for a caller that has just read the clock.
    pub(crate) fn observe_at(&mut self, seconds: f64, measures: &Measures, rho: f64, x: &[f64]) {
        let tol = self.settings.tol;
        let point = TracePoint {
            iteration: self.iterations,
            primal_residual: measures.primal.value,
            dual_residual: measures.dual.value,
            primal_tolerance: tol * measures.primal.scale,
            dual_tolerance: tol * measures.dual.scale,
            gap: measures.gap.map_or(f64::NAN, |gap| gap.value),
            gap_tolerance: measures.gap.map_or(f64::NAN, |gap| tol * gap.scale),
            rho,
            objective: measures.objective,
            seconds,
        };
        self.trace.push(point);
        // Past the tolerance, a point that is refused all the same shows no progress.
        let is_refused = measures.veto.is_some() && measures.error() <= tol;
        self.rate.note(self.iterations, if is_refused { f64::INFINITY } else { measures.error() });
        let is_in_sight = |o: Outlook| self.iterations as f64 + o.iterations_left <= HORIZON;
        if self.linearized && self.outlook().is_some_and(is_in_sight) {
            self.extend_default_limit();
        }
        if self.settings.verbose && self.reduce.rank() == 0 {
            self.print(&point, measures.passes(tol));
        }
        if let Some(callback) = &self.settings.callback {
            match callback(&Iterate { point, x, error: measures.error(), outlook: self.outlook() })
            {
                Ok(flow) if flow.is_continue() => {}
                Ok(_) => _ = self.wish.get_or_insert(Halt::Stop(Status::Interrupted)),
                Err(fault) => self.fail(fault),
            }
        }
    }

    /// Stops the clock, and raises an error that the last callback left behind.
    pub fn finish(&mut self) -> Result<(), Fault> {
        self.profile.total = self.seconds();
        self.wish.take().map_or(Ok(()), |wish| wish.into_status().map(drop))
    }

    /// Hands over this process's reason to stop. A status stays, so later phases stop too.
    fn grant_wish(&mut self) -> Halt {
        let wish = self.wish.take().unwrap_or(Halt::Stop(Status::Interrupted));
        if let Halt::Stop(status) = wish {
            self.wish = Some(Halt::Stop(status));
        }
        wish
    }

    /// Prints lines ever further apart, so that a long run still fits on a screen or two.
    fn print(&mut self, point: &TracePoint, last: bool) {
        if point.iteration < self.next_printed_iteration && !last {
            return;
        }
        if self.next_printed_iteration == 0 {
            eprintln!(
                "iteration       objective    primal      dual       gap       rho   seconds  rate"
            );
        }
        self.next_printed_iteration = point.iteration + point.iteration / 8 + 1;
        eprintln!(
            "{:>9} {:>15.7e} {:>9.2e} {:>9.2e} {:>9.2e} {:>9.2e} {:>9.3}{}",
            point.iteration,
            point.objective,
            point.primal_residual,
            point.dual_residual,
            point.gap,
            point.rho,
            point.seconds,
            self.outlook().map(|outlook| format!("  {outlook}")).unwrap_or_default()
        );
    }
}
