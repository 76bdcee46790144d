//! Which scalar loads of a kernel's assembly read its arguments.
//!
//! The segment's address is followed from its user SGPRs through moves, additions and spills, along
//! the first path that reaches each label. An address that only some paths bring there is rare.

use rustc_hash::FxHashMap;

use super::assembly::Instruction;

/// Where the low half of the address is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place<'a> {
    Sgpr(u32),
    Lane { vgpr: &'a str, lane: &'a str },
}

/// The number of loads in `code` through the kernel-argument pointer that `interface` declares.
pub(super) fn count(code: &[Instruction], interface: &[String]) -> u64 {
    let is_enabled = |name| interface.iter().any(|line| line.contains(name) && line.ends_with(" 1"));
    if !is_enabled("kernarg_segment_ptr") {
        return 0;
    }
    let earlier = [("private_segment_buffer", 4), ("dispatch_ptr", 2), ("queue_ptr", 2)];
    let first = earlier.into_iter().filter(|&(name, _)| is_enabled(name)).map(|(_, sgprs)| sgprs).sum();
    let labels: FxHashMap<&str, usize> =
        code.iter().enumerate().filter_map(|(index, line)| Some((line.label()?, index))).collect();

    let mut loads = 0;
    let mut visited = vec![false; code.len()];
    let mut pending = vec![(0, vec![Place::Sgpr(first)])];
    while let Some((start, mut places)) = pending.pop() {
        for (line, seen) in code.iter().zip(&mut visited).skip(start) {
            if std::mem::replace(seen, true) {
                break;
            }
            let reads_address =
                sgprs(line.operand(1)).is_some_and(|source| places.contains(&Place::Sgpr(source.start)));
            loads += u64::from(line.mnemonic.starts_with("s_load_") && reads_address);
            follow(line, reads_address, &mut places);
            pending.extend(labels.get(line.operand(0)).map(|&target| (target, places.clone())));
            if matches!(line.mnemonic, "s_branch" | "s_endpgm") {
                break;
            }
        }
    }
    loads
}

fn follow<'a>(line: &Instruction<'a>, reads_address: bool, places: &mut Vec<Place<'a>>) {
    let mnemonic = line.mnemonic;
    let lane = |vgpr| Place::Lane { vgpr: line.operand(vgpr), lane: line.operand(2) };
    if mnemonic == "v_writelane_b32" {
        places.retain(|&place| place != lane(0));
        places.extend(reads_address.then(|| lane(0)));
    }
    let only_reads = ["s_cmp", "s_bitcmp"].iter().any(|prefix| mnemonic.starts_with(prefix));
    let Some(written) = sgprs(line.operand(0)).filter(|_| !only_reads) else { return };
    let passes_it_on = match mnemonic {
        "v_readlane_b32" => places.contains(&lane(1)),
        _ => reads_address && (mnemonic.starts_with("s_mov_") || mnemonic.starts_with("s_add_")),
    };
    places.retain(|place| !matches!(place, Place::Sgpr(number) if written.contains(number)));
    places.extend(passes_it_on.then_some(Place::Sgpr(written.start)));
}

/// The registers of `s4` or `s[4:7]`.
fn sgprs(operand: &str) -> Option<std::ops::Range<u32>> {
    let numbers = operand.strip_prefix('s')?.trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    Some(first.parse().ok()?..last.parse::<u32>().ok()?.saturating_add(1))
}
