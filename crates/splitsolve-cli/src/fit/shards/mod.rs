//! `splitsolve fit` with each file as a shard: across MPI ranks, or with a checkpoint.

mod schema;

use splitsolve::distributed::{Job, Threads, agree};
use splitsolve::engine::Reduce;
use splitsolve::formats::table::{self, Table};
use splitsolve::linalg::with_threads;
use splitsolve::models::sharded::Shard;
use splitsolve::models::{Alphas, LinearModel};
use splitsolve::{Error, Settings};

use super::{Fit, Outcome, check_classes, feature_names};
use crate::exit::{Exit, Failure};
use crate::mpi::Connect;
use crate::progress::Progress;
use schema::{Header, Schema};

impl Fit {
    /// Fits the shards of all ranks. The first rank puts out the result, once all are done.
    pub(super) fn run_on_shards(self, connect: Connect) -> Result<Exit, Failure> {
        let model = self.model.build(self.kind)?;
        let check = || self.outputs.check(&self.data);
        let (world, mut settings) = self.engine.start(connect, &self.settings, check)?;
        let job = Job { reduce: &*world, checkpoint: self.engine.checkpoint() };

        let progress = (world.rank() == 0).then(|| Progress::start(&settings));
        let (mut shards, table) = self.read_shards(&model, job.reduce, &settings)?;
        let names = feature_names(&table)?;
        check_classes(&table)?;
        progress.iter().for_each(|progress| progress.follow(&mut settings));
        let outcome = match self.model.folds() {
            None => model.fit_shards(&mut shards, &job, &settings)?.map(Outcome::Given),
            Some(folds) => model
                .cross_validate_shards(&mut shards, folds, &Alphas::usual(&model), &job, &settings)?
                .map(Outcome::Searched),
        };
        drop(progress);
        outcome.map_or(Ok(Exit::Success), |outcome| self.deliver(model, &table, names, outcome))
    }

    /// This rank's shards, and a table with the names and the size of all but none of the data.
    fn read_shards(
        &self,
        model: &LinearModel,
        world: &dyn Reduce,
        settings: &Settings,
    ) -> splitsolve::Result<(Threads<Shard>, Table)> {
        let (options, mut tables) = (self.options(model), Vec::new());
        let mut own = self.data.iter().enumerate().skip(world.rank()).step_by(world.size());
        let read = own.try_for_each(|(position, path)| {
            let table = with_threads(settings.threads, || table::read_shard(path, &options));
            let name = path.display().to_string();
            let named = |error| match error {
                Error::Invalid(why) => Error::format(path, None, why),
                located => located,
            };
            tables.extend(
                table.map_err(named)?.map(|table| (Header::of(position, name, &table), table)),
            );
            Ok(())
        });
        let headers = read.map(|()| tables.iter().map(|(header, _)| header.clone()).collect());
        let schema = Schema::of(agree::<Vec<Header>>(world, headers)?.concat())?;
        let shard = |(header, table): (Header, Table)| Ok((header.name, schema.conform(table)?));
        let shards: splitsolve::Result<Vec<_>> = tables.into_iter().map(shard).collect();
        agree(world, shards.as_ref().map(drop).map_err(Error::invalid))?;
        Ok((Threads::new(shards?), schema.into_table()))
    }
}
