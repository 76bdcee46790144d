//! Instruction operands.

use std::fmt;

use super::{BlockId, RegId, flag_set};
use crate::diagnostic::Span;

/// One operand.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Its text, flags included.
    pub span: Span,
    /// What it is.
    pub kind: OperandKind,
    /// Its register flags.
    pub flags: OperandFlags,
}

/// What an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandKind {
    /// A virtual register, or part of one.
    Virtual(RegId, Option<Sub>),
    /// A physical register, and the span of its name with the `$`.
    Physical(Physical, Span),
    /// An integer.
    Imm(i64),
    /// `%bb.N`.
    Block(BlockId),
    /// `%subreg.NAME`.
    SubIndex(Sub),
    /// Anything else: a frame index, a global, metadata, a typed constant.
    Other,
}

flag_set! {
    /// The flags of a register operand.
    OperandFlags {
        /// The operand is written.
        DEF = 0,
        /// `implicit` or `implicit-def`.
        IMPLICIT = 1,
        /// `killed`.
        KILLED = 2,
        /// `dead`.
        DEAD = 3,
        /// `undef`.
        UNDEF = 4,
        /// `early-clobber`.
        EARLY_CLOBBER = 5,
        /// `(tied-def N)`.
        TIED = 6,
    }
}

impl OperandFlags {
    #[inline]
    pub(super) fn from_keyword(word: &str) -> Option<Self> {
        Some(match word {
            "implicit" => Self::IMPLICIT,
            "killed" => Self::KILLED,
            "implicit-def" => Self::IMPLICIT.with(Self::DEF),
            "def" => Self::DEF,
            "dead" => Self::DEAD,
            "undef" => Self::UNDEF,
            "early-clobber" => Self::EARLY_CLOBBER,
            "internal" | "debug-use" | "renamable" => Self::NONE,
            _ => return None,
        })
    }
}

impl Operand {
    /// The value of an integer operand.
    pub fn imm(&self) -> Option<i64> {
        match self.kind {
            OperandKind::Imm(value) => Some(value),
            _ => None,
        }
    }

    /// The register of a virtual register operand.
    pub fn reg(&self) -> Option<RegId> {
        match self.kind {
            OperandKind::Virtual(reg, _) => Some(reg),
            _ => None,
        }
    }

    /// The register of a physical register operand.
    pub fn physical(&self) -> Option<Physical> {
        match self.kind {
            OperandKind::Physical(physical, _) => Some(physical),
            _ => None,
        }
    }

    /// Whether the instruction writes it.
    pub fn is_def(&self) -> bool {
        self.flags.has(OperandFlags::DEF)
    }
}

/// The kind of a physical register. Halves count as the whole: `$exec_lo` is `Exec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Physical {
    /// The execution mask.
    Exec,
    /// The vector condition code.
    Vcc,
    /// The scalar condition code.
    Scc,
    /// `$m0`.
    M0,
    /// The floating-point mode.
    Mode,
    /// `$flat_scr`.
    FlatScratch,
    /// `$sgpr_null`, which reads as zero.
    Null,
    /// `$noreg`.
    NoReg,
    /// One or more SGPRs.
    Sgpr,
    /// One or more VGPRs or AGPRs.
    Vgpr,
    /// Another special register.
    Special,
}

impl Physical {
    /// The register called `name`, if AMDGPU has one.
    #[inline]
    pub(super) fn named(name: &str) -> Option<Self> {
        const SPECIAL: [&str; 12] = [
            "ttmp",
            "src_",
            "sp_reg",
            "fp_reg",
            "private_rsrc",
            "scratch_wave",
            "xnack",
            "tba",
            "tma",
            "lds_direct",
            "pc_reg",
            "async",
        ];
        Some(match name {
            "exec" | "exec_lo" | "exec_hi" => Self::Exec,
            "mode" => Self::Mode,
            "scc" => Self::Scc,
            "m0" => Self::M0,
            "noreg" => Self::NoReg,
            _ if name.starts_with("vgpr") || name.starts_with("agpr") => Self::Vgpr,
            _ if name.starts_with("sgpr_null") => Self::Null,
            _ if name.starts_with("sgpr") => Self::Sgpr,
            _ if name.starts_with("vcc") => Self::Vcc,
            _ if name.starts_with("exec") => Self::Exec,
            _ if name.starts_with("m0") => Self::M0,
            _ if name.starts_with("flat_scr") => Self::FlatScratch,
            _ if name == "tensorcnt" || SPECIAL.iter().any(|prefix| name.starts_with(prefix)) => Self::Special,
            _ => return None,
        })
    }
}

/// A subregister index, in 16-bit halves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sub {
    /// The first half.
    pub first_half: u8,
    /// How many halves.
    pub halves: u8,
}

impl Sub {
    /// `count` dwords from dword `first` on.
    pub fn dwords(first: usize, count: usize) -> Self {
        Self { first_half: 2 * first as u8, halves: 2 * count as u8 }
    }

    /// The dwords that it touches.
    pub fn dword_range(self) -> std::ops::Range<usize> {
        usize::from(self.first_half / 2)..usize::from(self.first_half + self.halves).div_ceil(2)
    }

    /// Whether it is made of whole dwords.
    pub fn is_whole_dwords(self) -> bool {
        self.halves > 1
    }

    /// Reads `sub2_sub3`, `lo16` or `sub1_hi16`.
    pub(super) fn named(name: &str) -> Option<Self> {
        let mut sub: Option<Self> = None;
        for part in name.split('_') {
            sub = Some(match (part, sub) {
                ("lo16" | "hi16", None | Some(Self { halves: 2, .. })) => {
                    Self { first_half: sub.map_or(0, |sub| sub.first_half) + u8::from(part == "hi16"), halves: 1 }
                }
                _ => {
                    let dword: u8 = part.strip_prefix("sub")?.parse().ok().filter(|&dword| dword < 32)?;
                    let so_far = sub.unwrap_or(Self { first_half: 2 * dword, halves: 0 });
                    (so_far.first_half + so_far.halves == 2 * dword)
                        .then_some(Self { halves: so_far.halves + 2, ..so_far })?
                }
            });
        }
        sub
    }
}

impl fmt::Display for Sub {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let dwords = self.dword_range();
        if !self.is_whole_dwords() {
            let half = if self.first_half.is_multiple_of(2) { "lo16" } else { "hi16" };
            return if dwords.start == 0 { out.write_str(half) } else { write!(out, "sub{}_{half}", dwords.start) };
        }
        dwords.clone().try_for_each(|dword| write!(out, "{}sub{dword}", if dword == dwords.start { "" } else { "_" }))
    }
}
