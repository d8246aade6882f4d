//! How the command joins the other ranks of an `mpiexec` launch.

use splitsolve::engine::{Fault, Reduce};

/// Starts MPI and returns all ranks. A cargo build passes [`connect`], and the wheel mpi4py's.
pub type Connect = fn() -> Result<Box<dyn Reduce>, Fault>;

/// Starts the MPI library that this build was linked to, if any.
pub fn connect() -> Result<Box<dyn Reduce>, Fault> {
    #[cfg(feature = "mpi")]
    return Ok(Box::new(linked::World::start()?));
    #[cfg(not(feature = "mpi"))]
    Err("this build has no MPI: use pip install 'splitsolve[mpi]', or build with --features mpi"
        .into())
}

#[cfg(feature = "mpi")]
mod linked {
    use std::sync::{Mutex, PoisonError};

    use mpi::collective::SystemOperation;
    use mpi::datatype::PartitionMut;
    use mpi::environment::Universe;
    use mpi::traits::{Communicator, CommunicatorCollectives};
    use mpi::{Count, Threading};
    use splitsolve::engine::{Fault, Reduce};

    /// All ranks. Dropping it ends MPI.
    pub(super) struct World {
        universe: Universe,
        /// What this rank sends. A fresh vector would fault in its pages at each exchange.
        sent: Mutex<Vec<f64>>,
    }

    impl World {
        pub(super) fn start() -> Result<Self, Fault> {
            // Other threads compute, but only this one communicates.
            let started = mpi::initialize_with_threading(Threading::Funneled);
            Ok(Self {
                universe: started.ok_or("MPI was already started")?.0,
                sent: Mutex::default(),
            })
        }

        fn all_reduce(&self, values: &mut [f64], operation: SystemOperation) {
            let mut sent = self.sent.lock().unwrap_or_else(PoisonError::into_inner);
            sent.clear();
            sent.extend_from_slice(values);
            self.universe.world().all_reduce_into(&sent[..], values, operation);
        }
    }

    impl Reduce for World {
        fn size(&self) -> usize {
            self.universe.world().size() as usize
        }

        fn rank(&self) -> usize {
            self.universe.world().rank() as usize
        }

        fn sum(&self, values: &mut [f64]) -> Result<(), Fault> {
            self.all_reduce(values, SystemOperation::sum());
            Ok(())
        }

        fn max(&self, values: &mut [f64]) -> Result<(), Fault> {
            self.all_reduce(values, SystemOperation::max());
            Ok(())
        }

        fn gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>, Fault> {
            let (world, mut lengths) = (self.universe.world(), vec![0_u64; self.size()]);
            world.all_gather_into(&(message.len() as u64), &mut lengths[..]);
            let total = Count::try_from(lengths.iter().sum::<u64>())
                .map_err(|_| "MPI cannot gather more than 2 GB at once")?;
            let counts: Vec<Count> = lengths.iter().map(|&length| length as Count).collect();
            let next = |end: &mut Count, count: &Count| Some(std::mem::replace(end, *end + count));
            let starts: Vec<Count> = counts.iter().scan(0, next).collect();
            let mut all = vec![0_u8; total as usize];
            let mut parts = PartitionMut::new(&mut all[..], &counts[..], &starts[..]);
            world.all_gather_varcount_into(message, &mut parts);
            let part = |(&start, &count): (&Count, &Count)| {
                all[start as usize..][..count as usize].to_vec()
            };
            Ok(starts.iter().zip(&counts).map(part).collect())
        }
    }
}
