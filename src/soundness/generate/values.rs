//! What stores write, and what becomes of what loads read.

use super::Generator;
use super::dice::Dice;
use super::site::{Mode, Site};
use super::text::Value;
use crate::isa::Family;
use crate::target::Features;

impl Generator {
    /// A vector load or store. `spell` is given the data operand with its comma, if there is one.
    pub(super) fn vector_access(
        &mut self,
        site: &Site,
        store: bool,
        dwords: usize,
        dice: &mut Dice,
        spell: impl Fn(&str) -> String,
    ) {
        if store {
            let data = self.data(dwords, dice);
            return self.text.line(spell(&format!("{data}, ")));
        }
        let result = self.text.fresh(true, dwords);
        let has_agprs =
            self.text.target.has(Features::UNIFIED_AGPRS) && matches!(site.family, Family::Global | Family::Buffer);
        if has_agprs && site.flavour >= 128 && dice.chance(3, 4) {
            let file = dice.pick(&["av", if dwords == 1 { "agpr" } else { "areg" }]);
            let class = format!("{file}_{}{}", 32 * dwords, if dwords > 1 { "_align2" } else { "" });
            self.text.line(format!("{result}:{class} = {}", spell("")));
            let copy = self.text.copy(true, result);
            return self.use_result(site, copy, dice);
        }
        self.text.assign(result, &spell(""));
        self.use_result(site, result, dice);
    }

    /// Data for a store: an argument, something loaded earlier, or a value of its own.
    pub(super) fn data(&mut self, dwords: usize, dice: &mut Dice) -> Value {
        let source = dice.below(4);
        let loaded = self.unused.iter().rev().find(|value| value.vector && value.dwords == dwords);
        match (source, loaded) {
            (0, _) if dwords == 1 => self.text.word(true, dice.below(4)),
            (1, Some(&loaded)) => loaded,
            _ => {
                let parts: Vec<Value> = (0..dwords).map(|_| self.distinct_constant()).collect();
                self.text.sequence(&parts)
            }
        }
    }

    fn distinct_constant(&mut self) -> Value {
        self.constants += 1;
        self.text.constant(true, self.constants.wrapping_mul(0x2315_0b07))
    }

    /// Leaves all of `result`, a part of it or nothing for a later use.
    pub(super) fn use_result(&mut self, site: &Site, result: Value, dice: &mut Dice) {
        let usage = if dice.one_in(4) { dice.below(256) } else { site.usage };
        let uniform = matches!(site.mode, Mode::Uniform | Mode::UniformCopy);
        let dword = result.dword(dice.below(result.dwords));
        let kept = match usage / 16 {
            0..=13 if uniform => self.text.define(false, 1, &format!("V_READFIRSTLANE_B32 {dword}, implicit $exec")),
            0..=4 => result,
            5 | 6 => return self.unused.extend((0..result.dwords).map(|index| result.dword(index))),
            7 if result.dwords.is_multiple_of(4) => {
                let halves = [0, 1].map(|half| result.part(half * result.dwords / 2, result.dwords / 2));
                return self.unused.extend(&halves[dice.below(2)..]);
            }
            7 => result,
            8 | 9 => dword,
            10 | 11 => {
                self.unused.push(result.dword(dice.below(result.dwords)));
                self.text.copy(result.vector, dword)
            }
            12..=14 if result.vector => {
                self.text.valu(&format!("V_BFE_U32_e64 {dword}, {}", dice.pick(&["0, 8", "0, 16", "16, 16"])))
            }
            12..=14 => self.scalar_field(dword, dice),
            _ if usage % 2 == 0 => result,
            _ => return,
        };
        self.unused.push(kept);
    }

    fn scalar_field(&mut self, dword: Value, dice: &mut Dice) -> Value {
        let field = dice.pick(&[8 << 16, 8 << 16 | 8, 16 << 16 | 16, 8 << 16 | 24, 8 << 16 | 4, 16 << 16 | 8, 7 << 16]);
        match dice.below(5) {
            0 => self.text.salu(&format!("S_AND_B32 {dword}, {}", dice.pick(&[0xff, 0xffff, 0xff00, 0x1ff]))),
            1 => self.text.salu(&format!("S_LSHR_B32 {dword}, {}", dice.pick(&[16, 24, 8]))),
            2 => self.text.define(false, 1, &format!("S_SEXT_I32_I{} {dword}", dice.pick(&[8, 16]))),
            3 => self.text.salu(&format!("S_BFE_U32 {dword}, {field}")),
            _ => self.text.salu(&format!("S_BFE_I32 {dword}, {field}")),
        }
    }

    /// Uses the values from number `first` on here. `KILL` reads registers and does nothing else.
    pub(super) fn use_values(&mut self, first: usize) {
        let values: Vec<String> =
            self.unused.drain(first.min(self.unused.len())..).map(|value| value.to_string()).collect();
        if !values.is_empty() {
            self.text.line(format!("KILL {}", values.join(", ")));
        }
    }

    /// Uses the oldest value here and nowhere else.
    pub(super) fn use_oldest_value(&mut self) {
        if !self.unused.is_empty() {
            self.text.line(format!("KILL {}", self.unused.remove(0)));
            self.regions.iter_mut().for_each(|region| region.values = region.values.saturating_sub(1));
        }
    }
}
