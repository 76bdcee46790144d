//! The arithmetic that surrounds memory instructions.

use super::word::{Word, sign_extend};

/// What an operation's third source is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Third {
    Operand,
    /// SCC, or the lane's bit of a mask operand.
    Condition,
}

/// How an operation treats undefined bits, and what it says in SCC or a lane mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It moves bits, and tells whether any is set.
    Bitwise,
    /// It adds, and tells the carry.
    Sum,
    /// It tells its result.
    Comparison,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Alu {
    pub kind: Kind,
    pub third: Third,
    compute: fn(u64, u64, u64) -> u64,
}

fn extract(value: u64, first: u64, count: u64) -> u64 {
    value >> (first & 31) & ((1 << count.min(32)) - 1)
}

fn extract_signed(value: u64, first: u64, count: u64) -> u64 {
    if count == 0 { 0 } else { sign_extend(sign_extend(value, 32) >> (first & 31), count) }
}

impl Alu {
    /// The operation of an opcode that starts with `S_`, `V_` or `G_`.
    #[rustfmt::skip]
    pub fn named(opcode: &str) -> Option<Self> {
        use Kind::{Bitwise, Comparison, Other, Sum};
        let (unit, name) = opcode.split_once('_')?;
        let name = ["_e32", "_e64", "_PSEUDO", "_term"].iter().fold(name, |name, end| name.trim_end_matches(end));
        let (kind, compute): (Kind, fn(u64, u64, u64) -> u64) = match (unit, name) {
            (_, "AND_B32" | "AND_B64" | "AND") => (Bitwise, |a, b, _| a & b),
            (_, "OR_B32" | "OR_B64") => (Bitwise, |a, b, _| a | b),
            (_, "XOR_B32" | "XOR_B64") => (Other, |a, b, _| a ^ b),
            ("S", "LSHL_B32") => (Bitwise, |a, b, _| a << (b & 31)),
            ("S", "LSHR_B32") | ("G", "LSHR") => (Bitwise, |a, b, _| a >> (b & 31)),
            ("S", "ASHR_I32") => (Bitwise, |a, b, _| sign_extend(a, 32) >> (b & 31)),
            ("V", "LSHLREV_B32") => (Bitwise, |a, b, _| b << (a & 31)),
            ("V", "LSHRREV_B32") => (Bitwise, |a, b, _| b >> (a & 31)),
            ("V", "ASHRREV_I32") => (Bitwise, |a, b, _| sign_extend(b, 32) >> (a & 31)),
            ("V", "LSHL_OR_B32") => (Bitwise, |a, b, c| a << (b & 31) | c),
            ("V", "ALIGNBIT_B32") => (Bitwise, |a, b, c| (a << 32 | b) >> (c & 31)),
            ("S", "BFE_U32") => (Bitwise, |a, b, _| extract(a, b, b >> 16 & 127)),
            ("S", "BFE_I32") => (Bitwise, |a, b, _| extract_signed(a, b, b >> 16 & 127)),
            ("V", "BFE_U32") => (Bitwise, |a, b, c| extract(a, b, c & 31)),
            ("V", "BFE_I32") => (Bitwise, |a, b, c| extract_signed(a, b, c & 31)),
            ("S", "SEXT_I32_I8") => (Bitwise, |a, _, _| sign_extend(a, 8)),
            ("S", "SEXT_I32_I16") => (Bitwise, |a, _, _| sign_extend(a, 16)),
            ("G", "SEXT_INREG") => (Bitwise, |a, b, _| sign_extend(a, b)),
            ("S", "CSELECT_B32") => (Other, |a, b, c| if c == 1 { a } else { b }),
            ("V", "CNDMASK_B32") => (Other, |a, b, c| if c == 1 { b } else { a }),
            (_, "ADD_I32" | "ADD_U32" | "ADD_CO_U32" | "ADD_U64" | "PTR_ADD") => (Sum, |a, b, _| a.wrapping_add(b)),
            (_, "SUB_I32" | "SUB_U32") => (Other, |a, b, _| a.wrapping_sub(b)),
            (_, "ADDC_U32") => (Sum, |a, b, c| a + b + c),
            ("V", "LSHL_ADD_U32" | "LSHL_ADD_U64") => (Other, |a, b, c| (a << (b & 31)).wrapping_add(c)),
            (_, "MUL_I32" | "MUL_LO_U32") => (Other, |a, b, _| a * b),
            ("V", "MUL_U32_U24") => (Other, |a, b, _| (a & 0xff_ffff) * (b & 0xff_ffff)),
            ("V", "MAD_U32_U24") => (Other, |a, b, c| (a & 0xff_ffff) * (b & 0xff_ffff) + c),
            (_, "MIN_U32") => (Other, |a, b, _| a.min(b)),
            (_, "CMP_EQ_U32") => (Comparison, |a, b, _| (a == b).into()),
            (_, "CMP_LT_U32") => (Comparison, |a, b, _| (a < b).into()),
            (_, "CMP_LE_U32") => (Comparison, |a, b, _| (a <= b).into()),
            _ => return None,
        };
        let conditional = matches!(name, "ADDC_U32" | "CSELECT_B32" | "CNDMASK_B32");
        Some(Self { kind, third: if conditional { Third::Condition } else { Third::Operand }, compute })
    }

    /// The result, with the carry of a 32-bit sum in bit 32.
    pub fn apply(&self, [a, b, c]: [Word; 3]) -> Word {
        let policy = a.policy | b.policy | c.policy;
        let bits = (self.compute)(a.bits & !a.undefined, b.bits & !b.undefined, c.bits & !c.undefined);
        let undefined = match self.kind {
            _ if a.undefined | b.undefined | c.undefined == 0 => 0,
            Kind::Bitwise => bits ^ (self.compute)(a.bits | a.undefined, b.bits | b.undefined, c.bits | c.undefined),
            _ => u64::MAX,
        };
        Word { bits, undefined, policy }
    }

    /// The bit that goes to SCC or a lane mask.
    pub fn flag(&self, result: Word) -> Word {
        let low = result.field(0, 32);
        match self.kind {
            Kind::Sum => result.field(32, 1),
            _ => Word { bits: (low.bits != 0).into(), undefined: (low.undefined != 0).into(), policy: 0 },
        }
    }
}
