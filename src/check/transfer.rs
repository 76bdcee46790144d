//! Loads and stores as terms.
//!
//! A load yields *cells* of a *source*. The source is its address less the constant offset,
//! with all that decides what comes back; a cell is one byte of the result, numbered so that
//! every access of that source agrees. Accesses with one source can stand in for each other.

use smallvec::SmallVec;

use super::finding::Checked;
use super::flow::At;
use super::masks::Mask;
use super::side::{Model, Role, Side, User, Value, Values};
use super::source::{Address, Request};
use super::state::ENTRY_EXEC;
use super::terms::{Fill, Node, Op, Term, UNDEF, ZERO};
use crate::isa::{Access, Code, Effect, Extension, Family, Field, ImageKind, Lanes, Spaces, defect};
use crate::mir::{InstId, MemFlags};
use crate::target::Features;

/// How an address is interpreted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Space {
    Global,
    Flat,
    Scratch,
    ScalarBuffer,
    Buffer,
    Lds,
    Image,
}

/// How the lanes of an access are numbered as cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cells {
    /// As they are.
    Bytes,
    /// Four cells for each typed channel of this many bytes.
    Typed(u8),
    /// This many cells for each image channel.
    Channels(u8),
    /// By their place in a result of this many dwords.
    Registers(u8),
}

/// A decoded load or store.
#[derive(Clone, Debug)]
pub(super) struct Transfer {
    pub inst: InstId,
    pub at: At,
    pub space: Space,
    /// Its address less the constant offset.
    pub place: Term,
    pub settings: Term,
    pub source: Term,
    /// A buffer's descriptor, or else the 64-bit base if that is the whole address.
    pub base: Term,
    /// What it touches, counted from `place`.
    pub lanes: Lanes,
    pub cells: Cells,
    pub store: bool,
    pub scalar: bool,
    /// For a generic load, the size of its result. Selection may yet make it a vector load.
    pub generic_bits: Option<u16>,
    /// Whether it may be replaced.
    pub free: bool,
    /// The flags that all its memory operands have.
    pub flags: MemFlags,
    pub spaces: Spaces,
    /// The alignment of its first byte according to its memory operand.
    pub stated_align: u8,
    /// The alignment without which it would not work.
    pub needed_align: u8,
    /// The lanes that hold its address.
    pub address_lanes: Mask,
    /// Where a store's data starts among the function's values.
    pub data: u32,
}

impl Transfer {
    /// Its runs of cells as `(first, count)`, in the order of its registers.
    pub fn cell_runs(&self) -> SmallVec<[(i64, u32); 4]> {
        let runs = self.lanes.runs();
        match self.cells {
            Cells::Bytes => runs.map(|(start, end)| (start, (end - start) as u32)).collect(),
            Cells::Typed(bytes) => {
                runs.flat_map(|(start, end)| (start..end).step_by(bytes.into())).map(|at| (4 * at, 4)).collect()
            }
            Cells::Channels(width) => runs.map(|(channel, _)| (channel * i64::from(width), width.into())).collect(),
            Cells::Registers(dwords) => SmallVec::from_slice(&[(0, 4 * u32::from(dwords))]),
        }
    }

    /// The lanes that these cells come from.
    pub fn lanes_of(&self, cell: i64, len: u32) -> Lanes {
        match self.cells {
            Cells::Bytes => Lanes::Bytes { start: cell, len },
            Cells::Typed(bytes) if cell.rem_euclid(4) + i64::from(len) <= 4 => {
                Lanes::Bytes { start: cell.div_euclid(4), len: bytes.into() }
            }
            _ => self.lanes,
        }
    }

    /// The name of the byte or channel behind a cell.
    pub fn name_of(&self, cell: i64) -> String {
        match self.cells {
            Cells::Bytes => format!("byte {cell}"),
            Cells::Typed(_) => format!("the element at byte {}", cell.div_euclid(4)),
            Cells::Channels(width) => {
                format!("channel {}", Lanes::Channels(1 << (cell / i64::from(width)).clamp(0, 3)))
            }
            Cells::Registers(_) => format!("result byte {cell}"),
        }
    }

    /// What stands for the memory that it may touch: an image is read anew with each setting.
    pub fn region(&self) -> Term {
        if self.space == Space::Image { self.source } else { self.place }
    }
}

impl<'a> Side<'a> {
    /// Records `inst` if it is a load or a store in a form that is understood.
    pub fn run_access(&mut self, model: &mut Model<'a>, inst: InstId, at: &At) -> Checked<Role> {
        let code = self.code;
        let function = code.function;
        let decoded = Access::decode(&code, inst).and_then(Result::ok);
        let Some(request) = self.request(inst, decoded.as_ref()) else { return Ok(Role::Opaque) };
        let store = decoded.as_ref().is_some_and(|access| access.form.store);
        let is_query = decoded.as_ref().is_some_and(|access| access.form.image == Some(ImageKind::Query));
        let effect = if self.is_after { Effect::of(function, inst) } else { model.flow.effects[inst.index()] };
        let plain = match effect {
            Effect::Read | Effect::Write => !(store && request.space == Space::Image),
            Effect::None => is_query,
            Effect::Fence | Effect::Wall => false,
        };
        let user = User { inst, at, phi: false };
        let Some(address) = (if plain { self.address(model, &request, user)? } else { None }) else {
            return Ok(Role::Opaque);
        };
        let mut transfer = self.describe(model, &request, &address, user);
        if is_query {
            transfer.flags = MemFlags::INVARIANT;
        }
        transfer.store = store;
        transfer.free = decoded.as_ref().is_none_or(|access| defect(&code, access).is_none())
            && if store {
                self.read_data(model, &request, &mut transfer, user)?
            } else {
                self.define_result(model, &request, &transfer, &address)
            };
        let role = if transfer.free { Role::Free } else { Role::Opaque };
        self.transfers.push(transfer);
        Ok(role)
    }

    fn request<'r>(&mut self, inst: InstId, access: Option<&'r Access<'a>>) -> Option<Request<'r, 'a>> {
        let function = self.code.function;
        let fill = match access {
            Some(access) if access.extension == Extension::Sign => Fill::Sign,
            Some(access) if access.form.family != Family::Image => Fill::Zero,
            _ => Fill::Undef,
        };
        let family = match access {
            Some(access) => access.form.family,
            None => (function.opcode(inst) == "G_LOAD").then_some(Family::Generic)?,
        };
        let space = match family {
            Family::Scalar | Family::Global => Space::Global,
            Family::ScalarBuffer => Space::ScalarBuffer,
            Family::Buffer | Family::TypedBuffer => Space::Buffer,
            Family::Flat => Space::Flat,
            Family::Scratch => Space::Scratch,
            Family::Lds => Space::Lds,
            Family::Image => Space::Image,
            Family::Generic => {
                let ([memory], [result], [_]) = (function.memory(inst), function.defs(inst), function.inputs(inst))
                else {
                    return None;
                };
                let result = self.size(result)?;
                let len = memory.size.filter(|&len| matches!(len, 1 | 2 | 4) && 8 * len <= result.bits.into())?;
                let lanes = Lanes::Bytes { start: 0, len };
                let space = match memory.address_space {
                    1 | 4 | 6 => Space::Global,
                    3 => Space::Lds,
                    _ => return None,
                };
                let request = Request { access: None, space, lanes, fill, scalar: result.scalar };
                return matches!(result.bits, 8 | 16 | 32).then_some(request);
            }
        };
        Some(Request { access, space, lanes: access?.lanes, fill, scalar: family.is_scalar() })
    }

    fn describe(
        &mut self,
        model: &mut Model<'a>,
        request: &Request<'_, 'a>,
        address: &Address,
        user: User,
    ) -> Transfer {
        let Code { function, target, .. } = self.code;
        let (space, lanes, memory) = (request.space, request.lanes.shifted(address.offset), function.memory(user.inst));
        let is_set = |field| request.access.is_some_and(|access| access.is_set(field));
        let form = request.access.map(|access| access.form);
        let len = lanes.runs().next().map_or(0, |(start, end)| end - start) as u32;
        let has_status = is_set(Field::Tfe) || is_set(Field::Lwe);
        let gathers = form.is_some_and(|form| form.image == Some(ImageKind::Gather)) || lanes == Lanes::Channels(0);
        let cells = match form {
            _ if has_status || gathers => {
                let result = function.defs(user.inst).first().and_then(|result| self.size(result));
                Cells::Registers(result.map_or(1, |size| size.dwords() as u8))
            }
            Some(form) if space == Space::Image => Cells::Channels(4 / form.packing(&target).lanes_per_register as u8),
            _ => form
                .and_then(|form| form.element)
                .map_or(Cells::Bytes, |element| Cells::Typed(element.channel_bytes as u8)),
        };
        let settings = self.settings(model, request, address, lanes, cells, user);

        // An index, a 64-bit address and GDS each give the same operands another meaning.
        let variant =
            ["_IDXEN", "_BOTHEN"].iter().any(|mode| form.is_some_and(|form| form.has_mode(mode))) || is_set(Field::Gds);
        let kind = Node::Space(2 * space as u8 + u8::from(variant), address.fixed.len() as u8);
        let mut head = model.terms.atom(kind, 0, matches!(space, Space::Global | Space::ScalarBuffer | Space::Lds));
        if is_set(Field::Gds) {
            let base = model.physical("m0", user.at.state.m0);
            head = model.terms.list(head, &[base]);
        }
        let place = model.terms.list(head, &address.fixed);
        let opcode = function.opcode(user.inst);
        let stated_align = match (memory, lanes) {
            (_, Lanes::Pair { first, second, len }) if second != first + i64::from(len) => 1,
            ([only], _) if only.size == Some(lanes.count()) || !matches!(lanes, Lanes::Pair { .. }) => {
                only.align.min(64)
            }
            _ => 1,
        };
        let spaces = memory.iter().fold(Spaces::NONE, |spaces, operand| spaces.with(Spaces::of(opcode, operand)));
        let misaligned_lds_fails = target.has(Features::LDS_MISALIGNED_BUG) && !target.has(Features::CU_MODE);
        let needed_align = match (space, cells) {
            (Space::Buffer, Cells::Typed(1 | 2)) => len.min(4),
            (Space::Image | Space::Buffer, _) => 1,
            (Space::Lds, _) => len.next_power_of_two(),
            (Space::Flat, _) if spaces.has(Spaces::LOCAL) && misaligned_lds_fails => len.next_power_of_two(),
            _ => len.min(4),
        };
        Transfer {
            inst: user.inst,
            at: *user.at,
            space,
            place,
            settings,
            source: model.terms.op(Op::Source, [place, settings, ZERO]),
            base: address.base.unwrap_or(UNDEF),
            lanes,
            cells,
            store: false,
            scalar: request.scalar,
            generic_bits: request
                .access
                .is_none()
                .then(|| self.size(&function.defs(user.inst)[0]).map_or(0, |size| size.bits)),
            free: false,
            flags: memory.iter().map(|operand| operand.flags).reduce(MemFlags::only).unwrap_or_default(),
            spaces,
            stated_align: stated_align as u8,
            needed_align: needed_align as u8,
            address_lanes: model.derived(ZERO, &address.read).lanes,
            data: 0,
        }
    }

    fn read_data(
        &mut self,
        model: &mut Model<'a>,
        request: &Request<'_, 'a>,
        transfer: &mut Transfer,
        user: User,
    ) -> Checked<bool> {
        let mut data = Values::new();
        for operand in request.access.into_iter().flat_map(|access| access.operands(Field::Data)) {
            let Some(size) = self.size(operand) else { return Ok(false) };
            self.read(model, operand, size.dwords(), user, &mut data)?;
        }
        let cells: u32 = transfer.cell_runs().iter().map(|&(_, count)| count).sum();
        // With equal offsets, a write2 does not act like two writes.
        let collides = matches!(transfer.lanes, Lanes::Pair { first, second, .. } if first == second);
        transfer.data = self.values.len() as u32;
        self.values.extend_from_slice(&data);
        Ok(data.len() as u32 == cells.div_ceil(4) && !collides && !matches!(transfer.cells, Cells::Registers(_)))
    }

    fn define_result(
        &mut self,
        model: &mut Model<'a>,
        request: &Request,
        transfer: &Transfer,
        address: &Address,
    ) -> bool {
        let [result] = self.code.function.defs(transfer.inst) else { return false };
        let (Some(reg), Some(size)) = (result.reg(), self.size(result)) else { return false };
        let origin = if transfer.flags.has(MemFlags::INVARIANT) {
            transfer.source
        } else {
            let read = Node::Read(self.is_after, self.transfers.len() as u32, transfer.source);
            model.terms.atom(read, model.flow.cfg.rank(transfer.at.block), true)
        };
        let mut value = Value { lanes: transfer.at.state.exec, ..model.derived(ZERO, &address.read) };
        // A generic load may yet be selected as a vector load, which needs an active lane.
        let may_idle = request.access.is_none() && !model.flow.states.execs.is_above(ENTRY_EXEC, value.lanes);
        if transfer.scalar && !may_idle {
            value.lanes = transfer.address_lanes;
        } else if !transfer.scalar && model.terms[origin].uniform {
            // All lanes of one iteration read the same, but those of another need not.
            value.latch = value.latch.max(model.flow.loop_varying(model.terms[origin].born, transfer.at.block));
        }
        let terms = &mut model.terms;
        let (mut dwords, mut bytes) = (SmallVec::<[Term; 16]>::new(), SmallVec::<[Term; 8]>::new());
        for (first, count) in transfer.cell_runs() {
            let cells = first..first + i64::from(count);
            if count >= 4 {
                dwords.extend(cells.step_by(4).map(|cell| terms.make(Node::Word(origin, cell))));
            } else {
                bytes.extend(cells.map(|cell| terms.make(Node::Cell(origin, cell))));
            }
        }
        dwords.extend(bytes.chunks(4).map(|low| terms.extend(low, request.fill)));
        if size.bits < 32 {
            dwords[0] = terms.slice(dwords[0], 0..usize::from(size.bits.div_ceil(8)), Fill::Undef);
        }
        let fits = dwords.len() == size.dwords() && size.scalar == transfer.scalar;
        if fits {
            self.define_values(
                reg,
                transfer.inst,
                transfer.at.block,
                dwords.into_iter().map(|term| Value { term, ..value }),
            );
        }
        fits
    }
}
