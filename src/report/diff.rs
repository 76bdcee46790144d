//! Before and after, read off the edits: no search, and each line knows its group.

use rustc_hash::FxHashMap;

use super::listing::Listing;
use super::model::{DiffLine, Group, Role};
use crate::mir::Edit;

/// By line, the index of the group that holds the access there, among those with such a role.
pub fn groups_by_line(groups: &[Group], has_role: impl Fn(Role) -> bool) -> FxHashMap<usize, usize> {
    let groups = groups.iter().enumerate().filter(|(_, group)| has_role(group.role));
    groups.flat_map(|(index, group)| group.instructions.iter().map(move |access| (access.line, index))).collect()
}

/// What happens at a line of the input, in the order of showing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Goes,
    InsertedBefore,
    ComesBack,
    Stays,
}

/// `authors` has the group of each insertion and removal.
pub fn changed_lines(listing: Listing, edits: &[Edit], authors: &[usize], groups: &[Group]) -> Vec<DiffLine> {
    let Listing { function, lines } = listing;
    let rebased = groups_by_line(groups, |role| role == Role::Address);
    let mut authors = authors.iter().copied();
    let mut events: Vec<(usize, Event, &str, Option<usize>)> = Vec::new();
    for edit in edits {
        match edit {
            Edit::Insert(point, text) => {
                events.push((listing.line_after(*point), Event::InsertedBefore, text, authors.next()))
            }
            Edit::Remove(inst) => {
                events.push((listing.line(*inst), Event::Goes, function.inst_text(*inst), authors.next()))
            }
            Edit::Replace(inst, text) => {
                let line = listing.line(*inst);
                let group = rebased.get(&line).copied().filter(|&index| !groups[index].chosen().unmerged);
                events.extend([
                    (line, Event::Goes, function.inst_text(*inst), group),
                    (line, Event::ComesBack, text, group),
                ]);
            }
        }
    }
    let last_line = lines.number(function.document.end.saturating_sub(1));
    let around = |&(line, event, ..): &(usize, Event, _, _)| line - 1..=line + usize::from(event == Event::Goes);
    let mut context: Vec<usize> = events.iter().flat_map(around).filter(|&line| line <= last_line).collect();
    context.sort_unstable();
    context.dedup();
    events.extend(context.into_iter().map(|line| (line, Event::Stays, lines.span(line).of(function.text), None)));
    events.sort_by_key(|&(line, event, ..)| (line, event));

    let (mut added, mut removed, mut gone) = (0, 0, None);
    let mut diff = Vec::new();
    for (line, event, text, group) in events {
        // The line that has just gone made room for what takes its place.
        let after = line + added + usize::from(gone == Some(line)) - removed;
        let (before, after) = match event {
            Event::Stays if gone == Some(line) => continue,
            Event::Stays => (Some(line), Some(after)),
            Event::Goes => (Some(line), None),
            Event::InsertedBefore | Event::ComesBack => (None, Some(after)),
        };
        (added, removed) = (added + usize::from(before.is_none()), removed + usize::from(after.is_none()));
        gone = if after.is_none() { before } else { gone };
        diff.push(DiffLine { before, after, text: text.trim_ascii().into(), group });
    }
    diff
}

/// Moves the output lines of each function by what the functions above it have gained or lost.
pub fn renumber<'d>(diffs: impl Iterator<Item = &'d mut Vec<DiffLine>>) {
    let mut shift = 0;
    for diff in diffs {
        diff.iter_mut()
            .filter_map(|line| line.after.as_mut())
            .for_each(|after| *after = after.wrapping_add_signed(shift));
        shift += diff
            .iter()
            .map(|line| isize::from(line.after.is_some()) - isize::from(line.before.is_some()))
            .sum::<isize>();
    }
}
