//! Where earlier decisions have put accesses and values, which later ones must respect.

use std::collections::BTreeSet;
use std::ops::Bound;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Atom, Facts, Group};
use crate::mir::{InstId, Operand, Point, RegId};

/// The moves that have been decided so far.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// The place of each planned access.
    places: Vec<Point>,
    fetched: FxHashMap<(RegId, u8), Atom>,
    /// The results of loads that moved down.
    defined_at: FxHashMap<RegId, Point>,
    arrivals: BTreeSet<(Point, InstId)>,
    replaced: FxHashSet<InstId>,
}

/// All of a schedule that the alternatives of a group of loads depend on.
#[derive(Debug, PartialEq, Eq)]
pub struct Footing {
    loads: Vec<InstId>,
    /// Where the values in their addresses become ready, if that has moved.
    moved: Vec<(usize, Point)>,
}

impl Footing {
    /// Whether the e-graphs are the same. Only which of their instructions have their operands
    /// ready depends on what has moved.
    pub fn has_the_loads_of(&self, other: &Self) -> bool {
        self.loads == other.loads
    }
}

impl Schedule {
    /// What `group` stands on. While that stays the same, so do its alternatives.
    pub fn footing(&self, facts: &Facts, group: &Group) -> Footing {
        let atoms = group.source.address.atoms.iter().map(|atom| match *atom {
            Atom::Fetched(access, _) => Some(self.places[access as usize]),
            Atom::Reg(reg, _) => self.delayed(reg),
            _ => None,
        });
        let operands = group
            .sites
            .iter()
            .flat_map(|site| facts.function().inputs(site.access.inst))
            .map(|operand| self.delayed(operand.reg()?));
        let moved = atoms.chain(operands).enumerate().filter_map(|(index, point)| Some((index, point?))).collect();
        Footing { loads: group.sites.iter().map(|site| site.access.inst).collect(), moved }
    }

    /// Records a new access at `place` and returns its number.
    pub fn add_access(&mut self, place: Point) -> u32 {
        self.places.push(place);
        self.places.len() as u32 - 1
    }

    /// Records that the work of `inst` is now done at `place`.
    pub fn move_access(&mut self, inst: InstId, place: Point, orders_stores: bool) {
        self.replaced.insert(inst);
        if orders_stores {
            self.arrivals.insert((place, inst));
        }
    }

    /// Records that a dword of `reg` is a dword of a new access.
    pub fn supply(&mut self, reg: RegId, dword: u8, from: Atom) {
        self.fetched.insert((reg, dword), from);
    }

    /// Records that `reg` is now defined later, at `place`.
    pub fn delay(&mut self, reg: RegId, place: Point) {
        self.defined_at.insert(reg, place);
    }

    /// Where `reg` is defined, if that is later than in the input.
    pub fn delayed(&self, reg: RegId) -> Option<Point> {
        self.defined_at.get(&reg).copied()
    }

    /// Whether a new access does the work of `inst`.
    pub fn is_replaced(&self, inst: InstId) -> bool {
        self.replaced.contains(&inst)
    }

    /// `atom`, or the part of a new access that supplies it. Loads that one access serves
    /// thereby become equal values.
    pub fn resolve(&self, atom: Atom) -> Atom {
        let Atom::Reg(reg, dword) = atom else { return atom };
        self.fetched.get(&(reg, dword)).copied().unwrap_or(atom)
    }

    /// The accesses that moved to a point in `(after, up_to]` of one block.
    pub(super) fn arrivals(&self, after: Point, up_to: Point) -> impl Iterator<Item = InstId> + '_ {
        let last = InstId(u32::MAX);
        self.arrivals
            .range((Bound::Excluded((after, last)), Bound::Included((up_to.max(after), last))))
            .map(|&(_, inst)| inst)
    }

    /// Whether an instruction at `place` can read `atom`.
    pub(super) fn has_atom(&self, facts: &Facts, atom: Atom, place: Point) -> bool {
        match atom {
            Atom::Reg(reg, _) => facts.function().definition(reg).is_some() && self.has_register(facts, reg, place),
            Atom::Fetched(access, _) => facts.cfg.point_dominates(self.places[access as usize], place),
            Atom::Const(_) => true,
            Atom::Frame(_) | Atom::FixedFrame(_) => false,
        }
    }

    /// Whether an instruction at `place` can read `operand` as it is written.
    pub(super) fn has_operand(&self, facts: &Facts, operand: &Operand, place: Point) -> bool {
        operand.reg().is_none_or(|reg| self.has_register(facts, reg, place))
    }

    fn has_register(&self, facts: &Facts, reg: RegId, place: Point) -> bool {
        let function = facts.function();
        let after_def = function.definition(reg).map(|def| Point { next: def.0 + 1, ..Point::before(function, def) });
        self.delayed(reg).or(after_def).is_none_or(|ready| facts.cfg.point_dominates(ready, place))
    }
}
