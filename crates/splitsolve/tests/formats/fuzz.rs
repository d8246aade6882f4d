//! Seeded mutations of good files: each must be refused, or read as sound data.

use splitsolve::formats;
use splitsolve::formats::table::{self, Options, Purpose};

use crate::{by_rows, cones, file, gzip, mps, tables};

const ROUNDS: u64 = 4000;
const FRAGMENTS: [&str; 27] = [
    "\n",
    "\r",
    "\r\n",
    " ",
    "\t",
    ",",
    ";",
    "\"",
    ":",
    "#",
    "$",
    "*",
    "-",
    ".",
    "e",
    "0",
    "é",
    "1e999",
    "nan",
    "4294967296",
    "9999999",
    "\u{a0}",
    "\u{2212}",
    "\u{feff}",
    "RHS",
    "'MARKER'",
    "ENDATA",
];

fn mutate(text: &str, seed: u64) -> Vec<u8> {
    let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), text.as_bytes().to_vec());
    for _ in 0..random.usize(1..5) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..12));
        let insert = match random.u8(..5) {
            0 => Vec::new(),
            1 => vec![random.u8(..)],
            2 => bytes[random.usize(..=start)..end].to_vec(),
            _ => FRAGMENTS[random.usize(..FRAGMENTS.len())].into(),
        };
        bytes.splice(start..if random.bool() { start } else { end }, insert);
    }
    if seed.is_multiple_of(16) {
        bytes = gzip(bytes);
        bytes.truncate(random.usize(..2 * bytes.len()));
    }
    bytes
}

/// Runs `read` on each mutant, and checks that some were read and some refused.
fn fuzz(text: &str, suffix: &str, read: impl Fn(&std::path::Path, u64) -> splitsolve::Result<()>) {
    let accepted =
        (0..ROUNDS).filter(|&seed| read(file(suffix, mutate(text, seed)).path(), seed).is_ok());
    assert!((ROUNDS / 100..ROUNDS).contains(&(accepted.count() as u64)));
}

#[test]
fn mps_mutants() {
    fuzz(mps::MODEL, ".mps", |path, seed| {
        let qp = formats::read(path)?.without_cones();
        let (a, names) = (qp.a.unwrap(), qp.names.unwrap());
        assert_eq!((a.rows(), a.cols()), (names.constraints.len(), qp.q.len()), "seed {seed}");
        assert_eq!(a.first_non_finite(), None, "seed {seed}");
        Ok(())
    });
}

#[test]
fn cone_program_mutants() {
    for (text, suffix) in [(cones::SDPA, ".dat-s"), (cones::CBF, ".cbf")] {
        fuzz(text, suffix, |path, seed| {
            let problem = formats::read(path)?;
            let conic = problem.as_conic().unwrap();
            let rows = conic.cones.iter().map(|cone| cone.rows()).sum();
            assert_eq!((problem.shape().0, conic.b.len()), (rows, rows), "seed {seed}");
            Ok(())
        });
    }
}

#[test]
fn table_mutants() {
    let labelled = "Title\n\"y\";kind;x\n1,5;\"a;b\";2\n0;c;3,25\n1,5;c;4\n";
    let aligned = "#  y    a  b\n  1.5   30  7\n   -2 \"4\" 10\n    3  1e2  0\n";
    let texts = [tables::CLEAN, labelled, aligned, tables::SPARSE];
    for (text, suffix) in texts.into_iter().zip([".csv", ".txt", ".dat", ".libsvm"]) {
        fuzz(text, suffix, |path, seed| {
            let options = Options {
                purpose: if seed % 2 == 0 { Purpose::Regression } else { Purpose::Classification },
                categorical: Vec::from_iter((text == labelled).then(|| "kind".into())),
                skip_lines: (seed % 7 == 0).then_some(seed as usize % 3),
                ..Options::default()
            };
            let table = table::read(&[path], &options)?;
            let shape = (table.y.len(), table.features.len());
            assert_eq!((table.x.rows(), table.x.cols()), shape, "seed {seed}");
            assert!(table.x.values().iter().chain(&table.y).all(|v| v.is_finite()), "seed {seed}");
            Ok(())
        });
    }
}

/// Rows are scanned directly until one is not plain, so a row of bare delimiters at the top sends
/// the same rows through the CSV library instead.
#[test]
fn the_direct_scan_agrees_with_the_csv_library() {
    let body = "1.5,a,-2,x\n\"3\",\"b,c\", 4e1,\n-.5 ,a,  \"6\" ,\"y\"\n7, \"d, e\",8,\n";
    let options = Options {
        categorical: vec!["kind".into()],
        drop: vec!["note".into()],
        delimiter: Some(b','),
        decimal: Some(table::Decimal::Point),
        header: Some(true),
        skip_lines: Some(0),
        ..Options::default()
    };
    // The library skips a byte-order mark wherever it takes over, which is harmless.
    for seed in (0..ROUNDS).filter(|&seed| !mutate(body, seed).contains(&0xef)) {
        let [direct, library] = ["\n", ",,,\n"].map(|gap| {
            let text = [b"y,kind,x,note\n", gap.as_bytes(), &mutate(body, seed)].concat();
            let table = table::read(&[file(".csv", text).path()], &options).ok();
            table.map(|table| (by_rows(&table.x), table.y, table.features))
        });
        assert_eq!(direct, library, "seed {seed}");
    }
}
