//! Values: bits, some of which may be undefined, and the cache policy that fetched them.

use std::fmt;

/// One quad. More lanes would show nothing new.
pub const LANES: usize = 4;
/// The mask with every lane on.
pub const ALL_LANES: u64 = (1 << LANES) - 1;

/// One dword of a register in every lane. A scalar register has the same word in all.
pub type Row = [Word; LANES];

/// Up to 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word {
    pub bits: u64,
    /// The bits that may be anything.
    pub undefined: u64,
    /// The cache policies of the loads that it came from, so that a changed policy is seen
    /// exactly when the value is.
    pub policy: u32,
}

impl Word {
    pub const UNDEFINED: Self = Self { bits: 0, undefined: u64::MAX, policy: 0 };

    pub const fn new(bits: u64) -> Self {
        Self { bits, undefined: 0, policy: 0 }
    }

    /// `count` bits from bit `first` on, extended with zeros.
    pub fn field(self, first: u32, count: u32) -> Self {
        let mask = u64::MAX >> (64 - count);
        Self { bits: self.bits >> first & mask, undefined: self.undefined >> first & mask, policy: self.policy }
    }

    /// The low `count` bits of `self`, with `upper` above them.
    pub fn under(self, count: u32, upper: Self) -> Self {
        let mask = (1 << count) - 1;
        Self {
            bits: self.bits & mask | upper.bits << count,
            undefined: self.undefined & mask | upper.undefined << count,
            policy: self.policy | upper.policy,
        }
    }

    /// The low `count` bits, extended to a dword with their sign.
    pub fn sign_extended(self, count: u32) -> Self {
        let extend = |bits| sign_extend(bits, count.into()) & 0xffff_ffff;
        Self { bits: extend(self.bits), undefined: extend(self.undefined), ..self }
    }

    /// Stands for a conversion or a filter: a dword that depends on every bit and on `salt`.
    pub fn scrambled(self, salt: u64) -> Self {
        let undefined = if self.undefined == 0 { 0 } else { 0xffff_ffff };
        Self { bits: mix(self.bits, salt) & 0xffff_ffff, undefined, ..self }
    }

    /// Whether `self` may stand where the input program had `original`.
    pub fn refines(self, original: Self) -> bool {
        (self.undefined | (self.bits ^ original.bits)) & !original.undefined == 0
            && (self.policy == original.policy || original.undefined != 0)
    }
}

impl fmt::Display for Word {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#x}", self.bits & !self.undefined)?;
        if self.undefined != 0 {
            write!(out, " with undefined bits {:#x}", self.undefined)?;
        }
        if self.policy != 0 {
            write!(out, " under cache policy {:#x}", self.policy)?;
        }
        Ok(())
    }
}

pub fn sign_extend(bits: u64, count: u64) -> u64 {
    let unused = 64 - count.clamp(1, 64);
    ((bits << unused) as i64 >> unused) as u64
}

/// A hash of two numbers, the same on every machine.
pub fn mix(first: u64, second: u64) -> u64 {
    let product = u128::from(first ^ 0x243f_6a88_85a3_08d3) * u128::from(second ^ 0x9e37_79b9_7f4a_7c15);
    let folded = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    folded ^ folded >> 29
}

/// The lanes that are on in `mask`.
pub fn lanes_of(mask: u64) -> impl Iterator<Item = usize> {
    (0..LANES).filter(move |lane| mask >> lane & 1 == 1)
}
