use splitsolve::formats::table::{self, Decimal, Feature, Options, Purpose, Table};
use splitsolve::linalg::with_threads;
use splitsolve::{Matrix, Result};

use crate::{assert_refused, by_rows, file, gzip};

pub const CLEAN: &str = "price,area,age\n1.5,30,7\n-2.25,45.5,0\n3,1e2,12\n";
pub const SPARSE: &str = "+1 1:0.5 3:2 # note\n\n-1 qid:4 4:-1 2:7\n1.0\n";
const X: [f64; 6] = [30.0, 7.0, 45.5, 0.0, 100.0, 12.0];
const Y: [f64; 3] = [1.5, -2.25, 3.0];

fn read_with(content: impl AsRef<[u8]>, options: &Options) -> Result<Table> {
    table::read(&[file(".txt", content).path()], options)
}

fn read(content: impl AsRef<[u8]>) -> Result<Table> {
    read_with(content, &Options::default())
}

fn names(table: &Table) -> Vec<String> {
    table.features.iter().map(Feature::to_string).collect()
}

fn each_line(change: impl Fn(&str) -> String) -> String {
    CLEAN.lines().map(|line| change(line) + "\n").collect()
}

#[test]
fn untidy_files_read_like_the_clean_one() {
    let texts = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " "),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', "\t").replace('.', ","),
        CLEAN.replace(',', " , "),
        format!("\u{feff}{CLEAN}"),
        format!("# {CLEAN}"),
        format!("Sales by house\n\n{CLEAN}"),
        format!("Houses, sold, today\n{CLEAN}"),
        format!("Houses,sold,today\r\n\r\n{CLEAN}"),
        format!("2024\n{CLEAN}"),
        "\n".repeat(3 << 20) + CLEAN,
        format!("2024,,\n{CLEAN}"),
        format!(",Sales,\n{CLEAN}"),
        format!("Rows,3,\nExported,today,\n{CLEAN}"),
        format!("# made by us,here,now\n{CLEAN}"),
        format!("{}{CLEAN}", "a note\n".repeat(20)),
        format!("{}{CLEAN}", "# a comment\n".repeat(300)),
        format!("# {}", CLEAN.replace(',', " ")),
        each_line(|line| line.split(',').map(|cell| format!("{cell:>7}")).collect()),
        each_line(|line| line.split(',').map(|cell| format!("{cell:<7}")).collect()),
        CLEAN.replace(',', "\u{a0},\u{a0}").replace('-', "\u{2212}"),
        format!("Sales, by house\nExported,today\n{CLEAN}"),
        format!("Sales in 2020,,\n,,\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        each_line(|line| format!("{line},")),
        each_line(|line| format!("\"{}\"", line.replace(',', "\",\""))),
        each_line(|line| format!("\"{}\"", line.replace(',', "\", \""))),
        each_line(|line| format!("\"{}\"", line.replace(',', "\",\"").replace('.', ","))),
    ];
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in texts.map(String::into_bytes).into_iter().chain([utf16, gzip(CLEAN)]) {
        let shown = String::from_utf8_lossy(&content);
        let table = read(&content).unwrap_or_else(|error| panic!("{error} in {shown:?}"));
        assert_eq!((by_rows(&table.x), &table.y[..]), (X.to_vec(), &Y[..]), "{shown:?}");
        assert_eq!(names(&table), ["area", "age"], "{shown:?}");
    }
}

#[test]
fn a_first_row_of_numbers_is_data_unless_it_counts_up() {
    let body = CLEAN.split_once('\n').unwrap().1;
    assert_eq!(read(body).unwrap().y, Y);
    let labelled = Options { categorical: vec!["3".into()], ..Options::default() };
    assert_eq!(read_with("Title\n1,2,a\n3,4,b\n", &labelled).unwrap().y, [1.0, 3.0]);
    assert_eq!(read(format!("0,1,2\n{body}")).unwrap().y, Y);
    assert_eq!(read(format!("Sales\n{body}")).unwrap().y, Y);
    let options = Options { header: Some(true), ..Options::default() };
    assert_eq!(read_with(format!("2019,2020,2021\n{body}"), &options).unwrap().y, Y);
}

#[test]
fn the_target_tells_names_from_a_title_of_their_width() {
    let text = format!("Houses,sold,today\n{CLEAN}");
    assert_refused(read(&text), &["line 2", "--skip-lines"]);
    let options = Options { target: Some("PRICE".into()), ..Options::default() };
    assert_eq!(read_with(&text, &options).unwrap().y, Y);
}

#[test]
fn a_faulty_first_row_is_not_taken_for_the_names() {
    let (names, body) = CLEAN.split_once('\n').unwrap();
    for row in ["about 2,1,1", "NA,NA,NA", "1,,", "x,y,z", "7"] {
        assert_refused(read(format!("Title\n{names}\n{row}\n{body}")), &["line 3"]);
    }
    assert_refused(read(format!("7\n{body}")), &["line 1"]);
}

#[test]
fn a_row_of_totals_is_not_fitted() {
    let options = Options { drop: vec!["name,note".into()], ..Options::default() };
    let rows: String = (1..=12).map(|k| format!("n{k}, \"a, b\", {k}, 0.5\n")).collect();
    let read = |last| read_with(format!("name, note, y, x\n{rows}Total,,{last}"), &options);
    assert_refused(read("78,6"), &["last row", "total"]);
    assert_eq!(read("78,5").unwrap().y.len(), 13);
}

#[test]
fn wide_rows_are_read_below_any_title() {
    let row = |cell: &dyn Fn(usize) -> String| (0..200_000).map(cell).collect::<Vec<_>>().join(";");
    let (names, numbers) = (row(&|k| format!("gene{k}")), row(&|k| format!("{k},5")) + "\n");
    let text = format!("{}{names}\n{}", "note\n".repeat(9), numbers.repeat(7));
    let table = with_threads(Some(1), || read(&text)).unwrap();
    assert_eq!((table.y, table.x.values().last()), (vec![0.5; 7], Some(&199_999.5)));
}

#[test]
fn columns_are_chosen_by_name_in_any_case_or_by_position() {
    let options =
        Options { target: Some("AGE".into()), drop: vec!["1".into()], ..Options::default() };
    let table = read_with(CLEAN, &options).unwrap();
    assert_eq!((by_rows(&table.x), table.y), (vec![30.0, 45.5, 100.0], vec![7.0, 0.0, 12.0]));
    let options = Options { target: Some("cost".into()), ..Options::default() };
    assert_refused(read_with(CLEAN, &options), &["--target", "\"cost\"", "\"price\", \"area\""]);
}

#[test]
fn bad_cells_are_quoted_with_their_place_and_the_flag() {
    let cases: [(&str, &[&str]); 7] = [
        ("", &["empty", "--drop area"]),
        ("NaN", &["\"NaN\"", "missing"]),
        ("--4", &["\"--4\""]),
        ("\u{a0}4\u{a0}500", &["thousands"]),
        ("inf", &["\"inf\"", "finite"]),
        ("large", &["\"large\"", "--categorical area"]),
        ("\"45,5\"", &["\"45,5\"", "--decimal"]),
    ];
    for (cell, fragments) in cases {
        for line_end in ["\n", "\r\n", "\r"] {
            let text = format!("Title\n\n{}", CLEAN.replace("45.5", cell)).replace('\n', line_end);
            assert_refused(read(text), &[&["line 5:", "column 2 (\"area\")"], fragments].concat());
        }
    }
}

#[test]
fn ambiguous_files_are_refused_with_the_cause() {
    let cases: [(&str, &[&str]); 11] = [
        ("0,1\n1,3\n2,1\n", &["line 1", "--no-header"]),
        ("a\tb\n1,234\t2\n5\t12,500\n", &["line 2", "thousands", "--decimal"]),
        ("a;b\n1.234;2\n", &["line 2", "thousands"]),
        ("a,b,b\n1,2,3\n", &["both called \"b\""]),
        (",a,b\n0,2,3\n1,4,5\n", &["line 2", "no name", "--drop 1"]),
        ("a,b,target\n1,2,3\n", &["--target"]),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", &["line 3", "has 2"]),
        ("a,b\n1,2,3,4,5\n6,7,8,9,0\n", &["line 2", "has 5"]),
        ("a,b,c\nkg,m,s\n1,2,3\n", &["line 2", "units"]),
        ("a,b,c\n", &["no rows"]),
        ("", &["empty"]),
    ];
    for (text, fragments) in cases {
        assert_refused(read(text), fragments);
    }
    let options = Options { decimal: Some(Decimal::Comma), ..Options::default() };
    assert_eq!(read_with("a\tb\n1,234\t2\n", &options).unwrap().y, [1.234]);
}

#[test]
fn an_open_quote_does_not_swallow_rows() {
    let options = Options { drop: vec!["note".into()], ..Options::default() };
    let text = "y,x,note\n1,2,fine\n3,4,\"open\n5,6,lost\n";
    assert_refused(read_with(text, &options), &["line 3", "never closes"]);
}

#[test]
fn labels_become_indicators_and_classes() {
    let options = Options {
        purpose: Purpose::Classification,
        categorical: vec!["size".into()],
        ..Options::default()
    };
    let table = read_with("sold,size,age\nyes,10,1\nno,9,2\nyes,10.0,3\n", &options).unwrap();
    assert_eq!(names(&table), ["age", "size=9", "size=10"]);
    assert_eq!(by_rows(&table.x), [1.0, 0.0, 1.0, 2.0, 1.0, 0.0, 3.0, 0.0, 1.0]);
    assert_eq!((table.classes, table.y), (vec!["no".into(), "yes".into()], vec![1.0, 0.0, 1.0]));
    assert_refused(read_with("sold,size\n1,a\nNA,b\n", &options), &["line 3", "missing"]);

    let many: String = (0..20).map(|row| format!("{},{row},0.5\n", row % 2)).collect();
    let table = read_with(format!("sold,size,age\n{many}"), &options).unwrap();
    assert!(matches!(table.x, Matrix::Sparse(_)));
    let row = |row| (0..21).map(move |col| if col == 0 { 0.5 } else { f64::from(col == row + 1) });
    assert_eq!(by_rows(&table.x), (0..20).flat_map(row).collect::<Vec<_>>());
}

#[test]
fn shards_are_matched_by_name() {
    let first = file(".csv", "price,area,age\n1.5,30,7\n");
    let second = file(".csv.gz", gzip("AGE;price;area\n0;-2,25;45,5\n12;3;100\n"));
    let empty = file(".csv", "");
    assert!(table::read_shard(empty.path(), &Options::default()).unwrap().is_none());
    let table =
        table::read(&[first.path(), empty.path(), second.path()], &Options::default()).unwrap();
    assert_eq!((by_rows(&table.x), &table.y[..]), (X.to_vec(), &Y[..]));
    for (shard, cause) in [
        ("price,area\n1,2\n", "\"age\""),
        ("price,area,age,id\n1,2,3,4\n", "--drop id"),
        (SPARSE, "mix"),
    ] {
        let shard = file(".txt", shard);
        assert_refused(table::read(&[first.path(), shard.path()], &Options::default()), &[cause]);
    }
}

#[test]
fn libsvm_keeps_the_files_indices() {
    let options = Options { purpose: Purpose::Classification, ..Options::default() };
    let table = read_with(SPARSE, &options).unwrap();
    assert_eq!(by_rows(&table.x), [0.5, 0.0, 2.0, 0.0, 0.0, 7.0, 0.0, -1.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!((table.classes, table.y), (vec!["-1".into(), "1".into()], vec![1.0, 0.0, 1.0]));
    assert_eq!(names(&read("1 0:1 1:2\n").unwrap()), ["0", "1"]);
    assert_eq!(names(&read("1 7:1 2000000000:2\n").unwrap()), ["7", "2000000000"]);
    for (line, cause) in [
        ("1 2:x", "\"2:x\""),
        ("1 2:1 2:3", "twice"),
        ("2:1", "start"),
        ("1 99999999999:1", "index"),
    ] {
        assert_refused(read(format!("1 1:1\n{line}\n")), &["line 2", cause]);
    }
}

/// Rows straddle the blocks and the threads' parts, with and without quoted line ends.
#[test]
fn large_files_lose_no_row_and_no_line_number() {
    const ROWS: usize = 150_000;
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<f64> = (0..ROWS).map(|_| random.f64() * 1e3).collect();
    let options = Options { drop: vec!["note".into()], ..Options::default() };
    for (note, line_end, lines_per_row) in [
        ("7", "\r\n", 1),
        ("text", "\r", 1),
        ("\"a,b\"", "\n", 1),
        ("\"\n1,2,3\n\"", "\n", 3),
        ("\"a,\nb\"", "\n", 2),
    ] {
        let row = |(row, value): (usize, &f64)| format!("{row},{note},{value}{line_end}");
        let text =
            format!("y,note,x{line_end}") + &values.iter().enumerate().map(row).collect::<String>();
        for threads in [1, 2] {
            let table = with_threads(Some(threads), || read_with(&text, &options)).unwrap();
            assert!(
                table.x.values() == values
                    && table.y.iter().zip(0..).all(|(&y, k)| y == f64::from(k))
            );
            let outcome =
                with_threads(Some(threads), || read_with(text.clone() + "1,2,x", &options));
            assert_refused(outcome.map(drop), &[&format!("line {}:", ROWS * lines_per_row + 2)]);
        }
    }
}

#[test]
fn numbers_of_every_shape_round_as_the_standard_library_does() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut number = || {
        let most_whole = if random.bool() { 2 } else { 11 };
        let mut digits = |counts| (0..random.usize(counts)).map(|_| random.digit(10)).collect();
        let (whole, fraction): (String, String) = (digits(1..most_whole), digits(0..26));
        let [sign, mark, exponent] =
            [&["", "-", "+"][..], &[".", ".", ""], &["", "", "", "e-7", "E2", "e+01", "e-019"]]
                .map(|choices| choices[random.usize(..choices.len())]);
        format!("{sign}{whole}{mark}{fraction}{exponent}")
    };
    let mut cells: Vec<_> = (0..200_000).map(|_| number()).collect();
    // Halfway between two doubles, and on either side of that.
    cells.extend((2999..3002).map(|last| format!("9.00719925474099{last}e15")));
    cells.extend((0..100).map(|_| "-0.0000000000".to_owned()));
    let text = cells.iter().fold("y;x\n".to_owned(), |text, cell| text + "1;" + cell + "\n");
    for text in [text.replace('.', ","), text] {
        for (found, cell) in read(text).unwrap().x.values().iter().zip(&cells) {
            assert_eq!(found.to_bits(), cell.parse::<f64>().unwrap().to_bits(), "{cell}");
        }
    }
}

#[test]
fn integer_labels_keep_every_digit() {
    let labels = [
        "-9007199254740993",
        "-9007199254740992",
        "0",
        "99999999999999999",
        "100000000000000000",
        "100000000000000001",
    ];
    let respelled = ["+0100000000000000001.00", "1e17", "-0.0"];
    let rows: String = labels.iter().chain(&respelled).map(|y| format!("{y},1\n")).collect();
    let options = Options { purpose: Purpose::Classification, ..Options::default() };
    for text in [format!("y,x\n{rows}"), rows.replace(',', " 1:")] {
        let table = read_with(text, &options).unwrap();
        assert_eq!(table.classes, labels);
        assert_eq!(table.y, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 5.0, 4.0, 2.0]);
    }
}
