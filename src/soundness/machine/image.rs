//! Image instructions.
//!
//! A texel is four dwords close to the descriptor's base, so images overlap each other, buffers
//! and pointers. A result is a hash of the texel's channel and of everything that hardware
//! would look at: opcode, descriptors, coordinates, flags, the mode register, and for implicit
//! derivatives the rest of the quad.

use super::memory::{Extent, Space};
use super::program::Step;
use super::registers::{UNDEFINED_ROW, defined};
use super::transfer::Operands;
use super::word::{LANES, Row, Word, lanes_of, mix};
use super::{Machine, Stop};
use crate::mir::{Operand, OperandFlags};
use crate::target::{Features, Target};

#[derive(Clone, Debug)]
pub struct Image<'a> {
    /// The data registers that the opcode names.
    pub registers: usize,
    data: Option<&'a Operand>,
    coordinates: &'a [Operand],
    /// The resource, then the sampler if there is one.
    descriptors: &'a [Operand],
    /// The channel, and for a gather the texel, of each value.
    values: Vec<(u64, u64)>,
    /// Stands for the operation and the flags that bear on every value.
    variant: u64,
    cache_policy: u32,
    d16: bool,
    packed: bool,
    /// TFE and LWE.
    status: u64,
    derivatives: bool,
    reads_memory: bool,
}

/// The names of the immediates of an image opcode, in order.
pub fn immediate_names(opcode: &str) -> Vec<&'static str> {
    let sampled = has_sampler(opcode) || opcode.contains("MSAA");
    let names = match opcode.rsplit_once("_gfx").map(|(_, encoding)| encoding) {
        None => "dmask unorm cpol r128 tfe lwe da",
        Some("90a") => "dmask unorm cpol r128 lwe da",
        Some("12") if !sampled => "dmask dim cpol r128 a16 tfe",
        Some(_) => "dmask dim unorm cpol r128 a16 tfe lwe",
    };
    let has_d16 = !opcode.contains("_GET_") && !opcode.contains("_PCK");
    names.split(' ').chain(has_d16.then_some("d16")).collect()
}

pub fn has_sampler(opcode: &str) -> bool {
    ["SAMPLE", "GATHER", "GET_LOD"].iter().any(|word| opcode.contains(word))
}

/// Whether the opcode returns one channel of four texels.
pub fn is_gather(opcode: &str) -> bool {
    opcode.contains("GATHER4") || opcode.contains("MSAA_LOAD")
}

impl<'a> Image<'a> {
    pub fn decode(opcode: &str, inputs: &'a [Operand], target: &Target) -> Result<Self, String> {
        let (operation, sizes) = opcode.split_once("_V").ok_or("it names no data size")?;
        let (store, descriptors) = (operation.contains("STORE"), 1 + usize::from(has_sampler(opcode)));
        let (registers, immediates) = inputs.split_at(inputs.iter().take_while(|input| input.imm().is_none()).count());
        if registers.len() <= usize::from(store) + descriptors {
            return Err("a register is missing".into());
        }
        let (coordinates, descriptors) = registers.split_at(registers.len() - descriptors);
        let mut image = Self {
            registers: sizes.split('_').next().and_then(|count| count.parse().ok()).ok_or("it names no data size")?,
            data: store.then(|| &registers[0]),
            coordinates: &coordinates[usize::from(store)..],
            descriptors,
            values: Vec::new(),
            variant: operation.bytes().fold(0, |hash, byte| mix(hash, byte.into())),
            cache_policy: 0,
            d16: false,
            packed: false,
            status: 0,
            derivatives: has_sampler(opcode)
                && !operation.split('_').any(|word| matches!(word, "L" | "LZ" | "D" | "CD")),
            reads_memory: !operation.contains("_GET_"),
        };
        let mut operands = Operands(immediates.iter());
        for name in immediate_names(opcode) {
            let value = operands.immediate()? as u64;
            match name {
                "dmask" if is_gather(opcode) && value.count_ones() != 1 => {
                    return Err("a gather takes one channel".into());
                }
                "dmask" if is_gather(opcode) => {
                    image.values = (1..=4).map(|texel| (value.ilog2().into(), texel)).collect()
                }
                // An empty mask still fills one register, with nothing that a channel holds.
                "dmask" if value == 0 => image.values = vec![(0, 5)],
                "dmask" => {
                    image.values = (0..4).filter(|bit| value >> bit & 1 == 1).map(|channel| (channel, 0)).collect()
                }
                "cpol" => image.cache_policy = value as u32,
                "tfe" | "lwe" => image.status = 2 * image.status + u64::from(value != 0),
                "d16" => (image.d16, image.packed) = (value != 0, value != 0 && !target.has(Features::UNPACKED_D16)),
                "dim" => image.variant = mix(image.variant, value),
                _ => image.variant = mix(image.variant, (value != 0).into()),
            }
        }
        operands.finish()?;
        let needed = image.data_registers() + usize::from(image.status != 0);
        if needed == image.registers { Ok(image) } else { Err(format!("its flags need {needed} data registers")) }
    }

    fn data_registers(&self) -> usize {
        self.values.len().div_ceil(1 + usize::from(self.packed))
    }
}

impl Machine<'_> {
    pub(super) fn image(&mut self, step: &Step, image: &Image) -> Result<(), Stop> {
        if self.exec == 0 {
            return Ok(());
        }
        let resource = self.descriptor(&image.descriptors[0])?;
        self.buffer_size(&step.claims, resource, 0)?;
        let base = self.wide_row(&image.descriptors[0])[0].bits;
        let sampler = image.descriptors.get(1).map_or(Ok(0), |sampler| self.descriptor(sampler))?;
        let mut points = [0; LANES];
        for row in image.coordinates.iter().flat_map(|coordinate| self.rows_of(coordinate)) {
            for lane in lanes_of(self.exec) {
                points[lane] = mix(points[lane], defined(row[lane])?);
            }
        }
        let quad = if image.derivatives { points.into_iter().fold(0, mix) } else { 0 };
        let shared = [resource, sampler, quad, self.mode, image.d16.into()].into_iter().fold(image.variant, mix);
        let policy = image.cache_policy | step.claims.hints;
        let data: Vec<Row> = image.data.map_or(Vec::new(), |data| self.rows_of(data));
        let mut result = vec![UNDEFINED_ROW; image.registers];
        for lane in lanes_of(self.exec) {
            let source = mix(shared, points[lane]);
            for (index, &(channel, texel)) in image.values.iter().enumerate() {
                let extent = Extent::new(Space::Global, base.wrapping_add(points[lane] % 2 * 16 + 4 * channel), 4);
                let (register, upper) = if image.packed { (index / 2, index % 2 == 1) } else { (index, false) };
                if let Some(row) = data.get(register) {
                    let word =
                        row[lane].field(16 * u32::from(upper), if image.d16 { 16 } else { 32 }).scrambled(source);
                    self.memory.write(extent, lane, Word { policy: word.policy | policy << 16, ..word });
                    continue;
                }
                let raw = if image.reads_memory { self.load(&step.claims, extent, Some(lane))? } else { Word::new(0) };
                let word = Word { policy, ..raw.scrambled(mix(source, channel << 8 | texel)) };
                let slot = &mut result[register][lane];
                *slot = match () {
                    () if upper => slot.under(16, word),
                    () if image.d16 => word.under(16, Word::UNDEFINED),
                    () => word,
                };
            }
            if image.status != 0 {
                let start = step.implicit.iter().find(|operand| operand.flags.has(OperandFlags::TIED));
                let status = image.data_registers();
                // Hardware writes the status only on a failure.
                result[status][lane] = match start.filter(|&start| self.program.dwords(start) > status) {
                    Some(start) if source.is_multiple_of(2) => self.row(start, status)[lane],
                    _ => Word::new(source).scrambled(image.status),
                };
            }
        }
        for def in step.defs {
            result.iter().enumerate().for_each(|(dword, row)| self.set_row(def, dword, *row));
        }
        if image.reads_memory {
            let channels = image.values.iter().map(|&(channel, _)| channel);
            self.order(step, points.into_iter().chain(channels).map(Word::new).collect());
        }
        Ok(())
    }
}
