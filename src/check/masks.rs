//! The lanes in which a register holds its term: those of every EXEC that it was made under.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::tree::{ROOT, Tree};

/// An EXEC, or above their numbers an intersection of several.
pub(super) type Mask = u32;
pub(super) const ALL_LANES: Mask = ROOT;

/// A larger intersection becomes a mask of its own that equals only itself.
const MAX_MEMBERS: usize = 6;
type Members = SmallVec<[Mask; 4]>;

#[derive(Default)]
pub(super) struct Masks {
    members: Vec<Members>,
    ids: FxHashMap<Members, Mask>,
}

fn includes(execs: &Tree, wide: Mask, narrow: Mask) -> bool {
    wide == narrow || wide == ALL_LANES || (wide.max(narrow) < execs.len() && execs.is_above(wide, narrow))
}

impl Masks {
    pub fn members(&self, execs: &Tree, mask: Mask) -> Members {
        match mask.checked_sub(execs.len()).map(|index| &self.members[index as usize]) {
            Some(members) if members.len() <= MAX_MEMBERS => members.clone(),
            _ => smallvec![mask],
        }
    }

    #[inline]
    pub fn intersect(&mut self, execs: &Tree, a: Mask, b: Mask) -> Mask {
        if includes(execs, a, b) {
            b
        } else if includes(execs, b, a) {
            a
        } else {
            self.intern(execs, a, b)
        }
    }

    fn intern(&mut self, execs: &Tree, a: Mask, b: Mask) -> Mask {
        let mut all = self.members(execs, a);
        all.extend(self.members(execs, b));
        all.sort_unstable();
        all.dedup();
        let is_narrowest = |&mask: &Mask| !all.iter().any(|&other| other != mask && includes(execs, mask, other));
        let narrowest: Members = all.iter().copied().filter(is_narrowest).collect();
        if let [only] = narrowest[..] {
            return only;
        }
        *self.ids.entry(narrowest).or_insert_with_key(|members| {
            self.members.push(members.clone());
            execs.len() + self.members.len() as u32 - 1
        })
    }

    /// Whether `wide` has every lane that `narrow` and `also` have in common.
    pub fn covers(&self, execs: &Tree, wide: Mask, narrow: Mask, also: Mask) -> bool {
        includes(execs, wide, narrow) || {
            let needed = self.members(execs, narrow);
            let covers_one = |&mask: &Mask| needed.iter().chain([&also]).any(|&needed| includes(execs, mask, needed));
            self.members(execs, wide).iter().all(covers_one)
        }
    }
}
