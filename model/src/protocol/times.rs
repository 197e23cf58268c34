//! The times to show, given what an executor reports and what was shown before.

use super::{Observation, Progress};
use crate::lifecycle::{Times, Timestamp};

/// Reported times win over guesses. A job that is seen running without one started at the poll;
/// one that was never seen running has no start. Times that cannot be true are mended.
pub fn mend(shown: Times, seen: &Observation, polled_at: Timestamp) -> Times {
    let Times { queued_at, started_at: known_start, .. } = shown;
    let is_running = seen.progress == Progress::Running;
    let has_ended = matches!(seen.progress, Progress::Ended { .. });
    let fit =
        |reported: Option<Timestamp>, fits: bool| Some(reported.filter(|_| fits)?.max(queued_at));

    let finished_at = fit(seen.finished_at, has_ended);
    let reported_start = fit(seen.started_at, is_running || has_ended);
    let guessed_start = is_running.then(|| polled_at.max(queued_at));
    let started_at = [reported_start, known_start, guessed_start]
        .into_iter()
        .flatten()
        .find(|&start| finished_at.is_none_or(|finish| start <= finish));

    let times = Times { queued_at, started_at, finished_at };
    let was_kept = |reported: Option<Timestamp>, kept| reported.is_none() || reported == kept;
    let is_as_reported =
        was_kept(seen.started_at, started_at) && was_kept(seen.finished_at, finished_at);
    if !is_as_reported && times != shown {
        tracing::warn!(?seen, ?times, "the executor reported times that cannot be true; mended");
    }
    times
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::Outcome;

    /// The start and finish shown for a job that was queued at 10 and is polled at 50.
    fn shown(
        progress: Progress,
        before: Option<i64>,
        reported: [Option<i64>; 2],
    ) -> [Option<i64>; 2] {
        let [started_at, finished_at] = reported.map(|time| time.map(Timestamp));
        let before = Times {
            queued_at: Timestamp(10),
            started_at: before.map(Timestamp),
            finished_at: None,
        };
        let times = mend(before, &Observation { progress, started_at, finished_at }, Timestamp(50));
        [times.started_at, times.finished_at].map(|time| time.map(|time| time.0))
    }

    fn ended() -> Progress {
        Progress::ended(Outcome::Succeeded)
    }

    #[test]
    fn job_that_ran_between_two_polls_keeps_its_times() {
        assert_eq!(shown(ended(), None, [Some(20), Some(30)]), [Some(20), Some(30)]);
    }

    #[test]
    fn reported_start_replaces_a_guessed_one() {
        assert_eq!(shown(Progress::Running, Some(40), [Some(20), None]), [Some(20), None]);
    }

    #[test]
    fn without_reports_only_a_job_seen_running_gets_a_start() {
        assert_eq!(shown(Progress::Running, None, [None, None]), [Some(50), None]);
        assert_eq!(shown(Progress::Running, Some(40), [None, None]), [Some(40), None]);
        assert_eq!(shown(ended(), None, [None, None]), [None, None]);
    }

    #[test]
    fn time_that_does_not_fit_the_status_is_dropped() {
        assert_eq!(shown(Progress::Pending, None, [Some(20), Some(30)]), [None, None]);
        assert_eq!(shown(Progress::Running, None, [Some(20), Some(30)]), [Some(20), None]);
    }

    #[test]
    fn time_before_the_job_was_queued_is_raised() {
        assert_eq!(shown(ended(), None, [Some(1), Some(2)]), [Some(10), Some(10)]);
    }

    #[test]
    fn start_after_the_finish_is_dropped() {
        assert_eq!(shown(ended(), None, [Some(40), Some(30)]), [None, Some(30)]);
        assert_eq!(shown(ended(), Some(45), [None, Some(30)]), [None, Some(30)]);
    }
}
