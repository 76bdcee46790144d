//! The report as one page that needs no network.
//!
//! The templates escape everything that they print, and the script writes no markup.
//! Functions start closed in a long report, so the browser lays out only what is looked at.

use askama::Template;

use super::chart::{Axis, Curves};
use super::model::{DiffLine, Function, Group, Report};
use super::wording::counted;

/// Up to this many functions start open.
const OPEN_FUNCTIONS: usize = 3;
/// A group with more accesses starts with their text hidden.
const OPEN_ACCESSES: usize = 8;
/// The style sheet has this many colours for groups.
const COLOURS: usize = 6;

#[derive(Template)]
#[template(path = "page.html", config = "src/report/askama.toml")]
struct Page<'r> {
    report: &'r Report,
}

impl Report {
    /// The page.
    pub fn html(&self) -> String {
        Page { report: self }.to_string()
    }

    fn total(&self, count: fn(&Function) -> usize) -> usize {
        self.functions.iter().map(count).sum()
    }
}

/// A line of the input beside what it became.
struct Row<'r> {
    left: Option<&'r DiffLine>,
    right: Option<&'r DiffLine>,
    /// Whether unchanged lines are left out above it.
    follows_gap: bool,
}

impl Row<'_> {
    fn before(&self) -> Option<usize> {
        self.left?.before
    }

    fn after(&self) -> Option<usize> {
        self.right?.after
    }
}

impl Function {
    fn before(&self) -> usize {
        self.accesses_before
    }

    fn after(&self) -> usize {
        self.accesses_after
    }

    fn percent_left(&self) -> usize {
        (100 * self.accesses_after).checked_div(self.accesses_before).map_or(0, |percent| percent.min(100))
    }

    fn near_miss_count(&self) -> usize {
        self.groups.iter().map(|group| group.near_misses.len()).sum()
    }

    fn alone(&self) -> Vec<&Group> {
        self.groups.iter().filter(|group| group.is_alone()).collect()
    }

    /// A removed line stands beside the last line that takes its place, which defines its result.
    fn rows(&self) -> Vec<Row<'_>> {
        let mut rows = Vec::new();
        let mut previous = None;
        for lines in self.diff.chunk_by(|line, next| next.before.is_none() && line.before.and(line.after).is_none()) {
            let (first, last) = (&lines[0], &lines[lines.len() - 1]);
            let follows_gap = first.before.zip(previous).is_some_and(|(line, previous)| line > previous + 1);
            previous = first.before.or(previous);
            let added = lines[..lines.len() - 1].iter().filter(|line| line.before.is_none());
            let start = rows.len();
            rows.extend(added.map(|line| Row { left: None, right: Some(line), follows_gap: false }));
            rows.push(Row {
                left: first.before.and(Some(first)),
                right: last.after.and(Some(last)),
                follows_gap: false,
            });
            rows[start].follows_gap = follows_gap;
        }
        rows
    }
}

impl DiffLine {
    fn class(&self) -> &'static str {
        match (self.before, self.after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "same",
        }
    }
}

impl Group {
    /// `cost` as a percentage of the dearest alternative.
    fn share(&self, cost: &u64) -> f32 {
        100.0 * *cost as f32 / self.alternatives.last().map_or(1, |dearest| dearest.cost.total.max(1)) as f32
    }
}
