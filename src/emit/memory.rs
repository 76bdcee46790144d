//! The memory operand of a new access. It claims only what holds for all its bytes.

use std::fmt::Write;

use crate::analysis::Facts;
use crate::diagnostic::Span;
use crate::extract::Planned;
use crate::isa::{Family, Lanes};
use crate::mir::{MemFlags, MemOperand, Provenance};

/// The text after `::`, and the alignment that it states.
pub fn describe(facts: &Facts, planned: &Planned) -> Option<(String, u32)> {
    let function = facts.function();
    let mut members: Vec<(Lanes, &MemOperand)> = planned
        .served
        .iter()
        .map(|served| Some((served.site.lanes, served.site.memory(function)?)))
        .collect::<Option<_>>()?;
    members.sort_by_key(|(lanes, _)| lanes.start());
    let (lowest_lanes, lowest) = members[0];
    if let Lanes::Pair { .. } = planned.lanes {
        members.dedup_by_key(|(lanes, _)| *lanes);
        if planned.lanes.runs().eq(members.iter().flat_map(|(lanes, _)| lanes.runs()))
            && planned.served.iter().all(|served| served.site.memory_flags(function) == lowest.flags)
        {
            return Some((
                members.iter().map(|(_, memory)| function.slice(memory.span)).collect::<Vec<_>>().join(", "),
                lowest.align,
            ));
        }
    }
    let family = planned.form.family;
    let reach = members
        .iter()
        .fold(planned.lanes.start(), |end, (lanes, _)| if lanes.start() <= end { end.max(lanes.end()) } else { end });
    let is_exact = matches!(planned.lanes, Lanes::Bytes { .. }) && reach >= planned.lanes.end();
    let mut flags =
        planned.served.iter().fold(lowest.flags, |flags, served| flags.only(served.site.memory_flags(function)));
    // What a load in a branch promises may hold only there.
    let all_run = || planned.served.iter().all(|served| facts.is_certain(planned.place, served.site.here));
    if planned.is_dereferenceable {
        flags = flags.with(MemFlags::DEREFERENCEABLE);
    } else if !(matches!(family, Family::ScalarBuffer | Family::Image) || (is_exact && all_run())) {
        flags = flags.without(MemFlags::DEREFERENCEABLE);
    }
    let bytes = match planned.lanes {
        Lanes::Channels(_) => planned.lanes.count() * if planned.form.d16 { 2 } else { 4 },
        lanes => lanes.count(),
    };

    let mut text = String::from("(");
    for (_, keyword) in MemFlags::KEYWORDS.iter().filter(|(flag, _)| flags.has(*flag)) {
        text.extend([keyword, " "]);
    }
    text.push_str(if planned.form.store { "store " } else { "load " });
    let _ = if lowest.size_in_bytes { write!(text, "{bytes}") } else { write!(text, "(s{})", 8 * bytes) };

    let origin = function.provenance(lowest);
    let shared = |field: fn(&Provenance) -> Span| {
        let node = function.slice(field(origin));
        Some(node).filter(|_| {
            !node.is_empty()
                && members.iter().all(|(_, memory)| function.slice(field(function.provenance(memory))) == node)
        })
    };
    let mut align =
        if family == Family::Image { members.iter().map(|(_, memory)| memory.align).min()? } else { planned.align };
    // Constant memory is a part of global memory, which is a part of flat memory.
    let spaces =
        || planned.served.iter().filter_map(|served| served.site.memory(function)).map(|memory| memory.address_space);
    let address_space = spaces().filter(|space| !matches!(space, 4 | 6)).min().unwrap_or(lowest.address_space);
    // Neighbours in LDS or on the stack may belong to different objects, and a pair has a gap.
    let names_object = match family {
        Family::Lds | Family::Scratch => is_exact && shared(|memory| memory.pointer).is_some(),
        _ => !origin.pointer.is_empty() && address_space == lowest.address_space,
    };
    // All accesses of a descriptor have one offset from it; another would make this seem apart from them.
    let offset = origin.offset.wrapping_add(if family == Family::Image || address_space == 8 {
        0
    } else {
        planned.lanes.start() - lowest_lanes.start()
    });
    // LLVM's alias queries assume that no offset is negative. An operand cannot be more aligned
    // than its offset, and the alignment matters more than the name.
    if names_object && offset >= 0 && (offset.trailing_zeros() >= align.min(bytes).ilog2()) {
        align = align.min(1 << offset.trailing_zeros().min(30));
        let _ =
            write!(text, " {} {}", if planned.form.store { "into" } else { "from" }, function.slice(origin.pointer));
        if offset != 0 {
            let _ = write!(text, " + {offset}");
        }
    }
    if align != bytes {
        let _ = write!(text, ", align {align}");
    }
    let metadata = [
        ("!tbaa", shared(|memory| memory.tbaa)),
        ("!alias.scope", shared(|memory| memory.alias_scope)),
        ("!noalias", shared(|memory| memory.noalias)),
    ];
    for (kind, node) in metadata.into_iter().filter(|_| is_exact || family == Family::Image) {
        text.extend(node.into_iter().flat_map(|node| [", ", kind, " ", node]));
    }
    if address_space != 0 {
        let _ = write!(text, ", addrspace {address_space}");
    }
    Some((text + ")", align))
}
