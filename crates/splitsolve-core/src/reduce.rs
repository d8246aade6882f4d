//! The seam between processes.

use crate::Fault;

/// Combines vectors across the processes of a run.
///
/// Every process makes the same calls in the same order, and gets the same result.
pub trait Reduce: Send + Sync {
    /// How many processes take part.
    fn size(&self) -> usize;

    /// This process's number, from zero.
    fn rank(&self) -> usize;

    /// Replaces `values` by their entrywise sum over the processes.
    fn sum(&self, values: &mut [f64]) -> Result<(), Fault>;

    /// Replaces `values`, of which none is NaN, by their entrywise maximum over the processes.
    /// The default goes through [`Reduce::gather`], so its traffic grows with their number.
    fn max(&self, values: &mut [f64]) -> Result<(), Fault> {
        let message: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        for message in self.gather(&message)? {
            let others = message.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes));
            values.iter_mut().zip(others).for_each(|(value, other)| *value = value.max(other));
        }
        Ok(())
    }

    /// Every process's `message`, in the order of their numbers. The lengths may differ.
    fn gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>, Fault>;
}

/// The [`Reduce`] of a run in one process: there is nothing to combine.
#[derive(Clone, Copy, Debug, Default)]
pub struct SingleProcess;

impl Reduce for SingleProcess {
    fn size(&self) -> usize {
        1
    }

    fn rank(&self) -> usize {
        0
    }

    fn sum(&self, _: &mut [f64]) -> Result<(), Fault> {
        Ok(())
    }

    fn gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>, Fault> {
        Ok(vec![message.to_vec()])
    }
}
