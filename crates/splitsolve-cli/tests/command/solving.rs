use crate::{Folder, assert_has, assert_near};

/// Maximise 3x + 2y with x + y <= 4 and x + 3y <= 9 and x <= 3: 11, at (3, 1).
pub const PLAN: &str = "OBJSENSE MAX\nROWS\n N gain\n L hours\n L stock\nCOLUMNS\n \
    x gain 3 hours 1\n x stock 1\n y gain 2 hours 1\n y stock 3\nRHS\n hours 4 stock 9\n\
    BOUNDS\n UP x 3\nENDATA\n";

#[test]
fn solves_and_answers_by_name() {
    let folder = Folder::with(&[("plan.mps", PLAN)]);
    let answer = folder.json("solve plan.mps", 0);
    assert_eq!(answer["status"], "solved");
    assert_near(&answer["objective"], 11.0);
    assert_near(&answer["values"]["y"], 1.0);
    assert_near(&answer["multipliers"]["hours"], 2.0);
    assert!(answer["iterations"].is_u64() && answer["profile"]["total"].is_f64());
    assert_has(&folder.run("solve plan.mps", 0).out, &["solved", "2 variables", "  x  "]);
}

/// The least `x` that makes `[[x, 2], [2, x]]` positive semidefinite is 2.
#[test]
fn solves_and_checks_a_cone_program() {
    let folder = Folder::with(&[("pair.dat-s", "1\n1\n2\n1\n0 1 1 2 -2\n1 1 1 1 1\n1 1 2 2 1\n")]);
    assert_near(&folder.json("solve pair.dat-s", 0)["values"]["x[0]"], 2.0);
    assert_has(&folder.run("check pair.dat-s", 0).out, &["cone program", "1 semidefinite"]);
}

#[test]
fn verdicts_name_their_culprits() {
    let infeasible = PLAN.replace(" L stock", " G stock").replace("stock 9", "stock 90");
    let unbounded = PLAN.replace("hours 1\n y stock 3", "hours -1\n y stock -3");
    let folder = Folder::with(&[("infeasible.mps", &infeasible), ("unbounded.mps", &unbounded)]);
    assert_has(&folder.run("solve infeasible.mps", 3).out, &["conflict", "hours", "stock"]);
    assert_has(&folder.run("solve unbounded.mps", 3).out, &["unbounded direction", "  y  "]);
    assert!(folder.json("solve infeasible.mps --output run.json", 3)["objective"].is_null());
    folder.run("report run.json", 0);
    assert_has(&folder.read("run.html"), &["primal_infeasible", "hours"]);
}

#[test]
fn crossed_bounds_are_infeasible_and_named() {
    for (from, to, name, interval) in [
        (" UP x 3", " UP x 3\n LO x 3.5", "x", "from 3.5 to 3"),
        (" UP x 3", " LO y 1e30", "y", "from inf to inf"),
        ("stock 9", "stock -1e30", "stock", "from -inf to -inf"),
    ] {
        let folder = Folder::with(&[("plan.mps", &PLAN.replace(from, to))]);
        let answer = folder.json("solve plan.mps --report run.html", 3);
        assert!(answer["status"] == "primal_infeasible" && answer["crossed_bounds"][0][0] == name);
        for (line, code) in [("solve plan.mps", 3), ("check plan.mps", 0)] {
            assert_has(&folder.run(line, code).out, &[&format!("  {name}  {interval}")]);
        }
    }
}

#[test]
fn a_limit_prints_the_diagnosis_with_its_flag() {
    let ran = Folder::with(&[("plan.mps", PLAN)]).run("solve plan.mps --max-iter 3 --no-polish", 4);
    assert_has(&ran.out, &["iteration_limit", "needs_more_iterations", "--max-iter"]);
    assert!(!ran.out.contains("finished by") && !ran.out.contains("certified"), "{ran:?}");
}

#[test]
fn every_output_names_the_method_of_a_verdict() {
    let folder = Folder::with(&[("plan.mps", PLAN)]);
    let line = "solve plan.mps --textbook";
    let answer = folder.json(&format!("{line} --output run.json --report run.html"), 0);
    assert!(answer["finished_by"] == "admm" && answer["certified"].is_boolean());
    for text in [folder.run(line, 0).out, folder.read("run.json"), folder.read("run.html")] {
        assert_has(&text, &["finished", "admm", "certified"]);
    }
    let stopped = folder.json(&format!("{line} --max-iter 3"), 4);
    assert!(stopped["finished_by"].is_null() && stopped["certified"] == false);
}

#[test]
fn a_saved_run_gives_the_same_page_and_a_warm_start() {
    let folder = Folder::with(&[("plan.mps", PLAN)]);
    let cold = folder.json("solve plan.mps --textbook --output run.json --report direct.html", 0);
    folder.run("report run.json --output again.html", 0);
    assert_eq!(folder.read("direct.html"), folder.read("again.html"));
    let warm = folder.json("solve plan.mps --no-polish --warm-start run.json", 0);
    assert!(warm["iterations"].as_u64() < cold["iterations"].as_u64());

    folder
        .write("later.json", &folder.read("run.json").replace("\"version\": 1", "\"version\": 2"));
    assert_has(&folder.run("report later.json", 1).err, &["version 2", "upgrade"]);
    assert_has(&folder.run("report plan.mps", 1).err, &["not the JSON"]);
}

#[test]
fn check_describes_without_solving() {
    let bowl = PLAN.replace("ENDATA", "QUADOBJ\n y y 1\nENDATA");
    let folder = Folder::with(&[("plan.mps", PLAN), ("bowl.qps", &bowl)]);
    let found = folder.json("check plan.mps", 0);
    assert_eq!([&found["variables"], &found["constraints"], &found["nonzeros_a"]], [2, 2, 4]);
    assert_near(&found["magnitudes"]["A"]["largest"]["size"], 3.0);
    assert_has(
        &folder.run("check plan.mps", 0).out,
        &["linear program", "row \"stock\"", "operations"],
    );
    assert_has(&folder.run("check bowl.qps", 1).out, &["not convex", "along y"]);
}

#[test]
fn bad_input_and_bad_usage_have_their_own_codes() {
    let folder =
        Folder::with(&[("plan.mps", PLAN), ("bad.mps", &PLAN.replace("gain 2", "gain two"))]);
    assert_has(&folder.run("solve absent.mps", 1).err, &["absent.mps"]);
    assert_has(&folder.run("solve bad.mps", 1).err, &["bad.mps, line 9", "\"two\""]);
    assert_has(&folder.run("solve plan.mps --time-limit -1", 2).err, &["--time-limit"]);
    assert_has(&folder.run("solve plan.mps --output plan.mps", 1).err, &["is an input"]);
    assert_has(&folder.run("solve plan.mps --output absent/run.json", 1).err, &["folder"]);
    assert_has(&folder.run("", 2).err, &["Usage"]);
}

#[test]
fn every_help_has_an_example_and_completions_know_the_flags() {
    let folder = Folder::with(&[]);
    for name in ["", "solve", "fit", "predict", "check", "report", "completions"] {
        assert_has(&folder.run(&format!("{name} --help"), 0).out, &["Example"]);
    }
    assert_has(&folder.run("completions bash", 0).out, &["--categorical"]);
}
