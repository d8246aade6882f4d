use splitsolve::formats;
use splitsolve::qp::Qp;

use crate::{assert_refused, by_rows, file, gzip};

const INF: f64 = f64::INFINITY;

pub const MODEL: &str = "\
NAME          SAMPLE
ROWS
 N  cost
 L  cap
 G  need
 E  mix
 N  spare
COLUMNS
    x         cost      1.5            cap       2
    x         need      1              spare     9
    y         cost      -2             cap       1
    y         mix       3
RHS
    rhs       cost      -4             cap       10
    rhs       need      1              mix       6
RANGES
    rng       cap       4
BOUNDS
 UP bnd       x         8
 FR bnd       y
QUADOBJ
    x         x         8
    x         y         2
    y         y         10
ENDATA
";

fn read(text: impl AsRef<[u8]>) -> splitsolve::Result<Qp<'static>> {
    formats::read(file(".mps", text).path()).map(|problem| problem.without_cones())
}

fn edited(from: &str, to: &str) -> splitsolve::Result<Qp<'static>> {
    assert!(MODEL.contains(from));
    read(MODEL.replace(from, to))
}

/// P, q, A, l, u, lb, ub and the constant.
fn numbers(qp: &Qp<'_>) -> [Vec<f64>; 8] {
    let [p, a] = [&qp.p, &qp.a].map(|matrix| by_rows(matrix.as_ref().unwrap()));
    let [l, u, lb, ub] = [&qp.l, &qp.u, &qp.lb, &qp.ub].map(|v| v.as_ref().unwrap().to_vec());
    [p, qp.q.to_vec(), a, l, u, lb, ub, vec![qp.constant]]
}

#[test]
fn reads_every_section() {
    let qp = read(MODEL).unwrap();
    let expected: [&[f64]; 8] = [
        &[8.0, 2.0, 2.0, 10.0],
        &[1.5, -2.0],
        &[2.0, 1.0, 1.0, 0.0, 0.0, 3.0],
        &[6.0, 1.0, 6.0],
        &[10.0, INF, 6.0],
        &[0.0, -INF],
        &[8.0, INF],
        &[4.0],
    ];
    assert_eq!(numbers(&qp), expected);
    assert!(qp.names.unwrap().constraints.iter().eq(["cap", "need", "mix"]));
}

#[test]
fn dialects_read_alike() {
    let free = MODEL.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join("\t"));
    let dialects = [
        free.collect::<Vec<_>>().join("\n"),
        MODEL.replace('\n', "\r\n"),
        MODEL.replace('\n', "\r"),
        MODEL.to_lowercase(),
        format!("\u{feff}* a comment\n\n{MODEL}trailing notes"),
        MODEL.replace("rhs ", "    ").replace("bnd ", "    ").replace("rng ", "    "),
        MODEL.replace("need", "n  d").replace(" x  ", " x 1").replace("rhs ", "r 1 "),
        MODEL.replace("1.5  ", ".15D1").replace("mix       3", "mix       3 $ per unit"),
        MODEL.replace("cost", "*c* ").replace("rhs", "*r*"),
        MODEL.replace("QUADOBJ", "QMATRIX\n y x 2"),
        MODEL.replace("QUADOBJ", "QSECTION cost"),
        MODEL.replace("QUADOBJ", "ENDATA\nNAME again\nQUADOBJ"),
        MODEL.replace("mix       3", "mix       3\n x cap 0"),
        MODEL.replace("    x         need      1 ", "    x").replace("RHS", " x need 1\nRHS *note"),
        MODEL.replace(" x  ", " $x ").replace(" y", " *y"),
        MODEL.replace(" x  ", " *  ").replace("cap", "$ca"),
        MODEL.replace("COLUMNS", "COLUMNS\n  * x is first\n  *note\n$ step 2"),
        MODEL.replace("FR bnd       y", "FR bnd y\n MI bnd y\n UP bnd x 8"),
        MODEL
            .replace("N  cost", "N  cost 2 1 0 0")
            .replace(" N  spare\n", "")
            .replace("spare     9", ""),
        MODEL.replace("x         y         2", "x y 2\n y x 0"),
        MODEL.replace("ROWS\n", "OBJNAME $c\nROWS\n N  first\n").replace("cost", "$c  "),
        MODEL.replace("FR bnd       y", "MI one y\n UP two y 1e30"),
        MODEL.replace("RANGES", " other cap 99 spare 1\nRANGES"),
        MODEL.replace("ROWS\n", "OBJNAME\n cost\nROWS\n N  first\n"),
    ];
    let expected = numbers(&read(MODEL).unwrap());
    for dialect in dialects {
        assert_eq!(numbers(&read(&dialect).unwrap()), expected, "{dialect}");
    }
    assert_eq!(numbers(&read(gzip(MODEL)).unwrap()), expected);
}

#[test]
fn ranges_follow_the_type_of_row() {
    let cases = [
        ("cap -4", 0, 6.0, 10.0),
        ("need -4", 1, 1.0, 5.0),
        ("mix 4", 2, 6.0, 10.0),
        ("mix -4", 2, 2.0, 6.0),
        ("mix -1e30", 2, -INF, 6.0),
    ];
    for (range, row, lower, upper) in cases {
        let qp = edited("cap       4", range).unwrap();
        assert_eq!((qp.l.unwrap()[row], qp.u.unwrap()[row]), (lower, upper), "{range}");
    }
}

#[test]
fn bounds_are_passed_on_even_if_they_cross() {
    let cases = [
        ("x 0", 0.0, 0.0),
        ("x -1\n MI bnd x", -INF, -1.0),
        ("x -1\n LO bnd x -3", -3.0, -1.0),
        ("x 1\n LO bnd x 2", 2.0, 1.0),
    ];
    for (bounds, lower, upper) in cases {
        let qp = edited("x         8\n FR", &format!("{bounds}\n FR")).unwrap();
        assert_eq!((qp.lb.unwrap()[0], qp.ub.unwrap()[0]), (lower, upper), "{bounds}");
    }
}

#[test]
fn a_variable_may_first_appear_in_bounds_or_the_quadratic_section() {
    let added = " UP bnd $z 7\n FR bnd free\nQUADOBJ\n $z $z 3\n y $w 1\n v v 5";
    let qp = edited("QUADOBJ", added).unwrap();
    let [p, q, _, _, _, lb, ub, _] = numbers(&qp);
    assert!(qp.names.unwrap().variables.iter().eq(["x", "y", "$z", "free", "$w", "v"]));
    assert_eq!(q[2..], [0.0; 4]);
    assert_eq!((&lb[2..], &ub[2..]), (&[0.0, -INF, 0.0, 0.0][..], &[7.0, INF, INF, INF][..]));
    let at = |row: usize, col: usize| p[6 * row + col];
    assert_eq!([at(2, 2), at(1, 4), at(4, 1), at(5, 5)], [3.0, 1.0, 1.0, 5.0]);
    for mark in ["$", "*"] {
        let qp = edited("QUADOBJ", &format!("QUADOBJ\n {mark} {mark} 3")).unwrap();
        assert_eq!(numbers(&qp)[0][8], 3.0);
    }
    assert_refused(edited("UP bnd       x", "UP bnd"), &["line 19", "not declared"]);
}

#[test]
fn what_readers_disagree_on_is_refused_at_its_line() {
    let cases: [(&str, &str, &[&str]); 13] = [
        ("RHS", " y cap 1\nRHS", &["line 13", "\"y\" in row \"cap\"", "twice"]),
        ("RHS", " x cost 1\nRHS", &["line 13", "\"x\" in row \"cost\"", "twice"]),
        ("RANGES", " rhs cap 9\nRANGES", &["line 16", "right-hand side", "10 on line 14"]),
        ("BOUNDS", " rng cap 9\nBOUNDS", &["line 18", "range of row \"cap\""]),
        ("QUADOBJ", " UP bnd x 1\nQUADOBJ", &["line 21", "upper bound of \"x\"", "line 19"]),
        ("QUADOBJ", " LO bnd y 1\nQUADOBJ", &["line 21", "lower bound of \"y\"", "line 20"]),
        ("x         8\n FR", "x -1\n FR", &["line 19", "negative upper bound"]),
        ("ENDATA", " y y 10\nENDATA", &["line 25", "(\"y\", \"y\") is given twice"]),
        ("ENDATA", " y x 2\nENDATA", &["line 25", "QMATRIX"]),
        ("RHS", "$z cap 1\nRHS", &["line 13", "a record or a comment"]),
        ("N  cost", "N  cost 2 1 0 0", &["line 7", "\"spare\" is a second objective"]),
        ("N  spare", "N  spare 2 1 0 0", &["line 7", "\"spare\" is a second objective"]),
        ("N  cost", "N  cost 0 -1 0 0", &["line 3", "weight"]),
    ];
    for (from, to, fragments) in cases {
        assert_refused(edited(from, to), fragments);
    }
}

#[test]
fn a_name_that_starts_like_a_comment_hides_no_fault() {
    let cases = [
        ("COLUMNS", "COLUMNS\n m 'MARKER' 'INTORG'\n @z cap 1\n m 'MARKER' 'INTEND'", "is integer"),
        ("COLUMNS", "COLUMNS\n @m 'MARKER' 'INTORG'", "is integer"),
        ("QUADOBJ", " BV bnd @z\nQUADOBJ", "is integer"),
        ("ENDATA", "QCMATRIX cap\n @z @z 1\nENDATA", "quadratic constraints"),
        ("QUADOBJ", "QCMATRIX @row", "quadratic constraints"),
        ("QUADOBJ", "QSECTION @row", "quadratic constraints"),
        ("ENDATA", "SOS\n @z:1\nENDATA", "special ordered sets"),
        ("RHS", " @z max 1\nRHS", "\"max\" is not declared"),
        ("RANGES", " @set cap 1,5\nRANGES", "not a number"),
    ];
    for (from, to, cause) in cases {
        for mark in ["$", "*"] {
            assert_refused(edited(from, &to.replace('@', mark)), &[cause]);
        }
    }
}

#[test]
fn the_sense_is_on_the_header_or_below_it() {
    for sense in ["OBJSENSE MAX\nROWS", "OBJSENSE\n  MAXIMIZE\nROWS", "OBJSENSE\nMAX\nROWS"] {
        assert!(edited("ROWS", sense).unwrap().maximize);
    }
}

#[test]
fn refusals_name_the_line_and_the_cause() {
    let cases: [(&str, &str, &[&str]); 12] = [
        ("COLUMNS", "COLUMNS\n m 'MARKER' 'INTORG'", &["line 10", "\"x\" is integer"]),
        ("UP bnd", "BV bnd", &["line 19", "integer"]),
        ("UP bnd", "SC bnd", &["line 19", "semi-continuous"]),
        ("QUADOBJ", "QCMATRIX cap", &["line 22", "quadratic constraints"]),
        ("QUADOBJ", "SOS", &["line 22", "special ordered sets"]),
        ("QUADOBJ", "QMATRIX", &["line 23", "not symmetric", "\"x\"", "\"y\""]),
        ("RANGES", "RANGERS", &["line 16", "RANGERS"]),
        ("mix       3", "max       3", &["line 12", "\"max\" is not declared"]),
        ("mix       3", "mix       3,5", &["line 12", "\"3,5\" is not a number"]),
        ("mix       3", "mix       nan", &["line 12", "not a number"]),
        (" E  mix", " E  cap", &["line 6", "twice"]),
        ("ENDATA\n", "", &["without ENDATA"]),
    ];
    for (from, to, fragments) in cases {
        assert_refused(edited(from, to), fragments);
    }
    assert_refused(read(""), &["empty"]);
}

#[test]
fn the_sense_that_pulp_leaves_in_a_comment_counts() {
    assert!(read(format!("*SENSE:Maximize\n{MODEL}")).unwrap().maximize);
    assert!(!read(format!("*SENSE:Minimize\n{MODEL}")).unwrap().maximize);
}

#[test]
fn an_integer_marker_is_known_in_any_quotes() {
    for marker in ["MARKER INTORG", "\"MARKER\" \"INTORG\"", "'marker' 'intorg'"] {
        assert_refused(edited("COLUMNS\n", &format!("COLUMNS\n m {marker}\n")), &["integer"]);
    }
}
