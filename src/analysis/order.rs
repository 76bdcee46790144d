//! Memory order: what stands in the way of moving an access.
//!
//! Invariant: if nothing blocks a move, no instruction on any path between the two points
//! writes what the access reads, touches what it writes, or synchronizes. Walks are bounded,
//! which can miss a merge but cannot cause one.

use rustc_hash::FxHashSet;

use super::{Facts, Refusal, Schedule, Site};
use crate::isa::{Effect, is_debug, may_end_wave};
use crate::mir::{BlockId, Function, InstId, MemFlags, Physical, Point};

/// The most memory instructions that an access passes.
const MAX_PASSED: usize = 200;
/// The most blocks that it passes.
const MAX_BLOCKS: usize = 48;

/// The instructions that bear on memory order, each list in text order.
#[derive(Debug, Default)]
pub(super) struct Events {
    /// By instruction.
    effects: Vec<Effect>,
    pub walls: Vec<InstId>,
    /// Walls and fences.
    pub barriers: Vec<InstId>,
    /// Those and writes.
    pub writes: Vec<InstId>,
    /// Those and reads.
    pub all: Vec<InstId>,
    /// Walls too, since they may do anything.
    pub m0_writes: Vec<InstId>,
    pub first_sgpr_write: Option<InstId>,
    pub has_debug: bool,
    pub scc_is_read: bool,
    /// Whether some block reads SCC before it writes it.
    pub scc_crosses_blocks: bool,
}

impl Events {
    pub fn new(function: &Function) -> Self {
        let mut events = Self::default();
        let mut scc_written_in = None;
        for inst in function.inst_ids() {
            let lists = [&mut events.all, &mut events.writes, &mut events.barriers, &mut events.walls];
            let effect = Effect::of(function, inst);
            events.effects.push(effect);
            let strength = match effect {
                Effect::None => 0,
                Effect::Read => 1,
                Effect::Write => 2,
                Effect::Fence => 3,
                Effect::Wall => 4,
            };
            lists.into_iter().take(strength).for_each(|list| list.push(inst));
            events.m0_writes.extend((effect == Effect::Wall).then_some(inst));
            events.has_debug |= is_debug(function.opcode(inst));
            let block = Some(function.inst(inst).block);
            let written_before = scc_written_in == block;
            for operand in function.operands(inst) {
                match (operand.physical(), operand.is_def()) {
                    (Some(Physical::M0), true) => events.m0_writes.push(inst),
                    (Some(Physical::Sgpr), true) => events.first_sgpr_write = events.first_sgpr_write.or(Some(inst)),
                    (Some(Physical::Scc), true) => scc_written_in = block,
                    (Some(Physical::Scc), false) => {
                        events.scc_is_read = true;
                        events.scc_crosses_blocks |= !written_before;
                    }
                    _ => {}
                }
            }
        }
        events
    }
}

/// The part of a sorted list that lies in `from..to`.
pub(super) fn within(list: &[InstId], from: u32, to: u32) -> &[InstId] {
    let rest = &list[list.partition_point(|inst| inst.0 < from)..];
    &rest[..rest.partition_point(|inst| inst.0 < to)]
}

const TOO_FAR: Refusal = Refusal::new("is too far away to check what lies between");

impl Facts<'_> {
    /// Whether `site` touches the same memory state at `there` as where it stands.
    pub(super) fn check_move(&self, site: &Site, there: Point, schedule: &Schedule) -> Result<(), Refusal> {
        let upwards = self.cfg.point_dominates(there, site.here);
        let (top, bottom) =
            if upwards { (there, site.here) } else { (Point { next: site.here.next + 1, ..site.here }, there) };
        let flags = site.memory_flags(self.function());
        let store = site.access.form.store;
        let events = match () {
            () if store => &self.events.all,
            () if site.is_invariant || (upwards && flags.has(MemFlags::NO_CLOBBER)) => &self.events.walls,
            () => &self.events.writes,
        };
        if events.is_empty() {
            return Ok(());
        }
        let mut budget = MAX_PASSED;
        let mut spend = |count: usize| budget.checked_sub(count).map(|rest| budget = rest).ok_or(TOO_FAR);
        let pass = |other: InstId| {
            let one_iteration =
                self.cfg.innermost_loop(self.function().inst(other).block) == self.cfg.innermost_loop(top.block);
            let reason = match self.events.effects[other.index()] {
                Effect::Wall => "may do anything",
                Effect::Fence if !store && may_end_wave(self.function().opcode(other)) => return Ok(()),
                Effect::Fence => "orders memory accesses",
                _ if other != site.access.inst && self.may_alias(site, other, one_iteration) => "may alias",
                _ => return Ok(()),
            };
            Err(Refusal::new(reason).at(other))
        };
        self.stretches(top, bottom, |from, to| {
            let others = within(events, from, to);
            spend(others.len()).and_then(|()| others.iter().copied().try_for_each(pass))
        })?;
        if store {
            // Loads, and earlier groups of stores, may have come to stand in between.
            let (after, up_to) = if upwards { (there, site.here) } else { (site.here, there) };
            schedule.arrivals(after, up_to).try_for_each(|other| spend(1).and_then(|()| pass(other)))?;
        }
        Ok(())
    }

    /// Visits the runs of instructions on all paths from `top` to `bottom`, which it dominates.
    fn stretches(
        &self,
        top: Point,
        bottom: Point,
        mut visit: impl FnMut(u32, u32) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if top.block == bottom.block {
            return visit(top.next, bottom.next);
        }
        let insts = |block: BlockId| self.function().blocks[block.index()].insts.clone();
        visit(top.next, insts(top.block).end)?;
        visit(insts(bottom.block).start, bottom.next)?;
        let mut seen = FxHashSet::from_iter([top.block]);
        let mut pending = vec![bottom.block];
        while let Some(block) = pending.pop() {
            for &earlier in self.cfg.predecessors(block) {
                if seen.insert(earlier) {
                    if seen.len() > MAX_BLOCKS {
                        return Err(TOO_FAR);
                    }
                    visit(insts(earlier).start, insts(earlier).end)?;
                    pending.push(earlier);
                }
            }
        }
        Ok(())
    }

    /// Whether M0 holds the same value at `there`, if `site` reads it.
    pub(super) fn check_m0(&self, site: &Site, there: Point) -> Result<(), Refusal> {
        let reads_m0 = self
            .function()
            .implicit_operands(site.access.inst)
            .iter()
            .any(|operand| operand.physical() == Some(Physical::M0));
        if !reads_m0 {
            return Ok(());
        }
        let (top, bottom) =
            if self.cfg.point_dominates(there, site.here) { (there, site.here) } else { (site.here, there) };
        self.stretches(top, bottom, |from, to| match within(&self.events.m0_writes, from, to).first() {
            Some(&write) => Err(Refusal::new("writes M0").at(write)),
            None => Ok(()),
        })
    }
}
