//! An index of what the accesses of the first function vouch for.

use std::cell::OnceCell;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::claims::Anchor;
use super::pairing::Pair;
use super::side::Role;
use super::terms::{Term, Terms, UNDEF};
use super::transfer::{Space, Transfer};
use crate::mir::{MemFlags, Operand};

pub(super) const USED: u8 = 1;
pub(super) const USED_DEREFERENCEABLY: u8 = 2;

/// What a list of witnesses is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Topic {
    /// By dword: its bytes that the access touches.
    Bytes,
    /// Likewise, of `dereferenceable` accesses.
    Dereferenceable,
    /// That a descriptor or an image is used at all: [`USED`], and perhaps [`USED_DEREFERENCEABLY`].
    Use,
    /// By [`alignment_slot`]: what the memory operand states.
    StatedAlignment,
    /// Likewise: what a scalar load needs, since it ignores the lowest bits of its address.
    ScalarAlignment,
    /// Likewise: what a vector access needs, unless no vector access needs any.
    VectorAlignment,
    /// By [`Anchor::slot`]: where the pointer of the memory operand points.
    Pointer,
}

/// Only a hash ties it to its subject, so it counts only if it is found to be relevant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Witness {
    key: [u8; 3],
    pub slot: i64,
    /// The access, whose numbers follow reverse postorder.
    pub transfer: u32,
    pub bytes: u8,
}

/// Sorts the strongest alignment first: the byte at `offset` lies at a multiple of `1 << log`.
fn alignment_slot(log: u32, offset: i64) -> i64 {
    i64::from(32 - log) << 32 | offset.rem_euclid(1 << log)
}

/// The alignment and the offset in a slot.
pub(super) fn alignment_in(slot: i64) -> (i64, i64) {
    (1 << (32 - (slot >> 32)), (slot as u32).into())
}

/// The dwords that some bytes touch.
pub(super) fn dword_range((start, end): (i64, i64)) -> Range<i64> {
    start.div_euclid(4)..(end + 3).div_euclid(4)
}

/// Likewise, each with a bit for every byte that it has of them.
pub(super) fn dwords_of(bytes: (i64, i64)) -> impl Iterator<Item = (i64, u8)> {
    dword_range(bytes).map(move |dword| (dword, bytes_in(dword, bytes)))
}

/// A bit for each byte of `dword` that lies in a range.
pub(super) fn bytes_in(dword: i64, (start, end): (i64, i64)) -> u8 {
    let below = |byte: i64| (1u8 << (byte - 4 * dword).clamp(0, 4)) - 1;
    below(end) & !below(start)
}

impl Transfer {
    /// The term that witnesses of `topic` must share.
    pub fn subject(&self, topic: Topic) -> Term {
        match (topic, self.space) {
            (Topic::Use, Space::Image) => self.place,
            (Topic::Use, _) => self.base,
            // Before GFX9, M0 says where LDS ends.
            (Topic::Bytes, Space::Lds) => self.source,
            _ => self.region(),
        }
    }

    /// The topic, and 21 bits of the shape of the subject.
    fn key(&self, terms: &Terms, topic: Topic) -> [u8; 3] {
        let [low, middle, high, ..] = terms.shape(self.subject(topic)).to_le_bytes();
        [low, middle, high << 3 | topic as u8]
    }
}

pub(super) struct Witnesses {
    all: Vec<Witness>,
    feeding_loads: OnceCell<Vec<Option<u32>>>,
}

impl Witnesses {
    /// Indexes the accesses that can vouch for one of `changed`.
    pub fn new<'t>(pair: &Pair, changed: impl Iterator<Item = &'t Transfer>) -> Self {
        let (function, terms) = (pair.before.code.function, &pair.model.terms);
        let keys = changed.flat_map(|access| [Topic::Bytes, Topic::Use].map(|topic| access.key(terms, topic)));
        let wanted: FxHashSet<_> = keys.collect();
        let mut all = Vec::new();
        for (access, transfer) in pair.before.transfers.iter().zip(0..) {
            let is_wanted = |topic| wanted.contains(&access.key(terms, topic));
            let mut add =
                |topic, slot, bytes| all.push(Witness { key: access.key(terms, topic), slot, transfer, bytes });
            let is_dereferenceable = access.flags.has(MemFlags::DEREFERENCEABLE);
            if access.space.is_range_checked() && access.subject(Topic::Use) != UNDEF && is_wanted(Topic::Use) {
                add(Topic::Use, 0, if is_dereferenceable { USED | USED_DEREFERENCEABLY } else { USED });
            }
            if !is_wanted(Topic::Bytes) {
                continue;
            }
            if let Some(anchor) = Anchor::stated_by(function, access) {
                add(Topic::Pointer, anchor.slot(), 1);
            }
            if access.space == Space::Image {
                continue;
            }
            for (dword, bytes) in access.lanes.runs().flat_map(dwords_of) {
                add(Topic::Bytes, dword, bytes);
                if is_dereferenceable && access.space != Space::Buffer {
                    add(Topic::Dereferenceable, dword, bytes);
                }
            }
            let (stated, needed) = (access.stated_align_log.into(), access.needed_align.max(1).ilog2());
            if stated > 0 {
                add(Topic::StatedAlignment, alignment_slot(stated, access.lanes.start()), 1);
            }
            if needed > stated {
                let is_scalar = access.scalar && access.generic_bits.is_none();
                let topic = if is_scalar { Topic::ScalarAlignment } else { Topic::VectorAlignment };
                add(topic, alignment_slot(needed, access.lanes.start()), 1);
            }
        }
        all.sort_unstable();
        Self { all, feeding_loads: OnceCell::new() }
    }

    /// The witnesses of `topic` in `slots` that may be about the memory of `access`, sorted by slot.
    pub fn about(&self, terms: &Terms, access: &Transfer, topic: Topic, slots: Range<i64>) -> &[Witness] {
        let key = access.key(terms, topic);
        let rest = &self.all[self.all.partition_point(|witness| (witness.key, witness.slot) < (key, slots.start))..];
        leading(rest, |witness| witness.key == key && witness.slot < slots.end)
    }

    /// The last of the loads that the address of a witness is computed from. The others dominate it.
    pub fn last_feeding_load(&self, pair: &Pair, witness: &Witness) -> Option<u32> {
        self.feeding_loads.get_or_init(|| last_feeding_loads(pair))[witness.transfer as usize]
    }
}

fn last_feeding_loads(pair: &Pair) -> Vec<Option<u32>> {
    let (function, transfers) = (pair.before.code.function, &pair.before.transfers);
    let (mut by_register, mut by_transfer) = (vec![None; function.regs.len()], Vec::with_capacity(transfers.len()));
    for inst in pair.model.flow.cfg.order.iter().flat_map(|&block| function.insts_in(block)) {
        let mut last = function.inputs(inst).iter().filter_map(|input| by_register[input.reg()?.index()]).max();
        let next = by_transfer.len();
        if transfers.get(next).is_some_and(|access| access.inst == inst) {
            by_transfer.push(last.replace(next as u32));
        } else if pair.roles[inst.index()] == Role::Opaque {
            // It stays in its place, so it has run wherever its result is used.
            continue;
        }
        function.defs(inst).iter().filter_map(Operand::reg).for_each(|reg| by_register[reg.index()] = last);
    }
    by_transfer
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
