//! Known bits and value ranges of 32-bit values, which show that an addition does not wrap.

use super::{Atom, Facts};
use crate::mir::Point;

/// How many instructions deep a value is followed.
const MAX_DEPTH: u32 = 6;

/// What is known of an unsigned 32-bit value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bits {
    /// How many low bits are zero.
    pub low_zeros: u32,
    /// An upper bound.
    pub max: u32,
}

impl Bits {
    pub const UNKNOWN: Self = Self { low_zeros: 0, max: u32::MAX };

    fn constant(value: u32) -> Self {
        Self { low_zeros: value.trailing_zeros(), max: value }
    }

    fn at_most(max: u32) -> Self {
        Self { low_zeros: 0, max }
    }

    fn plus(self, other: Self) -> Self {
        Self { low_zeros: self.low_zeros.min(other.low_zeros), max: self.max.saturating_add(other.max) }
    }

    fn times(self, other: Self) -> Self {
        Self { low_zeros: (self.low_zeros + other.low_zeros).min(32), max: self.max.saturating_mul(other.max) }
    }

    fn low_24(self) -> Self {
        Self { max: self.max.min(0xff_ffff), ..self }
    }

    /// The bits that are known to be zero at the low end.
    pub fn low_mask(self) -> u32 {
        u32::MAX.checked_shl(self.low_zeros).map_or(u32::MAX, |high| !high)
    }

    /// Whether adding `constant` stays below 2^32.
    pub fn can_add(self, constant: u32) -> bool {
        constant <= self.low_mask() || self.max.checked_add(constant).is_some()
    }
}

impl Facts<'_> {
    /// What is known of `atom` in the lanes that run at `user`.
    pub(super) fn bits(&self, atom: Atom, user: Point) -> Bits {
        self.bits_within(atom, user, MAX_DEPTH).unwrap_or(Bits::UNKNOWN)
    }

    fn bits_within(&self, atom: Atom, user: Point, depth: u32) -> Option<Bits> {
        if let Atom::Const(value) = atom {
            return Some(Bits::constant(value));
        }
        let depth = depth.checked_sub(1)?;
        if let Some(original) = self.copied_from(atom, user) {
            return self.bits_within(original, user, depth);
        }
        let def = self.definition(atom, user).filter(|_| matches!(atom, Atom::Reg(_, 0)))?;
        let inputs = self.function().inputs(def);
        let input = |index: usize| self.atom(inputs.get(index)?, 0, user);
        let bits = |index| input(index).and_then(|atom| self.bits_within(atom, user, depth)).unwrap_or(Bits::UNKNOWN);
        let constant = |index| if let Some(Atom::Const(value)) = input(index) { Some(value) } else { None };
        let power = |index| constant(index).map(|shift| Bits::constant(1 << (shift & 31)));
        let shifted_right = |value: Bits, shift| Some(Bits::at_most(value.max >> (constant(shift)? & 31)));
        let unclamped = |operands: usize| inputs.get(operands).is_none_or(|clamp| clamp.imm() == Some(0));
        let opcode = self.function().opcode(def);
        Some(match opcode.strip_suffix("_e64").or(opcode.strip_suffix("_e32")).unwrap_or(opcode) {
            "S_ADD_I32" | "S_ADD_U32" | "V_ADD_U32" | "V_ADD_CO_U32" if unclamped(2) => bits(0).plus(bits(1)),
            "S_SUB_I32" | "V_SUB_U32" if unclamped(2) => bits(0).plus(Bits::constant(constant(1)?.wrapping_neg())),
            "S_OR_B32" | "V_OR_B32" => bits(0).plus(bits(1)),
            "S_MUL_I32" | "V_MUL_LO_U32" => bits(0).times(bits(1)),
            "V_MUL_U32_U24" if unclamped(2) => bits(0).low_24().times(bits(1).low_24()),
            "V_MAD_U32_U24" if unclamped(3) => bits(0).low_24().times(bits(1).low_24()).plus(bits(2)),
            "S_LSHL_B32" => bits(0).times(power(1)?),
            "V_LSHLREV_B32" => bits(1).times(power(0)?),
            "V_LSHL_ADD_U32" => bits(0).times(power(1)?).plus(bits(2)),
            "S_LSHR_B32" => shifted_right(bits(0), 1)?,
            "V_LSHRREV_B32" => shifted_right(bits(1), 0)?,
            "S_AND_B32" | "V_AND_B32" => {
                let (a, b) = (bits(0), bits(1));
                Bits { low_zeros: a.low_zeros.max(b.low_zeros), max: a.max.min(b.max) }
            }
            "S_MIN_U32" | "V_MIN_U32" => Bits::at_most(bits(0).max.min(bits(1).max)),
            "S_BFE_U32" => Bits::at_most(1u32.checked_shl(constant(1)? >> 16 & 0x7f)? - 1),
            "V_BFE_U32" => Bits::at_most((1 << (constant(2)? & 31)) - 1),
            _ => return None,
        })
    }
}
