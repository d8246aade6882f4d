use splitsolve::formats;

use crate::{assert_refused, file};

pub const SDPA: &str =
    "\"two blocks\n2\n2\n{2, -1}\n1.0 2.0\n0 1 1 2 -1\n1 1 1 1 1\n2 1 2 2 1\n1 2 1 1 1\n";
pub const CBF: &str = "VER\n3\nPOWCONES\n1 2\n2\n1\n3\nOBJSENSE\nMIN\nPSDVAR\n1\n2\nVAR\n3 1\nQR 3\n\
    CON\n6 2\nEXP 3\n@0:POW 3\nOBJACOORD\n1\n0 1\nFCOORD\n1\n0 0 1 0 2\nACOORD\n1\n4 2 -1\nBCOORD\n1\n1 1\n";

#[test]
fn a_file_with_no_telling_name_is_known_by_its_first_lines() {
    let shape = |text: &str| formats::read(file(".txt", text).path()).unwrap().shape();
    assert_eq!(shape(SDPA), (4, 2));
    assert_eq!(shape(&SDPA.replace('"', "* ")), (4, 2));
    assert_eq!(shape(&format!("# a note\r\n\r\n{}", CBF.replace("MIN", "MIN # or MAX"))), (12, 6));
}

#[test]
fn sdpa_loses_no_number() {
    for (from, to, line) in [
        ("1.0 2.0", "1.0", "line 6"),
        ("1.0 2.0", "1,0 2,0", "line 5"),
        ("1 2 -1", "1 2 -1,5", "line 6"),
        ("1 1 1 1 1\n", "1 1 1 1 1 ", "line 7"),
    ] {
        let outcome = formats::read(file(".dat-s", SDPA.replace(from, to)).path());
        assert_refused(outcome, &[line, "too many"]);
    }
}

#[test]
fn sdpa_constraints_in_the_form_of_comments_are_refused() {
    for (section, cause) in [("*INTEGER", "integer"), ("*RANK1", "rank")] {
        let outcome = formats::read(file(".dat-s", format!("{SDPA}{section}\n*1\n")).path());
        assert_refused(outcome, &["line 10", cause]);
    }
}

#[test]
fn a_size_that_the_file_does_not_fill_is_refused() {
    for (suffix, text) in [
        (".dat-s", SDPA.replace("{2,", "{9999,")),
        (".dat-s", SDPA.replace("-1}", "-49000000}")),
        (".cbf", CBF.replace("3 1\nQR 3", "49000000 1\nQR 49000000")),
        (".cbf", CBF.replace("3 1\nQR 3", "49000000 1\nF 49000000")),
        (".cbf", CBF.replace("PSDVAR\n1\n2", "PSDVAR\n1\n9000")),
    ] {
        assert_refused(formats::read(file(suffix, text).path()), &["past the limit", "lists, 4"]);
    }
    let diagonal: String = (2..=1500).map(|k| format!("1 1 {k} {k} 1\n")).collect();
    let sparse = file(".dat-s", SDPA.replace("{2,", "{1500,") + &diagonal);
    assert_eq!(formats::read(sparse.path()).unwrap().shape(), (1500 * 1501 / 2 + 1, 2));
}
