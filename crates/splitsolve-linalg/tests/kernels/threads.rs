use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;

use splitsolve_linalg::parallel;

const MUCH: usize = usize::MAX;

#[test]
fn every_item_is_visited_once_in_each_call() {
    for len in [0, 1, 2, 3, 100] {
        let mut counts = vec![0; len];
        for call in 0..1000 {
            parallel::for_each(&mut counts, MUCH, |index, count| *count += index + 1);
            parallel::for_each_part(&mut counts, 2, MUCH, |first, part| {
                part.iter_mut().zip(first..).for_each(|(count, index)| *count += index + 1);
            });
            if call % 100 == 0 {
                assert_eq!(parallel::run(MUCH, |threads| threads), parallel::budget());
            }
        }
        assert_eq!(counts, (1..=len).map(|place| 2000 * place).collect::<Vec<_>>());
    }
}

#[test]
fn a_panic_in_any_share_reaches_the_caller_and_the_team_lives_on() {
    let threads = parallel::budget().min(2);
    for failing in [threads - 1, 0, usize::MAX] {
        // No share can end before all have begun, so each has a thread of its own.
        let all_begun = Barrier::new(threads);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            parallel::share(0..threads, MUCH, |share| {
                all_begun.wait();
                assert_ne!(share, failing);
            });
        }));
        assert_eq!(outcome.is_err(), failing < threads);
    }
}
