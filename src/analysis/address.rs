//! Addresses as a base and a constant.
//!
//! A constant leaves the base only where the hardware's own addition gives the same address:
//! always for 64 bits and for LDS, which wrap alike, and otherwise when nothing wraps.

use smallvec::SmallVec;

use super::value::Value;
use super::{Atom, Facts, Site};
use crate::isa::{Access, Bank, Family, Field};
use crate::mir::{InstId, Operand, Physical, Point};

/// How many additions are looked through.
const MAX_ADDITIONS: usize = 6;
/// Larger constants stay in the base, so that sums of offsets cannot overflow.
const MAX_CONSTANT: u64 = 1 << 38;

/// The register part of an address, less its constants.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Address {
    /// The dwords of all address operands, in operand order.
    pub atoms: SmallVec<[Atom; 4]>,
    /// A constant whose addition may wrap. It is part of the base, though no atom holds it.
    pub wrapping: u32,
}

/// A 32-bit addition of a constant.
struct Sum {
    base: Atom,
    constant: u32,
    /// Whether a flag says that it does not wrap.
    is_promised: bool,
}

/// How the constants in one operand may be moved into the immediate.
enum Folding {
    Never,
    Wrapping32,
    Exact32,
    /// The hardware extends its sign.
    Signed32,
    Wide,
}

impl Facts<'_> {
    /// The base of `access`, and the constant that its registers add to it.
    pub(super) fn address(&self, access: &Access, here: Point) -> Option<(Address, i64)> {
        let (mut address, mut constant) = (Address::default(), 0);
        for (field, operand) in access.fields().filter(|(field, _)| field.is_address()) {
            let mut value = self.value(operand, here)?;
            constant += match (self.folding(access, field), value.as_mut_slice()) {
                (Folding::Wrapping32, [atom]) => i64::from(self.peel_wrapping(atom, here, |_| true) as i32),
                (Folding::Exact32, [atom]) => self.peel_exact(atom, &mut address.wrapping, here),
                (Folding::Signed32, [atom]) if self.bits(*atom, here).max <= i32::MAX as u32 => {
                    self.peel_exact(atom, &mut address.wrapping, here)
                }
                // A 32-bit constant pointer, whose high half is fixed.
                (Folding::Wide, [low, Atom::Const(_)]) if access.form.tail == "_IMM" => {
                    self.peel_exact(low, &mut address.wrapping, here)
                }
                (Folding::Wide, [_, _]) => self.peel_wide(&mut value, here),
                _ => 0,
            };
            address.atoms.extend(value);
        }
        Some((address, constant))
    }

    fn folding(&self, access: &Access, field: Field) -> Folding {
        let form = &access.form;
        match (form.family, field) {
            (Family::Scalar | Family::ScalarBuffer, Field::SOffset) => Folding::Exact32,
            (Family::Global, Field::VAddr) if form.tail == "_SADDR" => {
                if self.code.target.has_signed_vector_offsets() {
                    Folding::Signed32
                } else {
                    Folding::Exact32
                }
            }
            (Family::Scalar | Family::Global, Field::SBase | Field::VAddr) => Folding::Wide,
            (Family::Buffer | Family::TypedBuffer, Field::VAddr) if form.has_mode("_OFFEN") => Folding::Exact32,
            (Family::Buffer, Field::VAddr) if form.has_mode("_ADDR64") => Folding::Wide,
            // GFX6 rejects a negative base whatever the offset.
            (Family::Lds, Field::VAddr) if self.code.target.generation() >= 7 => Folding::Wrapping32,
            _ => Folding::Never,
        }
    }

    /// The inputs of `def` as a register of `result`'s bank and a constant.
    fn register_and_constant(&self, result: Atom, def: InstId, user: Point) -> Option<(Atom, u32)> {
        let [a, b, ..] = self.function().inputs(def) else { return None };
        match (self.atom(a, 0, user)?, self.atom(b, 0, user)?) {
            (base, Atom::Const(constant)) | (Atom::Const(constant), base) if self.bank(base) == self.bank(result) => {
                Some((base, constant))
            }
            _ => None,
        }
    }

    fn is_unclamped(&self, def: InstId, operands: usize) -> bool {
        self.function().inputs(def).get(operands).is_none_or(|clamp| clamp.imm() == Some(0))
    }

    /// `atom` as a base and a constant.
    fn sum(&self, atom: Atom, user: Point) -> Option<Sum> {
        if let Atom::Const(constant @ 1..) = atom {
            return Some(Sum { base: Atom::Const(0), constant, is_promised: false });
        }
        let (function, def) = (self.function(), self.definition(atom, user)?);
        let operands = || self.register_and_constant(atom, def, user).filter(|_| self.is_unclamped(def, 2));
        let is_promised = function.inst(def).no_unsigned_wrap;
        let (base, constant) =
            match function.opcode(def) {
                "S_ADD_I32" | "S_ADD_U32" | "V_ADD_U32_e32" | "V_ADD_U32_e64" | "V_ADD_CO_U32_e32"
                | "V_ADD_CO_U32_e64" => operands()?,
                "S_OR_B32" | "V_OR_B32_e32" | "V_OR_B32_e64" => operands()
                    .filter(|&(base, constant)| is_promised || constant <= self.bits(base, user).low_mask())?,
                // Selection turns the addition of -17 to -64 into these. Their `nuw` promises something else.
                "S_SUB_I32" | "V_SUB_U32_e32" | "V_SUB_U32_e64" => {
                    let (base, constant) = operands()?;
                    let is_minuend = self.atom(function.inputs(def).first()?, 0, user)? == base;
                    return is_minuend.then_some(Sum { base, constant: constant.wrapping_neg(), is_promised: false });
                }
                _ => return None,
            };
        Some(Sum { base, constant, is_promised })
    }

    /// Takes the constants of the sums that pass `accept` out of `atom`, and adds them up as the hardware does.
    fn peel_wrapping(&self, atom: &mut Atom, user: Point, accept: fn(&Sum) -> bool) -> u32 {
        let mut total = 0u32;
        for _ in 0..MAX_ADDITIONS {
            let Some(sum) = self.sum(*atom, user).filter(accept) else { break };
            (*atom, total) = (sum.base, total.wrapping_add(sum.constant));
        }
        total
    }

    fn peel_exact(&self, atom: &mut Atom, wrapping: &mut u32, user: Point) -> i64 {
        let mut total = 0;
        for _ in 0..MAX_ADDITIONS {
            let Some(Sum { base, constant, is_promised }) = self.sum(*atom, user) else { break };
            if !is_promised && !self.bits(base, user).can_add(constant) {
                // Additions that may wrap are one addition to the value that they start from.
                let constant = self.peel_wrapping(atom, user, |sum| !sum.is_promised);
                let bits = self.bits(*atom, user);
                // Below that value's alignment nothing carries, even if the rest wraps.
                let carrying = constant & !bits.low_mask();
                *wrapping = if bits.can_add(carrying) { 0 } else { carrying };
                return total + i64::from(constant - *wrapping);
            }
            (*atom, total) = (base, total + i64::from(constant));
        }
        total
    }

    pub(super) fn peel_wide(&self, value: &mut Value, user: Point) -> i64 {
        let mut total = 0;
        for _ in 0..MAX_ADDITIONS {
            let sum = self.carried_sum(value[0], value[1], user).or_else(|| self.pseudo_sum(value[0], value[1], user));
            let Some((base, constant)) = sum.filter(|(_, constant)| constant.unsigned_abs() < MAX_CONSTANT) else {
                break;
            };
            (*value, total) = (Value::from_slice(&base), total + constant);
        }
        total
    }

    /// An add and the add-with-carry that takes its carry.
    fn carried_sum(&self, low: Atom, high: Atom, user: Point) -> Option<([Atom; 2], i64)> {
        let function = self.function();
        let (add, carry) = (self.definition(low, user)?, self.definition(high, user)?);
        let linked = match (function.opcode(add), function.opcode(carry)) {
            ("S_ADD_U32", "S_ADDC_U32") => {
                let writes_scc =
                    |inst| function.operands(inst).iter().any(|op| op.is_def() && op.physical() == Some(Physical::Scc));
                let earlier =
                    (function.blocks[function.inst(carry).block.index()].insts.start..carry.0).rev().map(InstId);
                earlier.take(16).find(|&inst| writes_scc(inst)) == Some(add)
            }
            ("V_ADD_CO_U32_e64", "V_ADDC_U32_e64") => {
                let carry_out = function.defs(add).get(1).and_then(Operand::reg)?;
                function.inputs(carry).get(2)?.reg() == Some(carry_out)
                    && self.is_unclamped(add, 2)
                    && self.is_unclamped(carry, 3)
            }
            _ => false,
        };
        let (base_low, constant_low) = self.register_and_constant(low, add, user).filter(|_| linked)?;
        let (base_high, constant_high) = self.register_and_constant(high, carry, user)?;
        Some(([base_low, base_high], i64::from(constant_high) << 32 | i64::from(constant_low)))
    }

    /// One instruction that adds 64 bits.
    fn pseudo_sum(&self, low: Atom, high: Atom, user: Point) -> Option<([Atom; 2], i64)> {
        let Atom::Reg(reg, 0) = low else { return None };
        let def = self.definition(low, user).filter(|_| high == Atom::Reg(reg, 1))?;
        let (a, b) = match (self.function().opcode(def), self.function().inputs(def)) {
            ("S_ADD_U64_PSEUDO" | "V_ADD_U64_PSEUDO", [a, b]) => (a, b),
            ("S_ADD_U64", [a, b]) if b.imm().or(a.imm()).is_none_or(|literal| (-16..1 << 31).contains(&literal)) => {
                (a, b)
            }
            ("V_LSHL_ADD_U64_e64", [a, shift, b]) if shift.imm() == Some(0) => (a, b),
            _ => return None,
        };
        let halves = |operand| Some([self.atom(operand, 0, user)?, self.atom(operand, 1, user)?]);
        match (halves(a)?, halves(b)?) {
            (base, [Atom::Const(constant_low), Atom::Const(constant_high)])
            | ([Atom::Const(constant_low), Atom::Const(constant_high)], base)
                if base.iter().all(|&atom| self.bank(atom) == self.bank(low)) =>
            {
                Some((base, i64::from(constant_high) << 32 | i64::from(constant_low)))
            }
            _ => None,
        }
    }

    /// Whether the address register of `site` is a sum that nothing else uses.
    pub fn has_own_addition(&self, site: &Site) -> bool {
        let register = site.access.operand(Field::VAddr).and_then(Operand::reg);
        site.register_offset() != 0 && register.is_some_and(|reg| self.uses.real(self.function(), reg).nth(1).is_none())
    }

    /// The scalar base and the constant of a global access whose lanes all use one address.
    pub(super) fn uniform_address(&self, access: &Access, here: Point) -> Option<(Address, i64)> {
        let vector = self.value(access.operand(Field::VAddr)?, here)?;
        let (mut base, offset) = match (access.operand(Field::SBase), vector.as_slice()) {
            (Some(scalar), &[Atom::Const(offset)]) => (self.value(scalar, here)?, offset),
            (None, halves) => {
                let in_this_loop =
                    |atom| Some(self.cfg.innermost_loop(self.function().inst(self.definition(atom, here)?).block));
                let scalar = |&atom| {
                    self.copied_from(atom, here)
                        .filter(|_| in_this_loop(atom) == Some(self.cfg.innermost_loop(here.block)))
                };
                let base: Value = halves.iter().map(scalar).collect::<Option<_>>()?;
                (base.iter().all(|&atom| self.bank(atom) == Some(Bank::Scalar)).then_some(base)?, 0)
            }
            _ => return None,
        };
        let constant = (base.len() == 2).then(|| self.peel_wide(&mut base, here))?;
        let is_negative = self.code.target.has_signed_vector_offsets() && offset > i32::MAX as u32;
        (!is_negative).then(|| (Address { atoms: base, wrapping: 0 }, constant + i64::from(offset)))
    }
}
