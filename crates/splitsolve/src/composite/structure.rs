//! The point that is returned: `x` with the exact zeros, bounds and ranks that the proxes found.

use splitsolve_core::State;

use super::block::Block;
use super::split::Split;
use crate::Result;
use crate::functions::Properties;

/// The order in which blocks impose their structure on `x`. The last has the last word.
pub(super) fn precedence(known: Properties) -> (bool, bool, bool) {
    (!known.convex, known.set, !known.entrywise)
}

impl Split {
    /// Copies into `structured` the exact zeros, bounds and ranks that the blocks have found.
    pub(super) fn impose_structure(&mut self, state: &State) -> Result<()> {
        let imposes =
            |block: &Block| block.is_on_entries() && block.term.function.quadratic().is_none();
        if !self.blocks.iter().any(imposes) {
            self.point.structured.clear();
            return Ok(());
        }
        let own = self.own.iter_mut().map(|own| (&mut own.block, &self.point.x[..]));
        let blocks = self.blocks.iter_mut().map(|block| {
            let z = &state.b[block.rows.clone()];
            (block, z)
        });
        let mut blocks: Vec<_> = own.chain(blocks).filter(|(block, _)| imposes(block)).collect();
        blocks.sort_by_key(|(block, _)| precedence(block.properties));
        let x = &mut self.point.structured;
        x.clone_from(&self.point.x);
        for (block, z) in &blocks {
            block.for_each_entry(z, |entry, value| x[entry] = value);
        }
        // The earlier blocks keep what costs the last one nothing: zeros, and then bounds.
        let last = blocks.pop_if(|(last, _)| !(last.properties.set && last.properties.entrywise));
        let keeps_rank =
            last.is_some_and(|(last, _)| last.properties.costly && !last.properties.set);
        for (block, z) in blocks {
            let known = block.properties;
            if known.set && known.entrywise {
                let (image, nearest) = (&mut self.scratch.rows[..z.len()], &mut self.scratch.share);
                block.operator.apply(x, image)?;
                nearest.resize(z.len(), 0.0);
                block.prox(image, nearest)?;
                block.for_each_entry(nearest, |entry, value| x[entry] = value);
                nearest.resize(x.len(), 0.0);
            } else if !keeps_rank && (!known.set || !known.convex) {
                block.for_each_entry(z, |entry, value| {
                    if value == 0.0 {
                        x[entry] = 0.0
                    }
                });
            }
        }
        Ok(())
    }
}
