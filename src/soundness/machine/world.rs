//! Everything that a function does not decide: its arguments, the first contents of memory,
//! and the points on which GPUs differ. All of it follows from a seed.
//!
//! Values are drawn to be awkward: pointers overlap, lie next to a carry or an aperture, and
//! offsets lie next to zero on either side.

use super::word::{ALL_LANES, mix};

/// A pointer that arrives in this register or a later one overlaps no other.
pub const FIRST_UNALIASED_REGISTER: u32 = 40;

/// The last hex digit of the high half of a flat address that points into LDS.
const LDS_APERTURE: u64 = 15;

/// The circumstances of one run.
#[derive(Clone, Copy, Debug)]
pub struct World {
    pub seed: u64,
    /// Every argument, and every dword in memory, is a multiple of this power of two.
    pub granule: u64,
}

/// The independent draws that a seed stands for.
#[derive(Clone, Copy)]
pub enum Draw {
    Exec,
    Overlap,
    Carry,
    Aperture,
    OffsetsWrap,
    BufferSize,
    Exit,
    Register,
    Memory,
}

impl World {
    pub fn draw(&self, what: Draw, key: u64) -> u64 {
        mix(mix(self.seed, what as u64), key)
    }

    pub fn one_in(&self, count: u64, what: Draw) -> bool {
        self.draw(what, 0).is_multiple_of(count)
    }

    pub fn entry_exec(&self) -> u64 {
        if self.one_in(4, Draw::Exec) { 1 + self.draw(Draw::Exec, 1) % ALL_LANES } else { ALL_LANES }
    }

    /// Dword `index` of the argument in `dwords` registers from number `first` on. One register
    /// is an offset, and more start with a pointer. `lane` is `None` for SGPRs.
    pub fn argument(&self, first: u32, dwords: usize, index: usize, lane: Option<usize>) -> u64 {
        let file = u64::from(first) + if lane.is_some() { 128 } else { 0 };
        let lane = lane.unwrap_or(0) as u64;
        let random = self.draw(Draw::Register, file << 16 | (index as u64) << 8 | lane);
        let overlap = self.one_in(2, Draw::Overlap);
        let near = (random >> 8) % 5 * self.granule.max(1 << (random >> 16 & 3));
        let below_zero = (near + self.granule).wrapping_neg();
        let value = match (dwords, index) {
            (1, _) if overlap => near,
            (1, _) => [near, below_zero, below_zero, (random >> 24) & self.granule.wrapping_neg()][random as usize % 4],
            (_, 0) if self.one_in(3, Draw::Carry) => below_zero,
            (_, 0) => near,
            (_, 1) => {
                let region = if overlap && first < FIRST_UNALIASED_REGISTER { 1 } else { file + 2 };
                // Either in the aperture or one carry away from it.
                let aperture = LDS_APERTURE - u64::from(self.one_in(3, Draw::Carry));
                region << 7
                    | lane << 4
                    | if first < FIRST_UNALIASED_REGISTER && self.one_in(4, Draw::Aperture) { aperture } else { 4 }
            }
            _ => random,
        };
        value & 0xffff_ffff
    }

    /// The dword that `key` stands for, before the function writes to it.
    pub fn memory(&self, key: u64) -> u64 {
        self.draw(Draw::Memory, key) & self.granule.wrapping_neg() & 0xffff_ffff
    }
}

/// Whether a flat access whose address register holds `pointer` goes to LDS.
pub fn is_in_lds_aperture(pointer: u64) -> bool {
    pointer >> 32 & 15 == LDS_APERTURE
}
