//! Findings on planted records: the faults that depend on clocks, which a test cannot arrange.

use splitsolve::engine::ShardProfile;
use splitsolve::explain::{Kind, duration, significant};
use splitsolve::{Method, Profile, Solution, Status};

/// A solved run of ten seconds, changed by `plant`.
fn planted(plant: impl FnOnce(&mut Solution)) -> Solution {
    let profile = Profile { total: 10.0, ..Profile::default() };
    let mut run = Solution::default();
    (run.status, run.profile) = (Status::Solved, profile);
    plant(&mut run);
    run
}

fn kinds(run: &Solution) -> Vec<Kind> {
    run.diagnose().iter().map(|finding| finding.kind).collect()
}

#[test]
fn factorising_is_a_finding_only_in_a_long_run() {
    assert_eq!(kinds(&planted(|run| run.profile.factorization = 8.0)), [Kind::LinearAlgebraBound]);
    assert_eq!(kinds(&planted(|run| run.profile.x_step = 9.0)), []);
    assert_eq!(
        kinds(&planted(|run| (run.profile.factorization, run.profile.total) = (8e-3, 1e-2))),
        []
    );
}

#[test]
fn waiting_is_blamed_on_the_slow_worker_if_there_is_one() {
    let waiting = |workers: [f64; 3]| {
        planted(|run| {
            (run.profile.communication, run.evidence.worker_seconds) = (8.0, workers.into())
        })
    };
    assert_eq!(kinds(&waiting([1.0, 1.2, 1.1])), [Kind::CommunicationBound]);
    let uneven = waiting([1.0, 9.0, 1.1]);
    assert_eq!(kinds(&uneven), [Kind::SlowWorker]);
    assert!(uneven.diagnose()[0].evidence.contains("Worker 1"));
    assert!(uneven.report_html("run").unwrap().contains("worker 2"));
}

#[test]
fn the_page_lists_only_the_slowest_of_many_shards() {
    let shard = |k| ShardProfile {
        name: format!("<part {k}>"),
        seconds: f64::from(k),
        condition: Some(2e3),
    };
    let run = planted(|run| run.profile.shards = (0..1000).map(shard).collect());
    let page = run.report_html("run").unwrap();
    assert!(page.contains("&lt;part 999&gt; (condition 2e3)") && !page.contains("part 500"));
}

#[test]
fn a_run_with_no_trace_still_has_a_diagnosis_and_a_page() {
    let broken = Solution::default();
    assert_eq!(kinds(&broken), [Kind::Stalled]);
    assert!(broken.report_html("<b>").unwrap().contains("<h1>&lt;b&gt;</h1>"));
}

#[test]
fn the_method_and_the_certificate_are_told_only_if_they_were_recorded() {
    let told = |run: &Solution| {
        let line = |wanted| run.summary().into_iter().find(|(label, _)| *label == wanted);
        ["finished by", "certified"].map(|label| line(label).map(|(_, value)| value))
    };
    let mut run = planted(|_| {});
    assert_eq!(told(&run), [None, None]);
    run.finished_by = Some(Method::InteriorPoint);
    assert_eq!(told(&run), [Some("interior_point".into()), Some("no".into())]);
    run.certified = true;
    assert_eq!(told(&run)[1].as_deref(), Some("yes"));
    let page = run.report_html("run").unwrap();
    assert!(page.contains("interior_point") && page.contains("the duality gap bounds"));
}

#[test]
fn numbers_are_rounded_for_reading() {
    let shown = [1234.5678, -0.000012345, 0.0, 2.5e9].map(|value| significant(value, 3));
    assert_eq!(shown, ["1230", "-1.23e-5", "0", "2.5e9"]);
    assert_eq!([4.2e-5, 0.01234, 75.0].map(duration), ["42 µs", "12.3 ms", "75 s"]);
}
