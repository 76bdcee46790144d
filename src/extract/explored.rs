//! Saturating groups, and keeping their e-graphs for the next round of register prices.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tracing::debug_span;

use super::candidates::collect;
use super::{Candidate, Settings};
use crate::analysis::{Facts, Footing, Role, Schedule, Scope, Site, Wave};
use crate::egraph::{Saturated, saturate};
use crate::mir::InstId;

/// The most e-nodes that are kept, which take up to 10 MB. Other groups saturate anew in each round.
const MAX_KEPT_NODES: usize = 15_000;
/// A wave gets threads if it has this many loads outside its largest group, and then each group
/// of at least the smallest size is a task.
const PARALLEL_FROM: usize = 64;
const SMALLEST_TASK: usize = 2;

/// What is known of a group whatever registers cost.
pub(super) struct Explored {
    pub saturated: Saturated,
    pub candidates: Vec<Candidate>,
}

impl Explored {
    pub fn new(scope: &Scope, settings: &Settings, record_near_misses: bool) -> Self {
        let saturated = debug_span!("saturate", accesses = scope.group.sites.len())
            .in_scope(|| saturate(scope, settings.rules, record_near_misses));
        Self::of(saturated, scope, settings)
    }

    fn of(saturated: Saturated, scope: &Scope, settings: &Settings) -> Self {
        Self { candidates: collect(scope, &saturated, settings.costs), saturated }
    }

    /// The group of `scope`, from as much of an earlier round's as is still valid.
    fn renewed(earlier: Option<Kept>, scope: &Scope, settings: &Settings, record_near_misses: bool) -> Self {
        let Some((then, old)) = earlier else { return Self::new(scope, settings, record_near_misses) };
        match scope.schedule.footing(scope.facts, scope.group) {
            now if now == then => old,
            now if now.has_the_loads_of(&then) => Self::of(old.saturated, scope, settings),
            _ => Self::new(scope, settings, record_near_misses),
        }
    }

    fn nodes(&self) -> usize {
        self.saturated.graph.total_size()
    }
}

type Kept = (Footing, Explored);

/// Explored groups of loads, by their first instructions. What is kept changes only the time.
pub(super) struct Shelf {
    groups: FxHashMap<InstId, Kept>,
    room: usize,
}

impl Shelf {
    /// A shelf that keeps nothing unless `is_used`.
    pub fn new(is_used: bool) -> Self {
        Self { groups: FxHashMap::default(), room: if is_used { MAX_KEPT_NODES } else { 0 } }
    }

    /// The group of `scope`, as far as it is still valid from the shelf.
    pub fn take(&mut self, scope: &Scope, settings: &Settings, record_near_misses: bool) -> Explored {
        let earlier = is_kept(scope).then(|| self.remove(scope.group.sites[0].access.inst)).flatten();
        Explored::renewed(earlier, scope, settings, record_near_misses)
    }

    /// Keeps the group of `scope` if there is room.
    pub fn put(&mut self, scope: &Scope, explored: Explored) {
        if is_kept(scope) && self.room > 0 {
            self.insert(scope.group.sites[0].access.inst, scope.schedule.footing(scope.facts, scope.group), explored);
        }
    }

    fn remove(&mut self, first: InstId) -> Option<Kept> {
        self.groups.remove(&first).inspect(|(_, explored)| self.room += explored.nodes())
    }

    fn insert(&mut self, first: InstId, footing: Footing, explored: Explored) {
        self.room = self.room.saturating_sub(explored.nodes());
        self.groups.insert(first, (footing, explored));
    }

    /// Gets ahead on a wave of loads, whose groups do not depend on each other, if that is worth threads.
    pub fn fill_in_parallel<'a>(
        &mut self,
        (facts, schedule): (&'a Facts<'a>, &Schedule),
        wave: &Wave<'a, 'a>,
        parts: &[Vec<&'a Site<'a>>],
        settings: &Settings,
        record_near_misses: bool,
    ) {
        let sizes = || parts.iter().map(Vec::len);
        let beside_the_largest = sizes().sum::<usize>() - sizes().max().unwrap_or(0);
        if wave.role != Role::Load || self.room == 0 || beside_the_largest < PARALLEL_FROM {
            return;
        }
        let nodes = AtomicUsize::new(0);
        let one = |(sites, earlier): (&Vec<&'a Site<'a>>, Option<Kept>)| {
            let group = wave.group(facts, schedule, sites.clone());
            let scope = Scope::new(facts, schedule, &group, settings.overfetch);
            let explored = Explored::renewed(earlier, &scope, settings, record_near_misses);
            nodes.fetch_add(explored.nodes(), Ordering::Relaxed);
            (group.sites[0].access.inst, schedule.footing(facts, &group), explored)
        };
        let first = |sites: &[&Site]| sites.iter().map(|site| site.access.inst).min();
        let large = parts.iter().filter(|sites| sites.len() >= SMALLEST_TASK);
        let mut tasks: Vec<_> = large.map(|sites| (sites, first(sites).and_then(|first| self.remove(first)))).collect();
        // The longest go first, so that no thread is left with one at the end.
        tasks.sort_by_key(|(sites, _)| Reverse(sites.len()));
        let has_room = |_: &_| nodes.load(Ordering::Relaxed) < self.room;
        let done: Vec<_> = tasks.into_iter().take_while(has_room).par_bridge().map(one).collect();
        done.into_iter().for_each(|(first, footing, explored)| self.insert(first, footing, explored));
    }
}

fn is_kept(scope: &Scope) -> bool {
    scope.group.role == Role::Load
}
