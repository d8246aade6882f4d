//! The SDPA sparse format: `minimise c'x` subject to `F_1 x_1 + ... + F_m x_m - F_0` being positive
//! semidefinite, where the matrices share one block-diagonal shape.

use splitsolve_linalg::packed::{packed_index, packed_weight};

use super::builder::Builder;
use super::fields::{Fields, finite};
use super::{MAX_SIZE, Parsed};
use crate::Result;
use crate::conic::{Cone, Conic};
use crate::formats::share::Share;
use crate::formats::source::{self, Lines, quoted};

/// What the next numbers are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Variables,
    BlockCount,
    BlockSizes(usize),
    Costs,
    Entries,
}

#[derive(Default)]
struct Reader {
    part: Part,
    builder: Builder,
    /// Each block's cone and first row.
    blocks: Vec<(Cone, usize)>,
}

pub(in crate::formats) fn parse(lines: &mut Lines<'_>, share: Share) -> Result<Conic<'static>> {
    let mut reader = Reader { builder: Builder::of(share), ..Reader::default() };
    while let Some(line) = lines.next_line()? {
        let outcome = reader.read(line.trim_start());
        outcome.map_err(|message| lines.error(message))?;
    }
    let missing = match reader.part {
        Part::Variables => "the number of variables",
        Part::BlockCount => "the number of blocks",
        Part::BlockSizes(_) => "the last block's size",
        Part::Costs => "the last cost",
        Part::Entries if reader.builder.coefficients == 0 => "the first entry",
        Part::Entries => {
            let filled = reader.builder.require_filled(0);
            return filled
                .and_then(|()| reader.builder.finish())
                .map_err(|why| lines.file_error(why));
        }
    };
    Err(lines.file_error(format!("the file ends before {missing}")))
}

impl Reader {
    /// Reads a line. What follows the numbers that a part needs is a comment, but after the costs or
    /// an entry a further number means that something is amiss.
    fn read(&mut self, line: &str) -> Parsed<()> {
        // SCIP-SDP writes its nonconvex constraints in the form of comments.
        if line.starts_with("*INTEGER") {
            return Err("integer variables are not supported".into());
        }
        if line.starts_with("*RANK1") {
            return Err("rank constraints are not supported".into());
        }
        if line.is_empty() || line.starts_with(['"', '*']) {
            return Ok(());
        }
        let mut fields = Fields { rest: line, punctuated: true };
        let is_comment = |word: &str| source::number(word).is_none();
        match self.part {
            Part::Variables => {
                self.builder
                    .add_variables(fields.within("the number of variables", 1..MAX_SIZE + 1)?)?;
                self.part = Part::BlockCount;
            }
            Part::BlockCount => {
                self.part =
                    Part::BlockSizes(fields.within("the number of blocks", 1..MAX_SIZE + 1)?);
            }
            Part::BlockSizes(count) => {
                for size in std::iter::from_fn(|| fields.next()).take(count - self.blocks.len()) {
                    self.add_block(size)?;
                }
                self.part = if self.blocks.len() == count { Part::Costs } else { self.part };
            }
            Part::Costs => {
                let Builder { costs, variables, .. } = &mut self.builder;
                for cost in std::iter::from_fn(|| fields.next()).take(*variables - costs.len()) {
                    costs.push((costs.len(), finite(cost, "a cost")?));
                }
                self.part = if costs.len() == *variables { Part::Entries } else { self.part };
                fields
                    .end(is_comment)
                    .map_err(|why| format!("after a cost for each variable, {why}"))?;
            }
            Part::Entries => self.add_entry(&mut fields).and_then(|()| fields.end(is_comment))?,
        }
        Ok(())
    }

    /// A negative size declares a diagonal block.
    fn add_block(&mut self, size: &str) -> Parsed<()> {
        let cone = match size.parse::<isize>() {
            Ok(size @ 1..) => Cone::Psd(size.unsigned_abs()),
            Ok(size @ ..=-1) => Cone::Nonnegative(size.unsigned_abs()),
            _ => {
                return Err(format!(
                    "a block's size must be a whole number but 0, not {}",
                    quoted(size)
                ));
            }
        };
        self.blocks.push((cone, self.builder.add_cone(cone)?));
        Ok(())
    }

    fn add_entry(&mut self, fields: &mut Fields<'_>) -> Parsed<()> {
        let matrix = fields.within("the matrix", 0..self.builder.variables + 1)?;
        let (cone, first) = self.blocks[fields.within("the block", 1..self.blocks.len() + 1)? - 1];
        let order = if let Cone::Psd(order) = cone { order } else { cone.rows() };
        let i = fields.within("the row", 1..order + 1)? - 1;
        let j = fields.within("the column", 1..order + 1)? - 1;
        let value = fields.number("the value")? * packed_weight(i, j);
        let row = match cone {
            Cone::Psd(_) => first + packed_index(order, i, j),
            _ if i == j => first + i,
            _ => return Err("the entry is off the diagonal of a diagonal block".into()),
        };
        self.builder.require_new(row, matrix)?;
        self.builder.add(row, matrix.checked_sub(1), if matrix == 0 { -value } else { value });
        Ok(())
    }
}
