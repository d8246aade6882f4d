//! A program's best point on disk, from which it resumes with its rows split in any way.
//!
//! Each multiplier is stored beside a [hash](super::keys) of its row. Only the first process touches
//! the file, and the multipliers pass through it a page at a time, so none holds them all.
//!
//! After the signature come records, each a length, a checksum and its bytes: the versioned header,
//! `x`, the pages, and an empty one.

use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use splitsolve_core::WarmStart;
use xxhash_rust::xxh3::xxh3_64;

use super::Ranks;
use crate::checkpoint::{Checkpoint, Identity};
use crate::{Result, Solution, stored};

const SIGNATURE: &[u8] = b"splitsolve program checkpoint\n";

/// The multipliers on a page, which then takes a megabyte.
const PAGE: usize = 1 << 16;

/// What a run goes on from.
pub(crate) struct Resumed {
    pub(crate) start: WarmStart,
    /// The linearized iteration's `rho`, or NaN.
    pub(crate) penalty: f64,
}

/// The file, and the keys of this process's rows.
pub(crate) struct PointFile {
    file: Checkpoint,
    keys: Vec<u64>,
    ranks: Ranks,
    /// What the file held, until the run takes it.
    pub(crate) resumed: Option<Resumed>,
}

impl PointFile {
    /// Reads `path` if it exists. `model` is a hash of all that the processes hold alike.
    pub(super) fn open(path: &Path, model: u64, keys: Vec<u64>, ranks: &Ranks) -> Result<Self> {
        let own = keys.iter().copied().fold(0, u64::wrapping_add);
        let identity = Identity::new(model, ranks.share(&own)?.into_iter());
        let file = Checkpoint::new(path, identity);
        let mut this = Self { file, keys, ranks: ranks.clone(), resumed: None };
        this.resumed = this.load()?;
        Ok(this)
    }

    fn load(&self) -> Result<Option<Resumed>> {
        let Self { file, keys, ranks, .. } = self;
        let opened = if ranks.rank() == 0 { file.open(SIGNATURE) } else { Ok(None) };
        let mut reader = ranks.agree(opened)?;
        if !ranks.any(reader.is_some()) {
            return Ok(None);
        }
        let mut next = || {
            let record = reader.as_mut().map_or(Some(Vec::new()), read_record);
            let record = ranks.agree(record.ok_or_else(|| file.damaged()))?;
            Ok::<_, crate::Error>(ranks.gather(&record)?.swap_remove(0))
        };
        let header = next()?;
        let penalty = ranks.agree(file.decode(&header))?;
        let x = next()?.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_unstable_by_key(|&row| keys[row]);
        let mut y = vec![0.0; keys.len()];
        loop {
            let page = next()?;
            if page.is_empty() {
                return Ok(Some(Resumed { start: WarmStart { x, y: Some(y), z: None }, penalty }));
            }
            for &[key, value] in page.as_chunks::<8>().0.as_chunks::<2>().0 {
                let (key, value) = (u64::from_le_bytes(key), f64::from_le_bytes(value));
                // Rows that are equal have equal multipliers, so the first entry serves them all.
                let rows = order[order.partition_point(|&row| keys[row] < key)..].iter();
                for &row in rows.take_while(|&&row| keys[row] == key) {
                    if std::mem::replace(&mut y[row], value) != 0.0 {
                        break;
                    }
                }
            }
        }
    }

    /// Counts a check, and says whether to write at it.
    pub(crate) fn is_due(&mut self) -> bool {
        self.file.is_due()
    }

    /// Replaces the file by one of this point.
    pub(crate) fn save(&mut self, Solution { x, y, .. }: &Solution, penalty: f64) -> Result<()> {
        let Self { file, keys, ranks, .. } = self;
        let mut entries = keys.iter().zip(y).filter(|(_, y)| **y != 0.0);
        let mut pages = std::iter::from_fn(|| {
            let own = entries.by_ref().take(PAGE.div_ceil(ranks.size()));
            let own: Vec<_> =
                own.flat_map(|(key, y)| [key.to_le_bytes(), y.to_le_bytes()]).collect();
            let page = ranks.gather(own.as_flattened()).map(|parts| parts.concat());
            Some(page).filter(|page| !page.as_ref().is_ok_and(Vec::is_empty))
        })
        .fuse();
        let mut write = || {
            let header = stored::to_bytes(&(file.identity, penalty))?;
            file.replace(|out| {
                out.write_all(SIGNATURE)?;
                write_record(out, &header)?;
                write_record(out, &x.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>())?;
                for page in &mut pages {
                    write_record(out, &page.map_err(io::Error::other)?)?;
                }
                write_record(out, &[])
            })
        };
        let written = if ranks.rank() == 0 { write() } else { Ok(()) };
        // The others send their pages even if the writer has given up.
        pages.try_for_each(|page| page.map(drop))?;
        ranks.agree(written)?;
        file.next = ranks.maxima([file.next as f64])[0] as usize;
        Ok(())
    }
}

fn write_record(out: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u64).to_le_bytes())?;
    out.write_all(&xxh3_64(bytes).to_le_bytes())?;
    out.write_all(bytes)
}

/// The next record, unless it is cut short or altered.
fn read_record(reader: &mut BufReader<std::fs::File>) -> Option<Vec<u8>> {
    let (mut head, mut bytes) = ([[0; 8]; 2], Vec::new());
    reader.read_exact(head.as_flattened_mut()).ok()?;
    let [len, checksum] = head.map(u64::from_le_bytes);
    reader.take(len).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 == len && xxh3_64(&bytes) == checksum).then_some(bytes)
}
