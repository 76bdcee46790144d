//! The operands with which an instruction at some place can address given lanes.

use std::rc::Rc;

use smallvec::SmallVec;

use super::value::Value;
use super::{Atom, Role, Scope, Site};
use crate::isa::{Bank, Family, Lanes};
use crate::mir::{Operand, Point, RegId};

/// Where one address operand comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OperandSource {
    /// The template's operand, as written.
    Written,
    /// A register built from these dwords.
    Built(Box<[Atom]>),
    /// The same, with a constant added to the first dword by a new scalar instruction.
    Sum(Box<[Atom]>, u32),
}

/// The address operands of a new instruction.
#[derive(Clone, Debug)]
pub struct Addressing {
    /// The access whose operands serve as the template, by its index in the group.
    pub template: usize,
    /// One for each address operand.
    pub operands: SmallVec<[OperandSource; 2]>,
    /// A constant that a new instruction adds to the first of them.
    pub added: i64,
    /// What the registers then add to the source's base.
    pub register_offset: i64,
}

impl Addressing {
    /// Whether it takes a new addition.
    pub fn adds(&self) -> bool {
        self.added != 0 || matches!(self.operands.last(), Some(OperandSource::Sum(..)))
    }
}

impl Scope<'_, '_> {
    /// How to address `wide` at `place`, if registers are ready there and an offset fits.
    pub fn addressing(&self, wide: Lanes, place: Point) -> Option<Rc<Addressing>> {
        self.addressings.get((wide, place), || self.find_addressing(wide, place).map(Rc::new))
    }

    fn find_addressing(&self, wide: Lanes, place: Point) -> Option<Addressing> {
        let (group, target) = (self.group, &self.facts.code.target);
        let members = self.members(wide);
        let mut templates: SmallVec<[usize; 16]> =
            members.iter().map(|&piece| group.pieces[usize::from(piece)].site).collect();
        templates.dedup_by_key(|index| {
            (group.sites[*index].register_offset(), group.sites[*index].here.block, group.sites[*index].is_uniform)
        });
        let first = *templates.first()?;
        // The last resort: the operands of the access that stands there are always ready.
        templates.extend(group.site_index(place).filter(|_| group.source.form.has_implicit_derivatives()));
        if group.role == Role::Address {
            let anchor = wide.start() - target.global_offsets().start();
            return Some(Addressing { added: anchor, register_offset: anchor, ..self.on_base(first, place)? });
        }
        if !group.source.form.has_width(wide, target) {
            return None;
        }
        // The base itself lets the additions die, unless it takes a new move or addition.
        let is_in_no_register =
            group.source.address.atoms.contains(&Atom::Const(0)) || group.source.address.wrapping != 0;
        let on_base = || self.on_base(first, place).filter(|_| self.fits(wide, 0));
        let on_template = || {
            templates
                .iter()
                .filter(|&&index| self.fits(wide, group.sites[index].register_offset()))
                .find_map(|&index| self.on_template(index, place))
        };
        let direct = if is_in_no_register || group.sites[first].register_offset() == 0 {
            on_template().or_else(on_base)
        } else {
            on_base().or_else(on_template)
        };
        direct.or_else(|| self.rebased(wide, templates.iter().find_map(|&index| self.on_template(index, place))?))
    }

    /// Whether the immediate can hold `wide` when the registers add `register_offset`.
    fn fits(&self, wide: Lanes, register_offset: i64) -> bool {
        let form = &self.group.source.form;
        let relative = wide.shifted(-register_offset);
        let is_written = || {
            self.group.sites.iter().any(|site| {
                !site.is_uniform && site.register_offset() == register_offset && site.lanes.start() == wide.start()
            })
        };
        let allowed = match form.family {
            Family::Global if form.tail.is_empty() => true,
            // Several CPUs mishandle some flat and scratch offsets, so no new one is made.
            Family::Flat | Family::Scratch => is_written(),
            // The scalar unit drops the two low bits of each part of a dword address.
            Family::Scalar | Family::ScalarBuffer
                if wide.count() >= 4 && (relative.start() % 4 != 0 || register_offset % 4 != 0) =>
            {
                false
            }
            _ => relative.start() >= 0 || is_written(),
        };
        allowed && form.has_offset(relative, &self.facts.code.target, self.facts.dialect)
    }

    fn address_values<'t>(&'t self, site: &'t Site) -> impl Iterator<Item = (&'t Operand, Option<Value>)> {
        let operands = site.access.fields().filter(|(field, _)| field.is_address());
        operands.map(|(_, operand)| {
            let value = self.facts.value(operand, site.here);
            (operand, value.map(|value| value.into_iter().map(|atom| self.schedule.resolve(atom)).collect()))
        })
    }

    fn built(&self, site: &Site, value: &[Atom], place: Point) -> Option<OperandSource> {
        // An implicit operand that aligns the address would not follow it into a new register.
        if self.facts.function().implicit_operands(site.access.inst).iter().any(|operand| operand.reg().is_some()) {
            return None;
        }
        // Every access of the group reads the source's own atoms, in whatever lanes they were set.
        let is_shared = |atom: &Atom| self.group.source.address.atoms.contains(atom);
        let is_set =
            |atom: &Atom| is_shared(atom) || !matches!(*atom, Atom::Reg(reg, _) if !self.is_set_for(reg, place));
        // Derivatives read the quad's inactive lanes too, which a copy under a narrower EXEC would lose.
        let keeps_lanes = |atom: &Atom| match *atom {
            Atom::Reg(reg, _) if site.access.form.has_implicit_derivatives() => {
                self.vector_write(reg).is_none_or(|write| self.facts.exec.covers(self.facts.function(), place, write))
            }
            _ => true,
        };
        value
            .iter()
            .all(|atom| is_set(atom) && keeps_lanes(atom) && self.schedule.has_atom(self.facts, *atom, place))
            .then(|| OperandSource::Built(value.into()))
    }

    /// Where `reg` is written, unless it is a scalar, which all lanes share.
    fn vector_write(&self, reg: RegId) -> Option<Point> {
        let (facts, function) = (self.facts, self.facts.function());
        let def = function.definition(reg).filter(|_| facts.bank(Atom::Reg(reg, 0)) != Some(Bank::Scalar))?;
        Some(Point::before(function, def))
    }

    /// Whether `reg` was written in every lane that runs at `place`.
    fn is_set_for(&self, reg: RegId, place: Point) -> bool {
        self.vector_write(reg).is_none_or(|write| self.facts.exec.covers(self.facts.function(), write, place))
    }

    /// Whether `operand` of `site` can be read at `place`, and holds its value for the lanes there.
    fn is_ready(&self, site: &Site, operand: &Operand, place: Point) -> bool {
        let same_lanes = self.facts.exec.covers(self.facts.function(), site.here, place)
            || operand.reg().is_none_or(|reg| self.is_set_for(reg, place));
        same_lanes && self.schedule.has_operand(self.facts, operand, place)
    }

    /// With the registers of one access, or copies of their values.
    fn on_template(&self, template: usize, place: Point) -> Option<Addressing> {
        let site = Some(self.group.sites[template]).filter(|site| !site.is_uniform)?;
        let mut written = site.access.fields().filter(|(field, _)| field.is_address());
        let operands = if written.clone().all(|(_, operand)| self.is_ready(site, operand, place)) {
            written.by_ref().map(|_| OperandSource::Written).collect()
        } else {
            let source = |(operand, value): (_, Option<Value>)| {
                if self.is_ready(site, operand, place) {
                    Some(OperandSource::Written)
                } else {
                    self.built(site, &value?, place)
                }
            };
            self.address_values(site).map(source).collect::<Option<_>>()?
        };
        Some(Addressing { template, operands, added: 0, register_offset: site.register_offset() })
    }

    /// With the source's base, to which the registers add nothing.
    fn on_base(&self, template: usize, place: Point) -> Option<Addressing> {
        let (site, address) = (self.group.sites[template], &self.group.source.address);
        let can_add = || self.group.source.form.family.is_scalar() && self.facts.is_scc_dead(place);
        let mut rest = Some(address.atoms.as_slice()).filter(|_| address.wrapping == 0 || can_add())?;
        let operands = if site.is_uniform {
            [self.built(site, rest, place)?].into_iter().collect()
        } else {
            let source = |(operand, value): (&Operand, Option<Value>)| {
                let value = value?;
                let base = rest.split_off(..value.len())?;
                // What may wrap is the last operand of a scalar load: its offset, or else its pointer.
                if address.wrapping != 0 && rest.is_empty() {
                    self.built(site, base, place).map(|_| OperandSource::Sum(base.into(), address.wrapping))
                } else if value.as_slice() == base && self.is_ready(site, operand, place) {
                    Some(OperandSource::Written)
                } else {
                    operand.reg().and_then(|_| self.built(site, base, place))
                }
            };
            self.address_values(site).map(source).collect::<Option<_>>()?
        };
        Some(Addressing { template, operands, added: 0, register_offset: 0 })
    }

    /// Moves the base of an LDS pair whose distance fits although its offsets do not.
    fn rebased(&self, wide: Lanes, near: Addressing) -> Option<Addressing> {
        let Lanes::Pair { first, .. } = wide else { return None };
        // The roundest base that works is the one that other pairs are most likely to share.
        let relative = first - near.register_offset;
        let added = (0..=16)
            .rev()
            .map(|bits| relative >> bits << bits)
            .find(|added| self.fits(wide, near.register_offset + added))?;
        (self.facts.code.target.generation() >= 7).then(|| Addressing {
            added,
            register_offset: near.register_offset + added,
            ..near
        })
    }
}
