//! The order of memory accesses: whatever changes places must not touch the same byte.
//!
//! Every write and fence has a place in both functions. A load sees the same memory as the one
//! it replaces if none of those that precede only one of the two can write its bytes.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::alias::{Aliases, Footprint};
use super::flow::Flow;
use super::pairing::Pair;
use super::transfer::{Space, Transfer};
use crate::isa::{Effect, Lanes, Spaces, may_end_wave};
use crate::mir::{BlockId, Function, InstId, MemFlags};

/// The steps that all searches together may take: this many, and more for each access.
const BASE_STEPS: u64 = 1 << 22;
const STEPS_PER_ACCESS: u64 = 1 << 12;

/// Why two accesses are not known to see or leave the same memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// This instruction of the first function lies between them.
    Between(InstId),
    /// Neither always runs before the other, or one has left a divergent loop.
    Unrelated,
    TooFar,
}

/// Keeps the time of all searches linear in the size of the input.
pub(super) struct Fuel(u64);

impl Fuel {
    pub fn spend(&mut self) -> Result<(), Obstacle> {
        self.0 = self.0.checked_sub(1).ok_or(Obstacle::TooFar)?;
        Ok(())
    }
}

/// A store, a fence or a read that is not understood, with its place in both functions.
struct Event {
    after: InstId,
    /// What it does in the first function.
    touches: Footprint,
    effect: Effect,
    /// What it may write.
    writes: Spaces,
    /// The latest place in the first function of the events up to it.
    latest: InstId,
    /// The earliest place in the first function of the events from it on.
    earliest: InstId,
}

pub(super) struct Timeline<'a> {
    /// In the order of the second function.
    events: Vec<Event>,
    blocks: Vec<Range<usize>>,
    pub aliases: Aliases<'a>,
    pub fuel: Fuel,
}

impl Transfer {
    fn footprint(&self, lanes: Lanes) -> Footprint {
        Footprint {
            inst: self.inst,
            spaces: self.spaces,
            bytes: (self.space != Space::Image).then_some((self.place, lanes)),
        }
    }
}

impl Event {
    fn new(after: InstId, touches: Footprint, effect: Effect, writes: Spaces) -> Self {
        Self { after, touches, effect, writes, latest: touches.inst, earliest: touches.inst }
    }

    fn paired(
        function: &Function,
        [before, after]: [InstId; 2],
        effect: Effect,
        decoded: Option<&Transfer>,
    ) -> Option<Self> {
        let (opcode, memory) = (function.opcode(before), function.memory(before));
        if effect == Effect::Read && memory.iter().all(|operand| operand.flags.has(MemFlags::INVARIANT)) {
            return None;
        }
        let spaces = |flags| {
            let operands = memory.iter().filter(|operand| operand.flags.has(flags));
            operands.fold(Spaces::NONE, |spaces, operand| spaces.with(Spaces::of(opcode, operand)))
        };
        let undecoded = Footprint { inst: before, spaces: spaces(MemFlags::LOAD.with(MemFlags::STORE)), bytes: None };
        let writes = match effect {
            Effect::Read | Effect::Write => spaces(MemFlags::STORE),
            Effect::Fence if may_end_wave(opcode) => Spaces::NONE,
            _ => Spaces::ALL,
        };
        Some(Self::new(after, decoded.map_or(undecoded, |access| access.footprint(access.lanes)), effect, writes))
    }

    fn is_barrier(&self) -> bool {
        matches!(self.effect, Effect::Fence | Effect::Wall)
    }
}

impl<'a> Timeline<'a> {
    pub fn new(pair: &Pair<'a>, stores: &[[u32; 2]]) -> Self {
        let (before, after) = (&pair.before, &pair.after);
        let fixed = before.transfers.iter().filter(|access| !access.free);
        let decoded: rustc_hash::FxHashMap<InstId, &Transfer> = fixed.map(|access| (access.inst, access)).collect();
        let paired = pair.ordered.iter().filter_map(|&insts| {
            let effect = pair.model.flow.effects[insts[0].index()];
            Event::paired(before.code.function, insts, effect, decoded.get(&insts[0]).copied())
        });
        let stores = stores.iter().map(|&[old, new]| {
            let old = &before.transfers[old as usize];
            Event::new(after.transfers[new as usize].inst, old.footprint(old.lanes), Effect::Write, old.spaces)
        });
        let mut events: Vec<Event> = paired.chain(stores).collect();
        events.sort_unstable_by_key(|event| (event.after, event.touches.inst));
        for index in 1..events.len() {
            events[index].latest = events[index].latest.max(events[index - 1].latest);
            let mirrored = events.len() - 1 - index;
            events[mirrored].earliest = events[mirrored].earliest.min(events[mirrored + 1].earliest);
        }
        let first_from = |inst| events.partition_point(|event| event.after.0 < inst);
        let blocks =
            after.code.function.blocks.iter().map(|block| first_from(block.insts.start)..first_from(block.insts.end));
        let fuel = Fuel(BASE_STEPS + STEPS_PER_ACCESS * before.transfers.len() as u64);
        Self { blocks: blocks.collect(), events, aliases: Aliases::new(&before.code), fuel }
    }

    /// Checks the events whose order differs. On failure it gives a moved store, in both functions.
    pub fn check_stores(&mut self) -> Result<(), ([InstId; 2], Obstacle)> {
        for (index, event) in self.events.iter().enumerate() {
            let inst = event.touches.inst;
            for other in self.events[..index].iter().rev().take_while(|other| other.latest > inst) {
                self.fuel.spend().map_err(|obstacle| ([inst, event.after], obstacle))?;
                if other.touches.inst > inst
                    && (event.is_barrier()
                        || other.is_barrier()
                        || self.aliases.may_overlap(&event.touches, &other.touches))
                {
                    let (store, passed) = if event.effect == Effect::Write { (event, other) } else { (other, event) };
                    return Err(([store.touches.inst, store.after], Obstacle::Between(passed.touches.inst)));
                }
            }
        }
        Ok(())
    }

    /// Checks that `new` finds in `lanes` what `old` does.
    pub fn same_memory(&mut self, flow: &Flow, old: &Transfer, new: &Transfer, lanes: Lanes) -> Result<(), Obstacle> {
        let (from, to, read) = (old.at.block, new.at.block, old.footprint(lanes));
        let (old_block, new_block) = (self.blocks[from.index()].clone(), self.blocks[to.index()].clone());
        let split = new_block.start + self.events[new_block.clone()].partition_point(|event| event.after < new.inst);
        let (above_new, below_new) = (new_block.start..split, split..new_block.end);
        // Nothing writes the bytes of such a load before it.
        let pristine = old.flags.has(MemFlags::NO_CLOBBER);
        if from == to {
            self.none_later(&read, above_new)?;
            if pristine { Ok(()) } else { self.none_earlier(&read, below_new) }
        } else if flow.cfg.dominates(to, from) {
            if pristine {
                return Ok(());
            }
            self.none_at_all(&read, below_new)?;
            self.none_earlier(&read, old_block)?;
            self.none_between(flow, &read, to, from)
        } else if flow.cfg.dominates(from, to) && flow.loops.is_above(flow.loop_of(from), flow.loop_of(to)) {
            self.none_later(&read, old_block)?;
            self.none_at_all(&read, above_new)?;
            self.none_between(flow, &read, from, to)
        } else {
            Err(Obstacle::Unrelated)
        }
    }

    fn spares(&mut self, read: &Footprint, index: usize, counts: bool) -> Result<(), Obstacle> {
        self.fuel.spend()?;
        let event = &self.events[index];
        let clobbers = counts
            && event.writes != Spaces::NONE
            && (event.is_barrier()
                || self.aliases.may_overlap(read, &Footprint { spaces: event.writes, ..event.touches }));
        if clobbers { Err(Obstacle::Between(event.touches.inst)) } else { Ok(()) }
    }

    fn none_at_all(&mut self, read: &Footprint, mut events: Range<usize>) -> Result<(), Obstacle> {
        events.try_for_each(|index| self.spares(read, index, true))
    }

    /// Checks those of `events` that follow the read in the first function.
    fn none_later(&mut self, read: &Footprint, events: Range<usize>) -> Result<(), Obstacle> {
        for index in events.rev() {
            if self.events[index].latest < read.inst {
                break;
            }
            self.spares(read, index, self.events[index].touches.inst > read.inst)?;
        }
        Ok(())
    }

    /// Checks those of `events` that precede the read in the first function.
    fn none_earlier(&mut self, read: &Footprint, events: Range<usize>) -> Result<(), Obstacle> {
        for index in events {
            if self.events[index].earliest > read.inst {
                break;
            }
            self.spares(read, index, self.events[index].touches.inst < read.inst)?;
        }
        Ok(())
    }

    /// Checks the blocks that can run wholly between `upper` and `lower`, which it dominates.
    fn none_between(&mut self, flow: &Flow, read: &Footprint, upper: BlockId, lower: BlockId) -> Result<(), Obstacle> {
        let mut pending = if self.events.is_empty() { Vec::new() } else { flow.cfg.predecessors(lower).to_vec() };
        let mut seen = FxHashSet::default();
        while let Some(block) = pending.pop() {
            self.fuel.spend()?;
            if block != upper && seen.insert(block) {
                self.none_at_all(read, self.blocks[block.index()].clone())?;
                pending.extend(flow.cfg.predecessors(block));
            }
        }
        Ok(())
    }
}
