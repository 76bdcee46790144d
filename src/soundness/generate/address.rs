//! The ways to spell `base + constant`, and the ones that only look like it.

use super::dice::Dice;
use super::text::{Text, Value};
use crate::target::Features;

impl Text {
    /// A 32-bit offset of which the optimizer can know more or less, and a limit on its alignment.
    pub fn shaped_offset(&mut self, vector: bool, which: usize, dice: &mut Dice) -> (Value, u64) {
        let word = self.word(vector, which);
        let shape = dice.below(12);
        if shape < 4 {
            return (word, 64);
        }
        // Arguments are multiples of their alignment, and this shift loses that.
        let index = if vector {
            self.valu(&format!("V_ASHRREV_I32_e64 6, {word}"))
        } else {
            self.salu(&format!("S_ASHR_I32 {word}, 6"))
        };
        let bounded = match (shape, vector) {
            (4..=6, _) => index,
            (7 | 8, true) => self.vector_op("V_AND_B32_e64", 0xffff, index, ""),
            (7 | 8, false) => self.salu(&format!("S_AND_B32 {index}, 65535")),
            (9, true) => self.valu(&format!("V_BFE_U32_e64 {index}, 0, 28")),
            (9, false) => self.salu(&format!("S_BFE_U32 {index}, {}", 28 << 16)),
            (10, true) => self.valu(&format!("V_LSHRREV_B32_e64 4, {index}")),
            (10, false) => self.salu(&format!("S_LSHR_B32 {index}, 4")),
            (_, true) => self.vector_op("V_MIN_U32_e64", 0x0555_5555, index, ""),
            (_, false) => self.salu(&format!("S_MIN_U32 {index}, {}", 0x0555_5555)),
        };
        match (dice.below(6), vector) {
            (0..=2, true) => (self.valu(&format!("V_LSHLREV_B32_e64 4, {bounded}")), 16),
            (0..=2, false) => (self.salu(&format!("S_LSHL_B32 {bounded}, 4")), 16),
            (3, true) => (self.valu(&format!("V_MAD_U32_U24_e64 {bounded}, 48, 4, 0")), 4),
            (4, true) => (self.vector_op("V_MUL_U32_U24_e64", 256, bounded, ", 0"), 64),
            (_, true) => (self.vector_op("V_MUL_LO_U32_e64", 48, bounded, ""), 16),
            (_, false) => (self.define(false, 1, &format!("S_MUL_I32 {bounded}, 48")), 16),
        }
    }

    /// Moves a vector offset from next to zero to next to 2^31, where a signed one jumps.
    pub fn flip_sign(&mut self, offset: Value) -> Value {
        self.vector_op("V_XOR_B32_e64", i32::MIN, offset, "")
    }

    fn vector_op(&mut self, opcode: &str, constant: i32, value: Value, rest: &str) -> Value {
        let constant = self.vector_source(constant);
        self.valu(&format!("{opcode} {constant}, {value}{rest}"))
    }

    /// `base + addend`, where `addend` is a source operand of `base`'s own register file.
    pub fn add_source(&mut self, base: Value, addend: &str) -> Value {
        if base.dwords == 1 { self.add32("", base, addend) } else { self.add64(base, addend, "0") }
    }

    /// `base + constant`, or something that differs from it only in rare worlds.
    pub fn add(&mut self, base: Value, constant: i64, no_wrap: bool, dice: &mut Dice) -> Value {
        let spelling = dice.below(8);
        if constant == 0 {
            return match spelling {
                0..=5 => base,
                6 => self.copy(base.vector, base),
                _ => self.sequence(&[base.dword(0), base.dword(1)][..base.dwords]),
            };
        }
        let low = match (base.vector, spelling) {
            (true, _) => self.vector_source(constant as i32),
            (false, 1) => self.constant(false, constant as i32).to_string(),
            (false, _) => constant.to_string(),
        };
        let flag = if no_wrap && constant > 0 { "nuw " } else { "" };
        match (base.dwords, spelling, base.vector) {
            (1, 7, true) if constant > 0 => {
                self.valu(&format!("{}V_OR_B32_e64 {low}, {base}", flag.replace("nuw", "disjoint")))
            }
            (1, 7, false) if constant > 0 => {
                self.salu(&format!("{}S_OR_B32 {base}, {low}", flag.replace("nuw", "disjoint")))
            }
            (1, 6, _) => {
                let detour = dice.pick(&[60, 80, -16, 4]);
                let aside = self.add(base, detour, no_wrap, dice);
                self.add(aside, constant - detour, false, dice)
            }
            (1, 5, false) => self.salu(&format!("S_SUB_I32 {base}, {}", -constant)),
            (1, 5, true) if self.generation() >= 9 => {
                let negated = self.vector_source(-constant as i32);
                self.valu(&format!("V_SUB_U32_e64 {base}, {negated}, 0"))
            }
            (1, ..) => self.add32(flag, base, &low),
            (_, 5, false) => {
                self.define(false, 2, &format!("S_ADD_U64_PSEUDO {base}, {constant}, {}", self.clobbers_scc()))
            }
            (_, 5, true) => {
                let addend = self.define(true, 2, &format!("V_MOV_B64_PSEUDO {constant}, implicit $exec"));
                let sum = if self.target.has(Features::NO_IMAGES) {
                    format!("V_LSHL_ADD_U64_e64 {base}, 0, {addend}, implicit $exec")
                } else {
                    format!("V_ADD_U64_PSEUDO {base}, {addend}, implicit-def dead $vcc, implicit $exec")
                };
                self.define(true, 2, &sum)
            }
            // The carry is lost.
            (_, 6, _) => {
                let low = self.add32("", base.dword(0), &low);
                self.sequence(&[low, base.dword(1)])
            }
            // The constant is not extended with its sign.
            (_, 7, _) => self.add64(base, &low, "0"),
            _ => self.add64(base, &low, if constant < 0 { "-1" } else { "0" }),
        }
    }

    fn add32(&mut self, flag: &str, base: Value, addend: &str) -> Value {
        if !base.vector {
            self.salu(&format!("{flag}S_ADD_I32 {base}, {addend}"))
        } else if self.generation() >= 9 {
            self.valu(&format!("{flag}V_ADD_U32_e64 {addend}, {base}, 0"))
        } else {
            self.with_carry("dead ", &format!("{flag}V_ADD_CO_U32_e64 {addend}, {base}")).0
        }
    }

    fn add64(&mut self, base: Value, low: &str, high: &str) -> Value {
        let halves = if base.vector {
            let (sum, carry) = self.with_carry("", &format!("V_ADD_CO_U32_e64 {}, {low}", base.dword(0)));
            [sum, self.with_carry("dead ", &format!("V_ADDC_U32_e64 {}, {high}, {carry}", base.dword(1))).0]
        } else {
            let sum = self.define(false, 1, &format!("S_ADD_U32 {}, {low}, implicit-def $scc", base.dword(0)));
            [
                sum,
                self.define(
                    false,
                    1,
                    &format!("S_ADDC_U32 {}, {high}, {}, implicit $scc", base.dword(1), self.clobbers_scc()),
                ),
            ]
        };
        self.sequence(&halves)
    }

    fn with_carry(&mut self, flag: &str, instruction: &str) -> (Value, Value) {
        let (sum, carry) = (self.fresh(true, 1), self.fresh(false, self.mask_dwords()));
        self.line(format!("{sum}:vgpr_32, {flag}{carry}:{} = {instruction}, 0, implicit $exec", self.class(carry)));
        (sum, carry)
    }
}
