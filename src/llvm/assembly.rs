//! Static counts, read from llc's assembly and its comments.

use std::ops::{Index, IndexMut};

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::kernarg_loads;

macro_rules! metrics {
    ($($variant:ident $key:literal $label:literal,)*) => {
        /// Something that is counted in each function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Metric {
            $(#[doc = $label] $variant,)*
        }

        impl Metric {
            /// Every metric, with its name in JSON and its label in tables.
            pub const ALL: &[(Self, &str, &str)] = &[$((Self::$variant, $key, $label),)*];
        }
    };
}

metrics! {
    ScalarLoads "scalar_loads" "scalar loads",
    KernargLoads "kernarg_loads" "  of kernel arguments",
    OtherScalarLoads "other_scalar_loads" "  others",
    VectorMemory "vector_memory" "vector memory instructions",
    Lds "lds" "LDS instructions",
    BytesFetched "bytes_fetched" "bytes fetched",
    ScalarBytes "scalar_bytes" "  by scalar loads",
    Instructions "instructions" "all instructions",
    Waits "waits" "waits",
    Sgprs "sgprs" "SGPRs",
    Vgprs "vgprs" "VGPRs",
    SgprSpills "sgpr_spills" "SGPR spills",
    VgprSpills "vgpr_spills" "VGPR spills",
    Occupancy "occupancy" "occupancy",
    CodeSize "code_size" "code size",
}

/// The counts of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Measured {
    /// The function's name in the IR.
    pub name: String,
    /// What a runtime must know to launch it: user SGPRs and the sizes of arguments and LDS.
    pub interface: Vec<String>,
    /// Whether it is a kernel or a shader. Only those have an occupancy.
    pub is_entry: bool,
    /// Whether it calls another function, whose registers then count as its own.
    pub has_calls: bool,
    values: [u64; Metric::ALL.len()],
}

impl Index<Metric> for Measured {
    type Output = u64;

    fn index(&self, metric: Metric) -> &u64 {
        &self.values[metric as usize]
    }
}

impl IndexMut<Metric> for Measured {
    fn index_mut(&mut self, metric: Metric) -> &mut u64 {
        &mut self.values[metric as usize]
    }
}

impl Serialize for Measured {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(Metric::ALL.len()))?;
        Metric::ALL.iter().try_for_each(|&(metric, key, _)| map.serialize_entry(key, &self[metric]))?;
        map.end()
    }
}

impl Measured {
    /// What a trial in the plugin reports: llc's resource remarks, as `KEY=VALUE` words. `None` if the
    /// trial failed, or if the occupancy depends on unknown callees.
    pub(super) fn from_report(report: &str) -> Option<Self> {
        let mut function = Self::default();
        for (key, metric) in
            [("Occupancy=", Metric::Occupancy), ("SGPRSpill=", Metric::SgprSpills), ("VGPRSpill=", Metric::VgprSpills)]
        {
            function[metric] = report.split_whitespace().find_map(|word| word.strip_prefix(key))?.parse().ok()?;
        }
        Some(function)
    }

    /// Whether it has a lower occupancy or more spills than `other`.
    pub fn is_harmed_against(&self, other: &Self) -> bool {
        self.harm_against(other) != [0; 3]
    }

    /// The VGPR spills gained, the waves lost and the SGPR spills gained, which is their order of
    /// weight. Where llc leaves the occupancy to the linker, more VGPRs count as lost waves.
    pub(super) fn harm_against(&self, other: &Self) -> [u64; 3] {
        let gained = |metric| self[metric].saturating_sub(other[metric]);
        let occupancy_is_open = self.is_entry && self[Metric::Occupancy] == 0;
        let lost = other[Metric::Occupancy].saturating_sub(self[Metric::Occupancy]);
        let lost = lost + u64::from(occupancy_is_open) * gained(Metric::Vgprs);
        [gained(Metric::VgprSpills), lost, gained(Metric::SgprSpills)]
    }

    fn count(&mut self, instruction: &Instruction) {
        let Instruction { mnemonic, comment, .. } = *instruction;
        let unit = mnemonic.split('_').next().unwrap_or_default();
        self[Metric::Instructions] += 1;
        if instruction.is_scalar_load() {
            self[Metric::ScalarLoads] += 1;
            self[Metric::ScalarBytes] += instruction.bytes_loaded();
            self[Metric::BytesFetched] += instruction.bytes_loaded();
        } else if matches!(unit, "buffer" | "tbuffer" | "global" | "flat" | "scratch" | "image") {
            // Cache controls share these prefixes.
            self[Metric::VectorMemory] += u64::from(!mnemonic.contains("inv") && !mnemonic.contains("_wb"));
            self[Metric::BytesFetched] += instruction.bytes_loaded();
        }
        self[Metric::Lds] += u64::from(unit == "ds");
        // `s_wait_alu` and its like are hazard padding, and wait for no memory.
        self[Metric::Waits] +=
            u64::from(mnemonic.starts_with("s_wait") && mnemonic.contains("cnt") && !mnemonic.ends_with("depctr"));
        self[Metric::SgprSpills] += u64::from(mnemonic == "v_writelane_b32");
        self[Metric::VgprSpills] += match comment.split_once("-byte Folded Spill") {
            Some((bytes, _)) => bytes.trim().parse::<u64>().unwrap_or(4).div_ceil(4),
            None => u64::from(mnemonic.starts_with("v_accvgpr_write") && comment.contains("Reload Reuse")),
        };
        self.has_calls |=
            ["s_swappc", "s_swap_pc", "s_getpc", "s_get_pc"].iter().any(|call| mnemonic.starts_with(call));
    }

    /// Reads a comment or a directive. llc writes an expression for what depends on unknown callees.
    fn note(&mut self, line: &str) {
        const INTERFACE: [&str; 6] = [
            ".amdhsa_user_sgpr",
            ".amdhsa_system_",
            ".amdhsa_kernarg_size",
            ".amdhsa_group_segment_fixed_size",
            "; LDSByteSize",
            "; COMPUTE_PGM_RSRC2:USER_SGPR",
        ];
        // Whether a function needs scratch memory follows from its spills, which are counted apart.
        let is_about_scratch = line.contains("private_segment_wavefront_offset");
        if INTERFACE.iter().any(|prefix| line.starts_with(prefix)) && !is_about_scratch {
            self.interface.push(line.into());
        }
        self.is_entry |= line == "; Kernel info:";
        let Some((key, value)) = line.split_once([':', '=', ',']) else { return };
        let metric = match key.trim_end() {
            "; codeLenInByte" | "; codeLenInByte >" => Metric::CodeSize,
            "; TotalNumSgprs" | "; NumSgprs" => Metric::Sgprs,
            "; NumVgprs" | "; TotalNumVgprs" => Metric::Vgprs,
            "; Occupancy" => Metric::Occupancy,
            _ if key.starts_with(".set ") && key.ends_with(".numbered_sgpr") => Metric::Sgprs,
            _ if key.starts_with(".set ") && key.ends_with(".num_vgpr") => Metric::Vgprs,
            _ => return,
        };
        let own = value.trim_start().trim_start_matches("max(").split(',').next();
        self[metric] = own.and_then(|number| number.parse().ok()).unwrap_or(self[metric]);
    }
}

/// One line of code.
#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction<'a> {
    /// The opcode, or a label with its colon.
    pub mnemonic: &'a str,
    operands: &'a str,
    comment: &'a str,
}

impl<'a> Instruction<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (code, comment) = line.split_once(';').unwrap_or((line, ""));
        let (mnemonic, operands) = code.trim().split_once([' ', '\t']).unwrap_or((code.trim(), ""));
        let is_code = mnemonic.ends_with(':') || mnemonic.starts_with(|first: char| first.is_ascii_lowercase());
        is_code.then_some(Self { mnemonic, operands, comment })
    }

    pub fn label(&self) -> Option<&'a str> {
        self.mnemonic.strip_suffix(':')
    }

    pub fn operand(&self, index: usize) -> &'a str {
        self.operands.split(',').nth(index).unwrap_or_default().trim()
    }

    pub fn is_scalar_load(&self) -> bool {
        self.mnemonic.starts_with("s_load_") || self.mnemonic.starts_with("s_buffer_load_")
    }

    /// For one lane. An image or a formatted buffer counts the bytes that reach registers.
    fn bytes_loaded(&self) -> u64 {
        let mnemonic = self.mnemonic;
        let channel = if mnemonic.contains("_d16") || self.operands.contains(" d16") { 2 } else { 4 };
        if mnemonic.starts_with("image_gather4") || mnemonic.starts_with("image_msaa_load") {
            return 4 * channel;
        }
        if mnemonic.starts_with("image_load") || mnemonic.starts_with("image_sample") {
            let dmask = self.operands.split_once("dmask:0x").and_then(|(_, rest)| rest.chars().next()?.to_digit(16));
            return channel * u64::from(dmask.unwrap_or(0).count_ones());
        }
        let Some((_, widths)) = mnemonic.split_once("_load_") else { return 0 };
        let bytes = |word: &str| match word {
            "ubyte" | "sbyte" => Some(1),
            "ushort" | "sshort" | "short" => Some(2),
            "dword" => Some(4),
            "x" | "xy" | "xyz" | "xyzw" => Some(channel * word.len() as u64),
            _ => match word.strip_prefix("dwordx") {
                Some(dwords) => dwords.parse::<u64>().ok().map(|dwords| 4 * dwords),
                None => word.strip_prefix(['b', 'u', 'i'])?.parse::<u64>().ok().map(|bits| bits / 8),
            },
        };
        widths.split('_').find_map(bytes).unwrap_or(0)
    }
}

/// The counts of each function in llc's commented assembly, in text order.
pub fn measure(assembly: &str) -> Vec<Measured> {
    let functions = assembly.split("; -- Begin function ").skip(1);
    functions.map(measure_function).collect()
}

fn measure_function(text: &str) -> Measured {
    let mut lines = text.lines();
    let mut measured = Measured { name: lines.next().unwrap_or_default().into(), ..Measured::default() };
    let mut code = Vec::new();
    let (mut ended, mut in_descriptor) = (false, false);
    for line in lines.map(str::trim) {
        ended |= line.starts_with(".Lfunc_end");
        in_descriptor = line == ".amd_kernel_code_t" || in_descriptor && line != ".end_amd_kernel_code_t";
        match Instruction::parse(line) {
            _ if in_descriptor => {
                measured.interface.extend(Some(line).filter(|line| is_old_interface(line)).map(String::from))
            }
            Some(instruction) if !ended => code.push(instruction),
            _ => measured.note(line),
        }
    }
    code.iter().filter(|line| line.label().is_none()).for_each(|instruction| measured.count(instruction));
    measured[Metric::KernargLoads] = kernarg_loads::count(&code, &measured.interface);
    measured[Metric::OtherScalarLoads] = measured[Metric::ScalarLoads] - measured[Metric::KernargLoads];
    measured
}

/// Mesa's kernels have a descriptor of `key = value` lines in front of their code.
fn is_old_interface(line: &str) -> bool {
    line.starts_with("kernarg_segment_byte_size")
        || line.starts_with("enable_sgpr_") && !line.contains("wave_byte_offset")
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: &str = "\t.globl\tk ; -- Begin function a kernel
k:
\ts_load_dwordx4 s[0:3], s[4:5], 0x0
\ts_mov_b64 s[8:9], s[4:5]
\ts_cbranch_scc1 .LBB0_2
\ts_load_b64 s[4:5], s[4:5], 0x10
\ts_waitcnt lgkmcnt(0)
\ts_load_u16 s0, s[4:5], 0x0
\ts_endpgm
.LBB0_2:
\ts_load_dword s1, s[4:5], 0x18
\ts_load_dword s1, s[8:9], 0x1c
\timage_sample v[0:1], v0, s[0:7], s[8:11] dmask:0xd d16
\ttbuffer_load_format_xy v[0:1], off, s[0:3], 0
\tscratch_store_b64 off, v[0:1], off ; 8-byte Folded Spill
\tbuffer_gl0_inv
\tv_writelane_b32 v1, s0, 0
\tds_read_b32 v0, v0
\ts_wait_alu depctr_sa_sdst(0)
\ts_endpgm
\t\t.amdhsa_user_sgpr_private_segment_buffer 1
\t\t.amdhsa_user_sgpr_dispatch_ptr 0
\t\t.amdhsa_user_sgpr_kernarg_segment_ptr 1
.Lfunc_end0:
\t.set k.num_vgpr, max(7, amdgpu.max_num_vgpr)
; Kernel info:
; codeLenInByte = 96
; TotalNumSgprs: 14
; NumVgprs: k.num_vgpr
; Occupancy: 10
amdhsa.kernels:
";

    #[test]
    fn every_metric_is_counted() {
        let [kernel] = &measure(KERNEL)[..] else { panic!("one function") };
        assert_eq!(kernel.name, "a kernel");
        let expected = serde_json::json!({
            "scalar_loads": 5, "kernarg_loads": 4, "other_scalar_loads": 1, "vector_memory": 3, "lds": 1,
            "bytes_fetched": 48, "scalar_bytes": 34, "instructions": 17, "waits": 1, "sgprs": 14, "vgprs": 7,
            "sgpr_spills": 1, "vgpr_spills": 2, "occupancy": 10, "code_size": 96,
        });
        assert_eq!(serde_json::to_value(kernel).unwrap(), expected);
    }
}
