//! Which LLVM wrote a function, and so which opcodes its reader knows.

use crate::mir::Function;

/// The opcodes that the reader of a function knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    /// LLVM 14 and before: no `_ec` and no `_SGPR_IMM` opcodes.
    Llvm14,
    /// LLVM 19 and later, and hand-written text that shows nothing older.
    Llvm19,
}

impl Dialect {
    /// Tells the dialect from the keys that llc always prints, or from operands that only
    /// older versions have.
    pub fn of(function: &Function) -> Self {
        let printed_by_llc =
            ["hasWinCFI", "frameInfo", "highBitsOf32BitAddress"].iter().all(|key| function.property(key).is_some());
        let has_two_cache_bits = |inst| {
            let opcode = function.opcode(inst);
            let scalar = opcode.starts_with("S_LOAD_") || opcode.starts_with("S_BUFFER_LOAD_");
            scalar && !opcode.contains("_SGPR_IMM") && function.inputs(inst).len() == 4
        };
        let old = if printed_by_llc {
            function.property("isChainFunction").is_none()
        } else {
            function.inst_ids().any(has_two_cache_bits)
        };
        if old { Self::Llvm14 } else { Self::Llvm19 }
    }
}
