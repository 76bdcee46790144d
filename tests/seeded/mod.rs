//! How much the randomized tests do.

use egmerge::soundness::Trial;

fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap_or_else(|error| panic!("{name}: {error}")))
}

/// `cases` times `EGMERGE_TEST_SCALE`, from the sequence that `EGMERGE_TEST_SEED` selects.
pub fn trial(cases: u64) -> Trial {
    Trial { seed: setting("EGMERGE_TEST_SEED").unwrap_or(0), cases: cases * setting("EGMERGE_TEST_SCALE").unwrap_or(1) }
}
