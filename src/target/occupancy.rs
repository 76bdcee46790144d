//! How register counts limit the waves that a SIMD holds.

use super::{Features, Target};

impl Target {
    /// The most waves that one SIMD holds.
    pub fn max_waves(&self) -> u32 {
        match self.generation() {
            _ if self.has(Features::UNIFIED_AGPRS) => 8,
            ..=9 => 10,
            _ if self.has(Features::WAVES_20) => 20,
            _ => 16,
        }
    }

    /// The VGPRs in one SIMD's file, and the step in which they are handed out.
    fn vgpr_file(&self) -> (u32, u32) {
        let wave32 = match self.generation() {
            _ if self.has(Features::UNIFIED_AGPRS) => return (512, 8),
            ..=9 => return (256, 4),
            _ if self.has(Features::EXTRA_VGPRS) => (1536, 24),
            _ if self.has(Features::WAVES_20) => (1024, 8),
            _ => (1024, 16),
        };
        if self.has(Features::WAVE32) { wave32 } else { (wave32.0 / 2, wave32.1 / 2) }
    }

    /// The step in which VGPRs are handed out.
    pub fn vgpr_step(&self) -> u32 {
        self.vgpr_file().1
    }

    /// The waves per SIMD of a function with this many VGPRs.
    pub fn waves_with_vgprs(&self, vgprs: u32) -> u32 {
        let (total, step) = self.vgpr_file();
        (total / vgprs.max(1).next_multiple_of(step)).clamp(1, self.max_waves())
    }

    /// The most VGPRs that leave room for `waves`.
    pub fn vgprs_for_waves(&self, waves: u32) -> u32 {
        let (total, step) = self.vgpr_file();
        let addressable = if self.has(Features::VGPRS_1024) { 1024 } else { 256 };
        (total / waves.max(1) / step * step).min(addressable)
    }

    /// Pairs of the highest SGPR count, reserved ones included, and the waves it allows.
    fn sgpr_steps(&self) -> &'static [(u32, u32)] {
        match self.generation() {
            ..=7 => &[(48, 10), (56, 9), (64, 8), (72, 7), (80, 6), (104, 5)],
            _ if self.has(Features::FIXED_SGPRS) => &[(96, 8)],
            8 | 9 => &[(80, 10), (88, 9), (100, 8), (108, 7)],
            _ => &[(108, 20)],
        }
    }

    /// The waves per SIMD of a function with this many SGPRs, reserved ones included.
    pub fn waves_with_sgprs(&self, sgprs: u32) -> u32 {
        let steps = self.sgpr_steps();
        let (_, waves) = steps.iter().find(|(most, _)| sgprs <= *most).unwrap_or(&steps[steps.len() - 1]);
        self.max_waves().min(*waves)
    }

    /// The most SGPRs, reserved ones included, that leave room for `waves`.
    pub fn sgprs_for_waves(&self, waves: u32) -> u32 {
        let steps = self.sgpr_steps();
        steps.iter().rfind(|(_, allowed)| *allowed >= waves).unwrap_or(&steps[0]).0
    }

    /// The SGPRs that VCC, flat scratch and the XNACK mask take at most.
    pub fn reserved_sgprs(&self) -> u32 {
        match self.generation() {
            7 => 4,
            8 | 9 => 6,
            _ => 2,
        }
    }
}
