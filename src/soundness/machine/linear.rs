//! Running loads and stores: addresses, range checks, alignment and data.

use super::memory::{Constancy, Extent, Space, Touch};
use super::program::{Claims, Step};
use super::registers::{UNDEFINED_ROW, defined};
use super::transfer::{SCALED_OFFSET, Transfer, has_size};
use super::word::{LANES, Row, Word, lanes_of, mix};
use super::world::{Draw, is_in_lds_aperture};
use super::{Hazard, Machine, Phase, Stop};
use crate::isa::Family;
use crate::mir::{Operand, Physical};
use crate::target::Features;

const WRAP: u64 = 1 << 32;
/// The stride of every indexed buffer.
const RECORD_BYTES: u64 = 64;

/// Where one lane's access goes.
#[derive(Clone, Copy)]
struct Place {
    space: Space,
    address: u64,
    /// One bit for each element that passes the range check.
    in_range: u32,
    /// Whether only the page tables protect it.
    may_fault: bool,
}

impl Place {
    fn unchecked(space: Space, address: u64) -> Self {
        Self { space, address, in_range: u32::MAX, may_fault: true }
    }
}

/// The address operands of one lane.
#[derive(Clone, Copy)]
struct Address {
    vaddr: u64,
    sbase: u64,
    soffset: u64,
    /// Stands for the whole descriptor, if there is one.
    descriptor: u64,
}

impl Machine<'_> {
    pub(super) fn transfer(&mut self, step: &Step, transfer: &Transfer) -> Result<(), Stop> {
        let uniform = step.defs.first().is_some_and(|def| self.program.is_scalar(def));
        // A narrow generic load has yet to be given to the scalar or to the vector unit.
        let cached = uniform && (transfer.family != Family::Generic || transfer.element == 4);
        let lanes = if uniform { 1 << self.exec.trailing_zeros().min(LANES as u32 - 1) } else { self.exec };
        let policy = transfer.cache_policy as u32 | step.claims.hints;
        let operand =
            |operand: Option<&Operand>| operand.map_or([Word::new(0); LANES], |operand| self.wide_row(operand));
        let (vaddr, sbase, soffset) = (operand(transfer.vaddr), operand(transfer.sbase), operand(transfer.soffset));
        let descriptor = match transfer.sbase.filter(|&sbase| lanes != 0 && self.program.dwords(sbase) == 4) {
            Some(resource) => self.descriptor(resource)?,
            None => 0,
        };
        let data: Vec<Row> = transfer.data.iter().flat_map(|data| self.rows_of(data)).collect();
        let mut result =
            vec![UNDEFINED_ROW; transfer.registers * transfer.offsets.len() + usize::from(transfer.status)];
        let mut observed = Vec::new();
        if step.claims.bytes.is_some_and(|bytes| bytes < transfer.bytes()) && transfer.numeric.is_none() {
            self.note(Hazard::SmallMemoryOperand, step);
        }
        for lane in lanes_of(lanes) {
            let (vaddr, sbase, soffset) = (defined(vaddr[lane])?, defined(sbase[lane])?, defined(soffset[lane])?);
            // Backwards, since a write2 with equal offsets stores its first value.
            for (part, &offset) in transfer.offsets.iter().enumerate().rev() {
                let address = Address { vaddr, sbase, soffset, descriptor };
                let place = self.locate(step, transfer, address, offset)?;
                let align = if transfer.offsets.iter().all(|&other| offset <= other) { step.claims.align } else { 1 };
                let place = self.align(step, transfer, place, align, cached)?;
                let extent = |element: usize| {
                    Extent::new(
                        place.space,
                        place.address.wrapping_add(element as u64 * transfer.element),
                        transfer.element,
                    )
                };
                if place.may_fault {
                    let extent = Extent::new(place.space, place.address, transfer.bytes());
                    self.touch(&step.claims, Touch { extent, align, inst: step.inst });
                }
                if uniform && transfer.family == Family::Generic {
                    self.check_selection(step, transfer, extent(0));
                }
                observed.extend([Word::new(place.address), Word::new(transfer.bytes())]);
                let first = part * transfer.registers;
                for element in 0..transfer.elements.max(transfer.registers) {
                    let moves = element < transfer.elements && place.in_range >> element & 1 == 1;
                    if transfer.store && moves {
                        let word =
                            if element < transfer.registers { data[first + element][lane] } else { Word::new(0) };
                        let word = transfer.numeric.map_or(word, |numeric| word.scrambled(numeric));
                        self.memory.write(extent(element), lane, Word { policy: word.policy | policy << 16, ..word });
                    } else if !transfer.store && element < transfer.registers {
                        let raw = if moves {
                            self.load(&step.claims, extent(element), (!cached).then_some(lane))?
                        } else {
                            Word::new(0)
                        };
                        let word = match transfer.numeric {
                            Some(numeric) if moves => raw.scrambled(numeric),
                            _ if transfer.signed => raw.sign_extended(8 * transfer.element as u32),
                            _ => raw,
                        };
                        result[first + element][lane] = Word { policy, ..word };
                    }
                }
                if transfer.status {
                    result[transfer.registers][lane] = Word::new(place.address).scrambled(0);
                }
            }
            if transfer.into_lds {
                let at = self.m0(step)?.wrapping_add_signed(transfer.offsets[0]) + 4 * lane as u64;
                self.memory.write(Extent::new(Space::Lds, around_zero(at), 4), lane, result[0][lane]);
            }
        }
        if uniform && !cached && self.exec == 0 {
            result.fill(UNDEFINED_ROW);
        }
        for def in step.defs {
            for (dword, row) in result.iter().enumerate().take(self.program.dwords(def)) {
                self.set_row(def, dword, if uniform { [row[lanes.trailing_zeros() as usize]; LANES] } else { *row });
            }
        }
        self.order(step, observed);
        Ok(())
    }

    /// A uniform generic load becomes a scalar one if the CPU has one of its size and result.
    fn check_selection(&mut self, step: &Step, transfer: &Transfer, extent: Extent) {
        let fills_dword = step.defs[0].reg().is_some_and(|reg| self.program.slots[reg.index()].bits == 32);
        let selected = fills_dword && has_size(Family::Scalar, transfer.element, self.program.code.target.generation());
        let stale = self.memory.is_written(&extent) && transfer.element < 4;
        if selected && (extent.space != Space::Global || stale || !extent.start.is_multiple_of(transfer.element)) {
            self.note(Hazard::BeyondScalarUnit, step);
        }
    }

    /// Reads up to a dword, and holds the load to what its memory operand says of it.
    pub(super) fn load(&mut self, claims: &Claims, extent: Extent, lane: Option<usize>) -> Result<Word, Stop> {
        let mut word = self.memory.read(&self.world, extent, lane);
        self.memory.reads.extend((self.phase != Phase::Speculation).then_some(extent));
        match (self.memory.promise(extent, claims.constancy), self.phase) {
            (None, _) => {}
            (Some(promise), Phase::Output) => word.undefined |= self.memory.unpromised_bits(promise, lane),
            (Some(_), Phase::Input) if self.memory.is_written(&extent) => return Err(Stop::ConstantWritten),
            (Some(_), Phase::Speculation) if claims.constancy != Constancy::Invariant => {}
            (Some(promise), _) => self.memory.promised.push(promise),
        }
        Ok(word)
    }

    /// A number that stands for the value of a descriptor.
    pub(super) fn descriptor(&self, operand: &Operand) -> Result<u64, Stop> {
        self.rows_of(operand).iter().try_fold(0, |hash, row| Ok(mix(hash, defined(row[0])?)))
    }

    /// The size of a buffer. It ends close to the first access of the input program, and a
    /// descriptor which that program never uses may be garbage.
    pub(super) fn buffer_size(&mut self, claims: &Claims, descriptor: u64, offset: u64) -> Result<u64, Stop> {
        if let Some(&size) = self.buffers.get(&descriptor) {
            return Ok(size);
        }
        let draw = self.world.draw(Draw::BufferSize, descriptor);
        let size = [WRAP, offset + (draw >> 8) % 13, offset + (draw >> 8) % 40][draw as usize % 3].min(WRAP);
        match self.phase {
            Phase::Output => return Err(Stop::UnusedDescriptor),
            Phase::Speculation if !claims.dereferenceable => {}
            _ => drop(self.buffers.insert(descriptor, size)),
        }
        Ok(size)
    }

    fn touch(&mut self, claims: &Claims, touch: Touch) {
        if self.phase != Phase::Speculation || claims.dereferenceable {
            self.memory.touched.push(touch);
        }
    }

    /// M0 if the instruction reads it.
    fn m0(&self, step: &Step) -> Result<u64, Stop> {
        let operand = step.implicit.iter().find(|operand| operand.physical() == Some(Physical::M0));
        operand.map_or(Ok(u64::MAX), |m0| defined(self.row(m0, 0)[0]))
    }

    fn locate(&mut self, step: &Step, transfer: &Transfer, address: Address, offset: i64) -> Result<Place, Stop> {
        let Address { vaddr, sbase, soffset, .. } = address;
        let is_signed = self.program.code.target.has(Features::GFX1250) && transfer.sbase.is_some() && !transfer.addr64;
        let extended = if is_signed { i64::from(vaddr as i32) as u64 } else { vaddr };
        let scale = if transfer.cache_policy & i64::from(SCALED_OFFSET) != 0 { transfer.bytes() } else { 1 };
        let sum = extended.wrapping_add(soffset).wrapping_mul(scale).wrapping_add(sbase).wrapping_add_signed(offset);
        Ok(match transfer.family {
            Family::ScalarBuffer | Family::Buffer | Family::TypedBuffer if !transfer.addr64 => {
                self.locate_in_buffer(step, transfer, address, offset as u64)?
            }
            Family::Lds => {
                let negative_base = self.program.code.target.generation() == 6 && vaddr >= WRAP / 2;
                let (start, limit) = (sum % WRAP, self.m0(step)?);
                let in_range =
                    if negative_base { 0 } else { elements_where(transfer, |at| (start + at) % WRAP / 4 * 4 < limit) };
                Place {
                    in_range,
                    may_fault: in_range != 0,
                    ..Place::unchecked(if transfer.gds { Space::Gds } else { Space::Lds }, around_zero(start))
                }
            }
            Family::Flat if is_in_lds_aperture(vaddr) => match step.claims.address_space {
                0 => Place::unchecked(Space::Lds, around_zero(sum)),
                _ => return Err(Stop::WrongAddressSpace),
            },
            Family::Generic if step.claims.address_space == 3 => Place::unchecked(Space::Lds, around_zero(sum)),
            Family::Scratch => Place::unchecked(Space::Scratch, sum.wrapping_add(WRAP)),
            family => {
                if family == Family::Scalar && soffset as i64 + offset < 0 {
                    self.note(Hazard::NegativeScalarOffset, step);
                }
                Place::unchecked(Space::Global, sum)
            }
        })
    }

    fn locate_in_buffer(
        &mut self,
        step: &Step,
        transfer: &Transfer,
        address: Address,
        immediate: u64,
    ) -> Result<Place, Stop> {
        let Address { vaddr, sbase, soffset, descriptor } = address;
        let scalar = transfer.family == Family::ScalarBuffer;
        let (index, voffset) = match (transfer.indexed, transfer.offset_in_vaddr) {
            (true, _) => (vaddr % WRAP, vaddr / WRAP),
            (false, _) => (0, vaddr),
        };
        // The scalar offset of a vector access takes no part in the range check.
        let (mut start, unchecked) = if scalar { (soffset + immediate, 0) } else { (voffset + immediate, soffset) };
        let wraps = !scalar && self.world.one_in(2, Draw::OffsetsWrap);
        if wraps {
            start %= WRAP;
        }
        let size = self.buffer_size(&step.claims, descriptor, start)?;
        let typed = transfer.numeric.is_some();
        let relaxed = self.program.code.has_relaxed_bounds(typed);
        let wrapped = |offset| if wraps { offset % WRAP } else { offset };
        let fails_whole = !relaxed
            && start + transfer.bytes()
                > if typed {
                    size
                } else if wraps {
                    WRAP
                } else {
                    u64::MAX
                };
        let in_range = if fails_whole || (transfer.indexed && mix(descriptor, index).is_multiple_of(5)) {
            0
        } else {
            elements_where(transfer, |at| wrapped(start + at) + transfer.element <= size)
        };
        let private = step.claims.address_space == 5;
        let swizzled = transfer.swizzled || private;
        // Lanes are interleaved dword by dword, so what follows a dword is another lane's.
        let linear = if swizzled { start + start / 4 * RECORD_BYTES } else { start };
        let linear = if wraps { around_zero(linear).wrapping_sub(WRAP) } else { linear };
        Ok(Place {
            space: if private { Space::Scratch } else { Space::Global },
            address: sbase.wrapping_add(unchecked + index * RECORD_BYTES).wrapping_add(linear),
            in_range,
            // A descriptor without a real size protects nothing, nor does any on old scalar units.
            may_fault: if scalar {
                self.program.code.target.generation() < 8
            } else {
                in_range != 0 && size == WRAP && (self.phase != Phase::Output || start < WRAP / 2)
            },
        })
    }

    /// Checks the alignment that the memory operand claims and that the hardware needs.
    fn align(
        &mut self,
        step: &Step,
        transfer: &Transfer,
        place: Place,
        claimed: u64,
        cached: bool,
    ) -> Result<Place, Stop> {
        let natural = transfer.bytes().next_power_of_two();
        let is_multiple = |align| place.address.is_multiple_of(align);
        let needed = match transfer.family {
            Family::Lds => natural,
            Family::TypedBuffer => natural.min(4),
            _ => 1,
        };
        if !is_multiple(claimed) || !is_multiple(needed) {
            return Err(Stop::Misaligned);
        }
        if !cached {
            if !is_multiple(transfer.element) {
                self.note(Hazard::UnalignedAccess, step);
            }
            return Ok(place);
        }
        let replayed = self.program.code.target.has(Features::XNACK) && transfer.family != Family::Generic;
        if replayed && transfer.elements > 1 && !transfer.early_clobber && !is_multiple(natural) {
            self.note(Hazard::ClobberedAddress, step);
        }
        // The scalar unit ignores the low address bits.
        Ok(Place { address: place.address / transfer.element * transfer.element, ..place })
    }
}

/// A 32-bit address, placed so that the bytes on both sides of the wrap are neighbours.
fn around_zero(address: u64) -> u64 {
    WRAP.wrapping_add_signed((address as i32).into())
}

/// One bit for each element whose byte offset passes `test`.
fn elements_where(transfer: &Transfer, test: impl Fn(u64) -> bool) -> u32 {
    (0..transfer.elements).filter(|&element| test(element as u64 * transfer.element)).map(|element| 1 << element).sum()
}
