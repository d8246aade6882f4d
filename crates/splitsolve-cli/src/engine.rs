//! Where a subcommand runs, and where it keeps its state.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use splitsolve::distributed::agree;
use splitsolve::engine::{Reduce, SingleProcess};
use splitsolve::{Error, Settings};

use crate::exit::Failure;
use crate::mpi::Connect;
use crate::settings::SettingFlags;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Engine {
    /// This process holds all the data
    Threads,
    /// Under mpiexec, each rank holds a share: of the files for fit, and of the rows for solve
    Mpi,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Many machines")]
pub(crate) struct EngineFlags {
    /// What does the work
    #[arg(long, default_value = "threads")]
    engine: Engine,
    /// Keep the run's state in this folder, and resume from it, on any number of ranks
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,
}

impl EngineFlags {
    /// Whether either flag is in use.
    pub(crate) fn are_given(&self) -> bool {
        self.engine == Engine::Mpi || self.checkpoint.is_some()
    }

    pub(crate) fn checkpoint(&self) -> Option<&Path> {
        self.checkpoint.as_deref()
    }

    /// All ranks and the settings, once the first rank knows that it can write what it must.
    pub(crate) fn start(
        &self,
        connect: Connect,
        flags: &SettingFlags,
        check_outputs: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<(Arc<dyn Reduce>, Settings), Failure> {
        let world: Arc<dyn Reduce> = match self.engine {
            Engine::Mpi => connect().map_err(Failure::usage)?.into(),
            Engine::Threads => Arc::new(SingleProcess),
        };
        let prepared = flags.settings().and_then(|mut settings| {
            if self.engine == Engine::Mpi {
                // The other cores have ranks of their own.
                settings.threads.get_or_insert(1);
            }
            if world.rank() == 0 {
                check_outputs()?;
                if let Some(folder) = self.checkpoint() {
                    std::fs::create_dir_all(folder).map_err(|error| Error::io(folder, error))?;
                }
            }
            Ok(settings)
        });
        let all_prepared = agree(&*world, prepared.as_ref().map(drop).map_err(Error::invalid));
        let settings = prepared?;
        all_prepared?;
        Ok((world, settings))
    }
}
