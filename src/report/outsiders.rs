//! Accesses that never meet in an e-graph: the excluded ones, and neighbours whose flags differ.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::listing::Listing;
use super::model::{Exclusion, NearMiss, Obstacle};
use crate::analysis::{Facts, Site, Source};
use crate::isa::{Field, defect};
use crate::mir::MemFlags;

/// Accesses with more bytes between them are not neighbours.
const MAX_GAP: i64 = 16;

pub fn excluded(listing: Listing, facts: &Facts) -> Vec<Exclusion> {
    let exclusion = |inst| {
        let (phrase, defect) = match facts.site_at(inst) {
            Some(site) => (site.exclusion?, defect(&facts.code, &site.access)),
            None if listing.function.memory(inst).is_empty() => return None,
            None => ("is of a kind that egmerge does not merge", None),
        };
        let (instruction, ill_formed) = (listing.instruction(inst), defect.is_some());
        Some(Exclusion { instruction, ill_formed, reason: defect.unwrap_or(format!("it {phrase}")) })
    };
    listing.function.inst_ids().filter_map(exclusion).collect()
}

/// Neighbours at one base whose sources differ all the same.
pub fn flag_misses(listing: Listing, facts: &Facts) -> Vec<NearMiss> {
    let mut by_base = IndexMap::<_, Vec<&Site>, FxBuildHasher>::default();
    for site in facts.sites.iter().filter(|site| site.exclusion.is_none()) {
        let Source { address, form, .. } = &facts.sources[site.source];
        by_base.entry((address, form.family, form.store)).or_default().push(site);
    }
    let mut misses = Vec::new();
    for mut sites in by_base.into_values() {
        sites.sort_by_key(|site| site.lanes.start());
        for pair in sites.windows(2) {
            let (lo, hi) = (pair[0], pair[1]);
            if lo.source != hi.source && hi.lanes.start() - lo.lanes.end() < MAX_GAP {
                let message =
                    format!("they differ in {}", differences(&facts.sources[lo.source], &facts.sources[hi.source]));
                misses.push(NearMiss::between(listing, Obstacle::Flags, hi, Some(lo), message));
            }
        }
    }
    misses
}

fn differences(a: &Source, b: &Source) -> String {
    let only_in = |a: &Source, b: &Source| -> Vec<Field> {
        a.flags.iter().filter(|flag| !b.flags.contains(flag)).map(|&(field, _)| field).collect()
    };
    let field_name = |field: Field| match field {
        Field::Cpol => "the cache policy".into(),
        _ => format!("`{field:?}`").to_lowercase(),
    };
    let fields: std::collections::BTreeSet<Field> = only_in(a, b).into_iter().chain(only_in(b, a)).collect();
    let keywords = MemFlags::KEYWORDS.into_iter().chain([(MemFlags::ATOMIC, "atomic")]);
    let keywords = keywords.filter(|&(flag, _)| a.memory_flags.has(flag) != b.memory_flags.has(flag));
    let others = [
        (a.memory_flags.has(MemFlags::UNKNOWN) != b.memory_flags.has(MemFlags::UNKNOWN), "a target flag"),
        ((a.form.head, a.form.tail) != (b.form.head, b.form.tail), "the opcode"),
        (a.form.element != b.form.element, "the format"),
        (a.spaces != b.spaces, "the address space"),
    ];
    let names: Vec<String> = (fields.into_iter().map(field_name))
        .chain(keywords.map(|(_, keyword)| format!("`{keyword}`")))
        .chain(others.into_iter().filter(|&(differs, _)| differs).map(|(_, name)| name.into()))
        .collect();
    names.join(" and ")
}
