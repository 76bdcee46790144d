//! Memory as one wave sees it.
//!
//! As in LLVM, lanes and waves communicate only across fences. So a lane sees its own stores
//! and no others; a fence publishes them, and after it every byte that was not promised to be
//! constant holds something new. The scalar cache sees no store at all.

use std::collections::BTreeMap;

use super::word::{Word, mix};
use super::world::World;
use crate::mir::InstId;

const PAGE: u64 = 4096;
/// Pointers that lie further apart than this come from different arguments or lanes.
const SAME_OBJECT: u64 = 1 << 34;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Global,
    Lds,
    Gds,
    Scratch,
}

/// A run of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub space: Space,
    pub start: u64,
    pub end: u64,
}

impl Extent {
    pub fn new(space: Space, address: u64, bytes: u64) -> Self {
        let start = address & ((1 << 48) - 1);
        Self { space, start, end: start + bytes }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.start < other.end && other.start < self.end && self.space == other.space
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end && self.space == other.space
    }

    fn bytes(self) -> impl Iterator<Item = Self> {
        (self.start..self.end).map(move |start| Self { start, end: start + 1, ..self })
    }
}

/// What a load's memory operand says about its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constancy {
    Unknown,
    /// Unwritten up to this load.
    NoClobber,
    Invariant,
}

/// Bytes that nobody changes before fence number `until` has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant {
    pub extent: Extent,
    pub until: u32,
}

/// Bytes that have to be mapped.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub extent: Extent,
    /// The alignment that the memory operand gives the first byte.
    pub align: u64,
    pub inst: InstId,
}

/// The last value that each lane stored to each byte.
pub type Published = BTreeMap<(Space, usize, u64), Word>;

#[derive(Clone, Copy, Debug)]
struct Store {
    extent: Extent,
    lane: usize,
    epoch: u32,
    value: Word,
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// How many fences have passed.
    pub epoch: u32,
    /// What the input program promised in an earlier run in the same world.
    pub constants: Vec<Constant>,
    /// What this run promised.
    pub promised: Vec<Constant>,
    pub touched: Vec<Touch>,
    /// What loads have read, whether or not they could fault.
    pub reads: Vec<Extent>,
    stores: Vec<Store>,
}

impl Memory {
    pub fn with_constants(constants: Vec<Constant>) -> Self {
        Self { constants, ..Self::default() }
    }

    /// Up to four bytes, through the scalar cache if `lane` is `None`.
    pub fn read(&self, world: &World, extent: Extent, lane: Option<usize>) -> Word {
        if extent.start.is_multiple_of(4)
            && extent.end == extent.start + 4
            && self.epoch == 0
            && !self.is_written(&extent)
        {
            return Word::new(world.memory(dword_key(&extent, 0)));
        }
        let bytes = extent.bytes().map(|byte| self.read_byte(world, byte, lane));
        bytes.zip(0..).fold(Word::new(0), |low, (byte, index)| low.under(8 * index, byte))
    }

    fn read_byte(&self, world: &World, byte: Extent, lane: Option<usize>) -> Word {
        let private = byte.space == Space::Scratch;
        let visible =
            |store: &&Store| lane.is_none_or(|lane| lane == store.lane && (private || store.epoch == self.epoch));
        match self.stores.iter().rev().filter(|store| store.extent.contains(&byte)).find(visible) {
            Some(_) if lane.is_none() => Word::UNDEFINED.field(0, 8),
            Some(store) => Word { policy: 0, ..store.value.field(8 * (byte.start - store.extent.start) as u32, 8) },
            None => {
                let unchanged = private || self.epoch == 0 || self.is_constant(&byte, self.epoch);
                let version = if unchanged { 0 } else { 2 * self.epoch + u32::from(lane.is_none()) };
                Word::new(world.memory(dword_key(&byte, version))).field(8 * (byte.start % 4) as u32, 8)
            }
        }
    }

    pub fn write(&mut self, extent: Extent, lane: usize, value: Word) {
        self.stores.push(Store { extent, lane, epoch: self.epoch, value });
    }

    pub fn is_written(&self, extent: &Extent) -> bool {
        self.stores.iter().any(|store| store.extent.overlaps(extent))
    }

    fn is_constant(&self, extent: &Extent, until: u32) -> bool {
        self.constants.iter().any(|constant| constant.until >= until && constant.extent.contains(extent))
    }

    /// How long a load that runs now says that its bytes stay as they were.
    pub fn promise(&self, extent: Extent, constancy: Constancy) -> Option<Constant> {
        match constancy {
            Constancy::Unknown => None,
            Constancy::NoClobber => Some(Constant { extent, until: self.epoch }),
            Constancy::Invariant => Some(Constant { extent, until: u32::MAX }),
        }
    }

    /// The bits of a loaded word for which the input program made no such promise. A wide load
    /// may say anything about bytes that nobody uses.
    pub fn unpromised_bits(&self, promise: Constant, lane: Option<usize>) -> u64 {
        // LLVM finds a load unclobbered by looking at the stores of one lane.
        let counts = |store: &&Store| promise.until == u32::MAX || lane.is_none_or(|lane| lane == store.lane);
        let is_written = |extent: &Extent| self.stores.iter().filter(counts).any(|store| store.extent.overlaps(extent));
        let holds = |extent: &Extent| self.is_constant(extent, promise.until) && !is_written(extent);
        if holds(&promise.extent) {
            return 0;
        }
        promise.extent.bytes().zip(0..).filter(|(byte, _)| !holds(byte)).map(|(_, index)| 0xff << (8 * index)).sum()
    }

    /// Ends an epoch, and gives what others can now see.
    pub fn publish(&mut self) -> Published {
        let mut published = Published::new();
        for store in self.stores.iter().filter(|store| store.epoch == self.epoch) {
            for (byte, index) in store.extent.bytes().zip(0..) {
                published.insert((byte.space, store.lane, byte.start), store.value.field(8 * index, 8));
            }
        }
        self.epoch += 1;
        published
    }

    pub fn has_read(&self, extent: Extent) -> bool {
        extent.bytes().all(|byte| self.reads.iter().any(|read| read.contains(&byte)))
    }

    /// A byte of `extent` that lies on an unmapped page, if pages are placed as badly as the
    /// accesses of this run and their alignments allow. LDS and scratch may end at any dword.
    pub fn unmapped_byte(&self, extent: Extent) -> Option<u64> {
        if self.touched.iter().any(|touch| touch.extent.contains(&extent)) {
            return None;
        }
        let is_near = |touch: &&Touch| {
            touch.extent.space == extent.space && touch.extent.start.abs_diff(extent.start) < SAME_OBJECT
        };
        let near: Vec<&Touch> = self.touched.iter().filter(is_near).collect();
        let page = if extent.space == Space::Global { PAGE } else { 4 };
        let align = near.iter().map(|touch| touch.align).max().unwrap_or(1).min(page);
        let blocks =
            || near.iter().map(|touch| (touch.extent.start / align * align, touch.extent.end.next_multiple_of(align)));
        let mut byte = extent.start;
        while byte < extent.end {
            let below = blocks().filter(|&(start, _)| start <= byte).map(|(_, end)| end).max();
            let above = blocks().map(|(start, _)| start).filter(|&start| start > byte).min();
            byte = match (below, above) {
                (Some(end), _) if byte < end => end,
                (Some(end), Some(start)) if start - end < page => start,
                _ => return Some(byte),
            };
        }
        None
    }
}

fn dword_key(extent: &Extent, version: u32) -> u64 {
    mix(extent.start / 4, u64::from(version) << 2 | extent.space as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory(touches: &[(u64, u64, u64)]) -> Memory {
        let touch =
            |&(at, bytes, align)| Touch { extent: Extent::new(Space::Global, at, bytes), align, inst: InstId(0) };
        Memory { touched: touches.iter().map(touch).collect(), ..Memory::default() }
    }

    #[test]
    fn a_hole_is_mapped_while_no_page_fits_in_it() {
        let hole = Extent::new(Space::Global, 104, 4);
        assert_eq!(memory(&[(100, 4, 4), (4196, 4, 4)]).unmapped_byte(hole), None);
        assert_eq!(memory(&[(100, 4, 4), (4200, 4, 4)]).unmapped_byte(hole), Some(104));
    }

    #[test]
    fn only_a_lane_s_own_store_clobbers_its_vector_load() {
        let extent = Extent::new(Space::Global, 64, 4);
        let mut memory = Memory::with_constants(vec![Constant { extent, until: u32::MAX }]);
        memory.write(extent, 1, Word::new(0));
        let is_broken = |until, lane| memory.unpromised_bits(Constant { extent, until }, lane) != 0;
        assert_eq!([Some(0), Some(1), None].map(|lane| is_broken(0, lane)), [false, true, true]);
        assert!(is_broken(u32::MAX, Some(0)));
    }

    #[test]
    fn a_tail_is_mapped_to_the_end_of_its_aligned_block() {
        assert_eq!(memory(&[(64, 4, 16)]).unmapped_byte(Extent::new(Space::Global, 64, 16)), None);
        assert_eq!(memory(&[(64, 4, 8)]).unmapped_byte(Extent::new(Space::Global, 64, 16)), Some(72));
    }
}
