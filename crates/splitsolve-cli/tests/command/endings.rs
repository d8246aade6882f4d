//! A closed pipe, a full disk and Ctrl-C.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use crate::fitting::SQUARE;
use crate::solving::PLAN;
use crate::{Folder, Ran, assert_has};

#[test]
fn a_closed_pipe_is_no_failure() {
    let long = "a,b\n".to_owned() + &"1,2\n".repeat(20_000);
    let folder = Folder::with(&[("plan.mps", PLAN), ("square.csv", SQUARE), ("long.csv", &long)]);
    folder.run("fit lasso square.csv --alpha 1 --output model.json", 0);
    for line in ["solve plan.mps", "predict model.json long.csv", "completions zsh"] {
        let (_, closed) = std::io::pipe().unwrap();
        let ran = Ran::from(folder.command(line).stdout(closed).output().unwrap());
        assert_eq!((ran.code, ran.err.as_str()), (0, ""), "{line}");
    }
}

/// A limit on the size of files stands in for a full disk.
#[cfg(unix)]
#[test]
fn a_full_disk_keeps_the_old_file_and_prints_the_result() {
    let folder = Folder::with(&[("plan.mps", PLAN), ("run.json", "old")]);
    let limited = |arguments: &str| {
        let script = format!("trap '' XFSZ; ulimit -f 0; exec \"$0\" solve plan.mps {arguments}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_splitsolve")]).current_dir(&folder.0);
        Ran::from(shell.output().unwrap())
    };
    let ran = limited("--output run.json");
    assert_eq!((ran.code, folder.read("run.json").as_str()), (1, "old"));
    assert_has(&(ran.out + &ran.err), &["solved", "error: run.json"]);
    assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 2);
    let ran = limited("> summary.txt");
    assert_eq!(ran.code, 1);
    assert_has(&ran.err, &["standard output"]);
}

#[cfg(unix)]
fn press_ctrl_c(child: &Child) {
    let script = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
}

#[cfg(unix)]
#[test]
fn ctrl_c_prints_the_best_point_and_writes_no_file() {
    let folder = Folder::with(&[("plan.mps", PLAN), ("run.json", "old")]);
    let endless = "solve plan.mps --textbook --rho 1e12 --max-iter 1e15 -v --output run.json";
    let mut child =
        folder.command(endless).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap());
    progress.read_line(&mut String::new()).unwrap();
    press_ctrl_c(&child);
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!((ran.code, folder.read("run.json").as_str()), (4, "old"));
    assert_has(&ran.out, &["interrupted", "Variables"]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_read_from_a_silent_pipe() {
    let folder = Folder::with(&[]);
    let mut child = folder
        .command("solve /dev/stdin")
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    // More than a pipe holds, so the command is reading by the time that this returns.
    let mut input = child.stdin.take().unwrap();
    input.write_all("*\n".repeat(1 << 19).as_bytes()).unwrap();
    press_ctrl_c(&child);
    assert_eq!(child.wait().unwrap().code(), Some(4));
}

#[cfg(unix)]
#[test]
fn standard_input_is_read_and_standard_output_is_not_replaced() {
    let folder = Folder::with(&[("plan.mps", PLAN), ("log", "earlier\n")]);
    let script = "\"$0\" solve - --output /dev/stdout < plan.mps >> log";
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_splitsolve")]).current_dir(&folder.0);
    assert!(shell.status().unwrap().success());
    assert_has(&folder.read("log"), &["earlier", "splitsolve-run", "Variables"]);
}
