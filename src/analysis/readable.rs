//! Which bytes exist at a place, and how they are aligned.
//!
//! An access is *certain* at a place if it has run, or is bound to, whenever the place is
//! reached. Only certain accesses testify: one in a branch may be guarded by a null check.

use std::cell::OnceCell;
use std::rc::Rc;

use super::windows::{covers, merged_runs};
use super::{Atom, Refusal, Scope, Site};
use crate::isa::{Family, Field, Lanes, Spaces};
use crate::mir::{MemFlags, OperandKind, Physical, Point};

/// A shorter hole between two mapped bytes lies on their pages.
const PAGE_BYTES: i64 = 4096;
/// No access is wider, so more alignment is of no use.
const MAX_ALIGN: u32 = 64;
/// The HSA ABI aligns the kernel-argument segment to this.
const KERNARG_ALIGN: u32 = 16;

/// What the input shows about a source at one place.
#[derive(Debug)]
pub(super) struct Known {
    /// What certain accesses read.
    certain: Vec<(i64, i64)>,
    /// What cannot fault.
    mapped: OnceCell<Vec<(i64, i64)>>,
    /// An offset from the base, and its alignment.
    anchor: (i64, u32),
}

impl Scope<'_, '_> {
    fn is_certain(&self, site: &Site, place: Point) -> bool {
        let (facts, function) = (self.facts, self.facts.function());
        let runs = match site.access.form.family {
            // With no lane active, a vector load reads nothing.
            _ if site.is_uniform => facts.exec.is_entry(function, site.here),
            Family::Scalar | Family::ScalarBuffer | Family::Generic => true,
            _ => facts.exec.covers(function, site.here, place),
        };
        // Before GFX9, M0 says where LDS ends.
        let has_same_limit = || facts.check_m0(site, place).is_ok();
        runs && !site.access.has_status() && facts.is_certain(place, site.here) && has_same_limit()
    }

    fn known(&self, place: Point) -> Rc<Known> {
        self.known.get(place, || {
            let mut anchor = (0, if self.kernarg_bytes().is_some() { KERNARG_ALIGN } else { 1 });
            let mut certain = Vec::with_capacity(self.group.sites.len());
            for site in &self.group.sites {
                let is_certain = self.is_certain(site, place);
                if is_certain {
                    site.lanes.runs().for_each(|run| certain.push(run));
                }
                let align = site.memory(self.facts.function()).map_or(1, |memory| memory.align.min(MAX_ALIGN));
                if align > anchor.1 && (is_certain || (site.here == place && self.is_promised(site, place))) {
                    anchor = (site.lanes.start(), align);
                }
            }
            Rc::new(Known { certain: merged_runs(certain), mapped: OnceCell::new(), anchor })
        })
    }

    /// Whether its bytes exist whenever `place` is reached. A pointer that the input loads only
    /// in a branch may be garbage on other paths.
    fn is_promised(&self, site: &Site, place: Point) -> bool {
        let (facts, function) = (self.facts, self.facts.function());
        let is_computed = |atom: &Atom| {
            let def = if let Atom::Reg(reg, _) = *atom { function.definition(reg) } else { None };
            def.is_none_or(|def| facts.is_certain(place, Point::before(function, def)))
        };
        self.group.source.form.family == Family::Scalar
            && site.memory_flags(function).has(MemFlags::DEREFERENCEABLE)
            && facts.sources[site.source].address.atoms.iter().all(is_computed)
    }

    fn mapped(&self, Known { certain, anchor, .. }: &Known, place: Point) -> Vec<(i64, i64)> {
        let everywhere = *self
            .promised_bytes
            .get_or_init(|| self.kernarg_bytes().or_else(|| self.argument_bytes()).filter(|&bytes| bytes > 0));
        let mut mapped = certain.clone();
        mapped.extend(everywhere.map(|bytes| (0, bytes)));
        mapped.extend(
            self.group.sites.iter().filter(|site| self.is_promised(site, place)).flat_map(|site| site.lanes.runs()),
        );
        mapped.extend(
            certain.windows(2).map(|pair| (pair[0].1, pair[1].0)).filter(|(start, end)| end - start < PAGE_BYTES),
        );
        if matches!(self.group.source.form.family, Family::Scalar | Family::Global | Family::Generic) {
            // An aligned block lies on one page.
            let down = |offset: i64| offset - (offset - anchor.0).rem_euclid(anchor.1.into());
            mapped.iter_mut().for_each(|run| *run = (down(run.0), down(run.1 - 1) + i64::from(anchor.1)));
        }
        merged_runs(mapped)
    }

    /// The physical register whose value on entry is `atom`, and the dword of it.
    fn incoming(&self, atom: Atom) -> Option<(&str, u8)> {
        let (function, Atom::Reg(reg, dword)) = (self.facts.function(), atom) else { return None };
        let def = function.definition(reg).filter(|&def| {
            function.opcode(def) == "COPY" && self.facts.events.first_sgpr_write.is_none_or(|write| def < write)
        })?;
        let OperandKind::Physical(Physical::Sgpr, name) = function.inputs(def).first()?.kind() else { return None };
        (function.inst(def).block.0 == 0).then(|| (function.slice(name), dword))
    }

    /// The two halves of the base of a scalar load without a register offset.
    fn scalar_base(&self) -> Option<[Atom; 2]> {
        let source = &self.group.source;
        source
            .address
            .atoms
            .as_slice()
            .try_into()
            .ok()
            .filter(|_| source.form.family == Family::Scalar && source.address.wrapping == 0)
    }

    /// The size of the kernel-argument segment, if the source is its pointer.
    pub fn kernarg_bytes(&self) -> Option<i64> {
        let (segment, base) = (self.facts.kernarg?, self.scalar_base()?);
        (base.map(|atom| self.incoming(atom)) == [Some((segment.pointer, 0)), Some((segment.pointer, 1))])
            .then_some(segment.bytes)
    }

    /// How many bytes exist, if the source is an argument with the `dereferenceable` attribute.
    fn argument_bytes(&self) -> Option<i64> {
        let (facts, [low, high]) = (self.facts, self.scalar_base()?);
        let high_bits = || facts.function().property("highBitsOf32BitAddress")?.parse().ok();
        let is_argument = self.incoming(low).is_some()
            && (high_bits().is_some_and(|bits| high == Atom::Const(bits)) || self.incoming(high).is_some());
        facts.code.ir_function.filter(|function| is_argument && function.has_dereferenceable_argument())?;
        let promise = |site: &&Site| {
            let bytes = facts.pointers().argument_promise(
                facts.function().slice(facts.function().provenance(site.memory(facts.function())?).pointer),
            )?;
            // Mesa promises all memory so that loads may be speculated. That is believed only
            // up to the last byte that the function itself reads.
            Some(i32::try_from(bytes).map_or(site.lanes.end(), i64::from))
        };
        self.group.sites.iter().filter_map(promise).max()
    }

    /// Whether reading `wide` at `place` cannot fault where the input does not.
    pub fn check_readable(&self, wide: Lanes, place: Point) -> Result<(), Refusal> {
        let known = self.known(place);
        if covers(&known.certain, wide) {
            return Ok(());
        }
        Refusal::unless(self.overfetch, "would read bytes that the input does not, which --no-overfetch forbids")?;
        let holds_narrow = || self.group.sites.iter().any(|site| site.lanes.count() < 4 && site.lanes.overlaps(wide));
        let exists = match self.group.source.form.family {
            // On the paths that read only a byte or a short there, the base may be odd.
            Family::Scalar if wide.count() >= 4 && self.alignment(wide.start(), place) < 4 && holds_narrow() => false,
            // Each dword and channel is checked on its own, given a descriptor in use.
            Family::Image => !known.certain.is_empty(),
            Family::ScalarBuffer if self.facts.code.target.guards_scalar_buffers() => {
                // A byte or a short shows that the descriptor is in use, but not that its base is aligned.
                known.certain.iter().any(|(start, end)| end - start >= 4)
                    || known.anchor.1 >= 4 && !known.certain.is_empty()
            }
            Family::Scalar | Family::ScalarBuffer | Family::Global | Family::Generic | Family::Buffer => {
                covers(known.mapped.get_or_init(|| self.mapped(&known, place)), wide)
            }
            _ => false,
        };
        Refusal::unless(exists, "would read bytes that are not known to exist")
    }

    /// The known alignment of the address `offset` bytes from the base.
    pub fn alignment(&self, offset: i64, place: Point) -> u32 {
        let (at, align) = self.known(place).anchor;
        1 << (i64::from(align) | (offset - at)).trailing_zeros()
    }

    /// Whether `wide` is as aligned as its instruction needs.
    pub fn check_aligned(&self, wide: Lanes, place: Point) -> Result<(), Refusal> {
        let (source, target) = (&self.group.source, &self.facts.code.target);
        let natural = wide.count().next_power_of_two();
        let needed = match (source.form.family, wide) {
            (_, Lanes::Pair { len, .. }) => len.into(),
            (Family::Lds, _) => natural,
            (Family::Flat, _) if source.spaces.has(Spaces::LOCAL) && target.needs_aligned_flat_lds() => natural,
            (Family::TypedBuffer, _) if source.form.element.is_some_and(|element| element.channel_bytes == 4) => 1,
            (Family::Flat | Family::Scratch | Family::TypedBuffer | Family::Scalar | Family::Generic, _) => {
                natural.min(4)
            }
            _ => 1,
        };
        Refusal::unless(
            wide.runs().all(|(start, _)| self.alignment(start, place) >= needed),
            "is not known to be aligned for the wider access",
        )
    }

    /// Whether the buffer's range check treats the lanes of `wide` as it did the narrow accesses.
    pub fn check_bounds(&self, wide: Lanes) -> Result<(), Refusal> {
        let agrees = self.assume_relaxed_bounds || self.bounds.get(wide, || self.bounds_agree(wide));
        Refusal::unless(agrees, "would be range-checked as a whole with its neighbour; --relaxed-bounds allows that")
    }

    fn bounds_agree(&self, wide: Lanes) -> bool {
        let form = &self.group.source.form;
        let typed = form.family == Family::TypedBuffer;
        let can_wrap = form.has_mode("_OFFEN") || form.has_mode("_BOTHEN");
        let touched = || self.group.sites.iter().filter(|site| site.lanes.overlaps(wide));
        let duplicates_only = || touched().all(|site| site.lanes == wide);
        self.facts.code.has_relaxed_bounds(typed)
            || (!typed
                && (!can_wrap || touched().map(|site| site.lanes).chain([wide]).all(|lanes| self.cannot_wrap(lanes))))
            || duplicates_only()
    }

    /// Whether the offset register plus the bytes of `wide` stay on one side of 2^32.
    fn cannot_wrap(&self, wide: Lanes) -> bool {
        let site = self.group.sites[0];
        let address = &self.facts.sources[site.source].address;
        let dword = usize::from(site.access.form.has_mode("_BOTHEN"));
        let Some(&offset) = address.atoms.get(dword).filter(|_| site.access.operand(Field::VAddr).is_some()) else {
            return false;
        };
        let bits = self.facts.bits(offset, site.here);
        let block = |byte: i64| byte | i64::from(bits.low_mask());
        block(wide.start()) == block(wide.end() - 1)
            || (address.wrapping == 0 && i64::from(bits.max) + wide.end() <= 1 << 32)
    }
}
