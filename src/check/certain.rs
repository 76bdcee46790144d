//! What the accesses of the first function vouch for: bytes that exist, and alignments.
//!
//! An access is *certain* at a point if it has run there, or will on every path, in all the
//! lanes that are active at the point.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::equal::Prover;
use super::segments::Segment;
use super::state::ENTRY_EXEC;
use super::terms::{Term, UNDEF, mix};
use super::transfer::{Space, Transfer};
use crate::mir::{BlockId, MemFlags};

/// How many accesses of one dword are tried on either side of a point.
const NEIGHBOURS: usize = 512;

/// What a list of witnesses is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Topic {
    /// By dword: its bytes that the access touches.
    Bytes,
    /// Likewise, of `dereferenceable` accesses.
    Dereferenceable,
    /// That a descriptor or an image is used at all.
    Use,
    /// By [`alignment_slot`]: what the memory operand states.
    StatedAlignment,
    /// Likewise: what a scalar load needs, since it ignores the lowest bits of its address.
    ScalarAlignment,
    /// Likewise: what a vector access needs, unless no vector access needs any.
    VectorAlignment,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Witness {
    key: u64,
    pub slot: i64,
    /// The access, whose numbers follow reverse postorder.
    pub transfer: u32,
    pub bytes: u8,
}

/// Sorts the strongest alignment first: the byte at `offset` lies at a multiple of `align`.
fn alignment_slot(align: u8, offset: i64) -> i64 {
    64 * (64 - i64::from(align)) + offset.rem_euclid(align.into())
}

/// The alignment and the offset in a slot.
pub(super) fn alignment_in(slot: i64) -> (i64, i64) {
    (64 - slot / 64, slot % 64)
}

/// The dwords that `bytes` touch, each with a bit for every byte that it has of them.
pub(super) fn dwords_of((start, end): (i64, i64)) -> impl Iterator<Item = (i64, u8)> {
    (start.div_euclid(4)..(end + 3).div_euclid(4)).map(move |dword| (dword, bytes_in(dword, (start, end))))
}

/// A bit for each byte of `dword` that lies in a range.
pub(super) fn bytes_in(dword: i64, (start, end): (i64, i64)) -> u8 {
    let below = |byte: i64| (1u8 << (byte - 4 * dword).clamp(0, 4)) - 1;
    below(end) & !below(start)
}

pub(super) struct Witnesses(Vec<Witness>);

impl Transfer {
    /// The term that witnesses of `topic` must share.
    fn subject(&self, topic: Topic) -> Term {
        if topic == Topic::Use && self.space != Space::Image { self.base } else { self.region() }
    }
}

impl Prover<'_> {
    fn key(&self, access: &Transfer, topic: Topic) -> u64 {
        mix(self.pair.model.terms[access.subject(topic)].shape, topic as u64)
    }

    /// Indexes the accesses that can vouch for one of `changed`.
    pub fn witnesses(&self, changed: &[&Transfer]) -> Witnesses {
        let keys = changed.iter().flat_map(|access| [Topic::Bytes, Topic::Use].map(|topic| self.key(access, topic)));
        let wanted: FxHashSet<u64> = keys.collect();
        let mut all = Vec::new();
        for (index, access) in self.pair.before.transfers.iter().enumerate() {
            let mut add = |topic, slot, bytes| {
                all.push(Witness { key: self.key(access, topic), slot, transfer: index as u32, bytes })
            };
            let has_use = matches!(access.space, Space::Image | Space::Buffer | Space::ScalarBuffer);
            if has_use && access.subject(Topic::Use) != UNDEF && wanted.contains(&self.key(access, Topic::Use)) {
                add(Topic::Use, 0, 1);
            }
            if access.space == Space::Image || !wanted.contains(&self.key(access, Topic::Bytes)) {
                continue;
            }
            for (dword, bytes) in access.lanes.runs().flat_map(dwords_of) {
                add(Topic::Bytes, dword, bytes);
                if access.is_dereferenceable() {
                    add(Topic::Dereferenceable, dword, bytes);
                }
            }
            if access.stated_align > 1 {
                add(Topic::StatedAlignment, alignment_slot(access.stated_align, access.lanes.start()), 1);
            }
            if access.needed_align > access.stated_align {
                let topic = if access.scalar && access.generic_bits.is_none() {
                    Topic::ScalarAlignment
                } else {
                    Topic::VectorAlignment
                };
                add(topic, alignment_slot(access.needed_align, access.lanes.start()), 1);
            }
        }
        all.sort_unstable();
        Witnesses(all)
    }
}

impl Transfer {
    pub fn is_dereferenceable(&self) -> bool {
        self.flags.has(MemFlags::DEREFERENCEABLE) && matches!(self.space, Space::Global | Space::ScalarBuffer)
    }
}

/// Questions about one access of the second function.
pub(super) struct Inquiry<'q, 'a> {
    pub prover: &'q mut Prover<'a>,
    pub witnesses: &'q Witnesses,
    pub access: &'q Transfer,
    /// What is known of its base on every path.
    pub segment: Segment,
}

impl<'q> Inquiry<'q, '_> {
    /// The witnesses of `topic` in `slots`, sorted by slot.
    pub fn witnesses(&self, topic: Topic, slots: Range<i64>) -> &'q [Witness] {
        let key = self.prover.key(self.access, topic);
        let all = &self.witnesses.0[..];
        let rest = &all[all.partition_point(|witness| (witness.key, witness.slot) < (key, slots.start))..];
        leading(rest, |witness| witness.key == key && witness.slot < slots.end)
    }

    pub fn transfer(&self, witness: &Witness) -> &Transfer {
        &self.prover.pair.before.transfers[witness.transfer as usize]
    }

    /// Whether a witness is about the same memory, and not only of the same shape.
    pub fn is_relevant(&mut self, topic: Topic, witness: &Witness) -> bool {
        let subjects = [self.transfer(witness).subject(topic), self.access.subject(topic)];
        self.prover.timeline.fuel.spend().is_ok() && (subjects[0] == subjects[1] || self.prover.prove(subjects).is_ok())
    }

    /// Whether `witness` runs in all lanes that `point` needs.
    fn has_lanes(&self, witness: &Transfer, point: &Transfer) -> bool {
        let flow = &self.prover.pair.model.flow;
        let lanes = flow.lanes_outside_loops(witness.at.state.exec, point.at.block);
        // A scalar load runs even when no lane is active.
        witness.scalar
            || if point.scalar { lanes == ENTRY_EXEC } else { flow.states.execs.is_above(lanes, point.at.state.exec) }
    }

    /// The witnesses of one slot that lie nearest to `point`, and the very first.
    pub fn nearest(&self, slot: &'q [Witness], point: &Transfer) -> impl Iterator<Item = &'q Witness> + use<'q> {
        let cfg = &self.prover.pair.model.flow.cfg;
        let position = |access: &Transfer| (cfg.rank(access.at.block), access.at.gap);
        let split = if slot.len() == 1 {
            1
        } else {
            slot.partition_point(|witness| position(self.transfer(witness)) <= position(point))
        };
        let (earlier, later) = slot.split_at(split);
        let in_turn = (0..NEIGHBOURS.min(earlier.len().max(later.len()))).flat_map(move |distance| {
            [earlier.len().checked_sub(distance + 1).map(|index| &earlier[index]), later.get(distance)]
        });
        in_turn.flatten().chain(slot.first().filter(|_| earlier.len() > NEIGHBOURS))
    }

    /// Those of the `wanted` bits that the witnesses of one slot make certain at `point`.
    pub fn certain(&mut self, topic: Topic, slot: &'q [Witness], wanted: u8, point: &Transfer) -> u8 {
        let mut missing = wanted;
        let mut branches: Vec<(BlockId, u8)> = Vec::new();
        for witness in self.nearest(slot, point) {
            let other = self.transfer(witness);
            if witness.bytes & missing == 0 {
                continue;
            }
            let (flow, at) = (&self.prover.pair.model.flow, other.at);
            let anywhere = topic == Topic::Dereferenceable;
            if !anywhere && !self.has_lanes(other, point) {
                continue;
            }
            if anywhere || flow.implies(&point.at, &at) {
                if self.is_relevant(topic, witness) {
                    missing &= !witness.bytes;
                }
                if missing == 0 {
                    return wanted;
                }
            } else if at.stops == 0
                && flow.cfg.rank(at.block) > flow.cfg.rank(point.at.block)
                && self.is_relevant(topic, witness)
            {
                branches.push((at.block, witness.bytes));
            }
        }
        if branches.len() > 1 {
            branches.sort_unstable();
            for bit in (0..4).map(|index| 1 << index).filter(|bit| missing & bit != 0).collect::<Vec<u8>>() {
                let blocks: Vec<BlockId> =
                    branches.iter().filter(|branch| branch.1 & bit != 0).map(|branch| branch.0).collect();
                if self.every_path_reaches(point, &blocks) {
                    missing &= !bit;
                }
            }
        }
        wanted & !missing
    }

    fn every_path_reaches(&mut self, point: &Transfer, targets: &[BlockId]) -> bool {
        let flow = &self.prover.pair.model.flow;
        let last = targets.iter().map(|&block| flow.cfg.rank(block)).max().unwrap_or(0);
        let mut pending = vec![(point.at.block, point.at.stops)];
        let mut seen = FxHashSet::default();
        while let Some((block, stops)) = pending.pop() {
            let successors = &flow.function.blocks[block.index()].successors;
            let leads_on = |&next: &BlockId| (flow.cfg.rank(block) + 1..=last).contains(&flow.cfg.rank(next));
            if self.prover.timeline.fuel.spend().is_err()
                || !flow.runs_to_end(block, stops)
                || successors.is_empty()
                || !successors.iter().all(leads_on)
            {
                return false;
            }
            pending.extend(
                successors
                    .iter()
                    .filter(|&next| targets.binary_search(next).is_err() && seen.insert(*next))
                    .map(|&next| (next, 0)),
            );
        }
        true
    }
}

/// The start of `list` in which `holds`, found in time logarithmic in its length.
fn leading(list: &[Witness], holds: impl Fn(&Witness) -> bool) -> &[Witness] {
    let mut bound = 1;
    while list.get(bound).is_some_and(&holds) {
        bound *= 2;
    }
    let near = &list[..list.len().min(bound)];
    &near[..near.partition_point(holds)]
}

/// The witnesses of each slot in turn.
pub(super) fn slots(mut list: &[Witness]) -> impl Iterator<Item = &[Witness]> {
    std::iter::from_fn(move || {
        let slot = list.first()?.slot;
        let same = leading(list, |witness| witness.slot == slot);
        list = &list[same.len()..];
        Some(same)
    })
}

/// Likewise, from the last slot down.
pub(super) fn slots_downwards(mut list: &[Witness]) -> impl Iterator<Item = &[Witness]> {
    std::iter::from_fn(move || {
        let slot = list.last()?.slot;
        let same;
        (list, same) = list.split_at(list.partition_point(|witness| witness.slot < slot));
        Some(same)
    })
}
