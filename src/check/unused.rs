//! Results that nothing reads. Small tests are often written that way, so they must survive too.

use rustc_hash::FxHashMap;

use super::finding::{Checked, Failure};
use super::masks::ALL_LANES;
use super::pairing::{Pair, Subject};
use super::side::{Content, Side, Value};
use super::terms::{Terms, mix};
use crate::mir::RegId;

fn values<'s>(side: &'s Side, reg: RegId, dwords: usize) -> Option<&'s [Value]> {
    let Content::Values(first) = side.slots[reg.index()].content else { return None };
    side.values.get(first as usize..first as usize + dwords)
}

/// The shape of the first byte of each dword, which is defined even where the rest is not.
fn shape(terms: &mut Terms, values: &[Value]) -> u64 {
    values.iter().fold(0, |shape, value| {
        let first = terms.bytes(value.term)[0];
        mix(shape, terms[first].shape)
    })
}

impl Pair<'_> {
    /// Finds, for each unused result of a load, a register that has its value.
    pub fn keep_unused_results(&mut self) -> Checked {
        let (first, second) = (self.before.code.function, self.after.code.function);
        let loads = self.before.transfers.iter().filter(|access| access.free && !access.store);
        let results = loads.filter_map(|load| Some((load.inst, first.defs(load.inst).first()?.reg()?)));
        let unused: Vec<_> = results.filter(|(_, reg)| !self.before.slots[reg.index()].used).collect();
        if unused.is_empty() {
            return Ok(());
        }
        // Names do not survive llc's renumbering, so they only break ties and explain failures.
        let mut by_name = FxHashMap::default();
        let mut by_shape: FxHashMap<u64, Vec<RegId>> = FxHashMap::default();
        for reg in second.inst_ids().rev().filter_map(|inst| second.defs(inst).first()?.reg()) {
            let dwords = self.after.size_of(reg).map_or(0, |size| size.dwords());
            if let Some(values) = values(&self.after, reg, dwords) {
                let shape = shape(&mut self.model.terms, values);
                by_name.insert(self.after.name_of(reg), (reg, dwords, shape));
                if !self.after.slots[reg.index()].used {
                    by_shape.entry(shape).or_default().push(reg);
                }
            }
        }
        let mut unused = unused;
        unused.sort_unstable();
        let same_numbering = unused.iter().all(|&(_, reg)| {
            let dwords = self.before.size_of(reg).map_or(0, |size| size.dwords());
            let shape = values(&self.before, reg, dwords).map(|values| shape(&mut self.model.terms, values));
            by_name.get(self.before.name_of(reg)).map(|found| found.2) == shape
        });
        for (inst, reg) in unused {
            let dwords = self.before.size_of(reg).map_or(0, |size| size.dwords());
            let old = values(&self.before, reg, dwords).unwrap_or_default().to_vec();
            let alike = by_shape.get_mut(&shape(&mut self.model.terms, &old)).filter(|_| !same_numbering);
            let alike = alike.map(|regs| if regs.len() > 1 { regs.pop().unwrap_or(reg) } else { regs[0] });
            let named = by_name.get(self.before.name_of(reg)).filter(|found| found.1 == dwords).map(|found| found.0);
            let Some((twin, new)) =
                alike.or(named).and_then(|twin| Some((twin, values(&self.after, twin, dwords)?.to_vec())))
            else {
                return Err(
                    Failure::unknown("no register of the second function has this unused result").at(inst, None)
                );
            };
            for (dword, (old, new)) in old.into_iter().zip(new).enumerate() {
                let users = [Some(inst), second.reg(twin).def];
                self.require([old, new], ALL_LANES, users, Subject::Operand(0, dword as u8))?;
            }
        }
        Ok(())
    }
}
