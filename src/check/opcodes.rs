//! The opcodes whose results the validator computes, and what each does.

use super::bytes::Fill;
use super::terms::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Glue {
    Copy,
    Sequence,
    Insert,
    Arbitrary,
    Constant,
    /// A change of size between at most 32 bits.
    Resize(Fill),
    Binary(Op),
    /// The operands are swapped.
    Reversed(Op),
    Ternary(Op),
    /// The second operation joins the result of the first with a third operand.
    Fused(Op, Op),
    SignExtend(usize),
    SignExtendFrom,
    AddCarryOut,
    AddCarryIn,
    Add64,
    /// A 64-bit addition whose first operand is shifted by the second.
    ShiftAdd64,
    FirstLane,
}

impl Glue {
    pub fn of(opcode: &str) -> Option<Self> {
        let vector = opcode.starts_with("V_").then(|| opcode.strip_suffix("_e64").or(opcode.strip_suffix("_e32")));
        Some(match vector.flatten().unwrap_or(opcode) {
            "COPY"
            | "S_MOV_B32"
            | "S_MOV_B64"
            | "S_MOV_B64_IMM_PSEUDO"
            | "V_MOV_B32"
            | "V_MOV_B64"
            | "V_MOV_B64_PSEUDO"
            | "AV_MOV_B32_IMM_PSEUDO"
            | "AV_MOV_B64_IMM_PSEUDO" => Self::Copy,
            "REG_SEQUENCE" => Self::Sequence,
            "INSERT_SUBREG" => Self::Insert,
            "IMPLICIT_DEF" => Self::Arbitrary,
            "G_CONSTANT" => Self::Constant,
            "G_TRUNC" | "G_ANYEXT" => Self::Resize(Fill::Undef),
            "G_ZEXT" => Self::Resize(Fill::Zero),
            "G_SEXT" => Self::Resize(Fill::Sign),
            "S_AND_B32" | "V_AND_B32" | "G_AND" => Self::Binary(Op::And),
            "S_OR_B32" | "V_OR_B32" => Self::Binary(Op::Or),
            "S_LSHL_B32" | "V_LSHL_B32" => Self::Binary(Op::ShiftLeft),
            "S_LSHR_B32" | "V_LSHR_B32" | "G_LSHR" => Self::Binary(Op::ShiftRight),
            "S_ASHR_I32" | "G_ASHR" => Self::Binary(Op::ShiftRightSigned),
            "V_LSHLREV_B32" => Self::Reversed(Op::ShiftLeft),
            "V_LSHRREV_B32" => Self::Reversed(Op::ShiftRight),
            "V_ASHRREV_I32" => Self::Reversed(Op::ShiftRightSigned),
            "S_BFE_U32" => Self::Binary(Op::ExtractPacked),
            "S_BFE_I32" => Self::Binary(Op::ExtractPackedSigned),
            "V_BFE_U32" | "G_UBFX" => Self::Ternary(Op::Extract),
            "V_BFE_I32" | "G_SBFX" => Self::Ternary(Op::ExtractSigned),
            "V_ALIGNBIT_B32" => Self::Ternary(Op::AlignBit),
            "S_SEXT_I32_I8" => Self::SignExtend(1),
            "S_SEXT_I32_I16" => Self::SignExtend(2),
            "G_SEXT_INREG" => Self::SignExtendFrom,
            "S_MUL_I32" | "V_MUL_LO_U32" => Self::Binary(Op::Mul),
            "V_MUL_U32_U24" => Self::Binary(Op::Mul24),
            "S_MIN_U32" | "V_MIN_U32" => Self::Binary(Op::Min),
            "S_ADD_I32" | "V_ADD_U32" => Self::Binary(Op::Add),
            "S_SUB_I32" | "V_SUB_U32" => Self::Binary(Op::Subtract),
            "V_LSHL_OR_B32" => Self::Fused(Op::ShiftLeft, Op::Or),
            "V_AND_OR_B32" => Self::Fused(Op::And, Op::Or),
            "V_LSHL_ADD_U32" => Self::Fused(Op::ShiftLeft, Op::Add),
            "V_ADD_LSHL_U32" => Self::Fused(Op::Add, Op::ShiftLeft),
            "V_ADD3_U32" => Self::Fused(Op::Add, Op::Add),
            "V_MAD_U32_U24" => Self::Fused(Op::Mul24, Op::Add),
            "S_ADD_U32" | "V_ADD_CO_U32" => Self::AddCarryOut,
            "S_ADDC_U32" | "V_ADDC_U32" => Self::AddCarryIn,
            "S_ADD_U64" | "S_ADD_U64_PSEUDO" | "V_ADD_U64" | "V_ADD_U64_PSEUDO" | "G_PTR_ADD" => Self::Add64,
            "V_LSHL_ADD_U64" => Self::ShiftAdd64,
            "V_READFIRSTLANE_B32" | "G_INTRINSIC" | "G_INTRINSIC_CONVERGENT" => Self::FirstLane,
            _ => return None,
        })
    }
}
