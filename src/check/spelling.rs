//! Comparing instructions as they are written, whatever llc's reprint does to them.

use super::finding::{Checked, Failure};
use crate::isa::is_debug;
use crate::mir::{Function, InstId, MemFlags, MemOperand, OperandFlags, OperandKind, Physical, RegId};

/// The flags that stand before an instruction's opcode.
pub(super) fn flags_of<'a>(function: &Function<'a>, inst: InstId) -> &'a str {
    let line = function.inst(inst);
    let start = function.defs(inst).last().map_or(line.line.start, |def| def.span().end);
    function.text[start as usize..line.opcode.start as usize].trim_ascii_start().trim_start_matches('=').trim_ascii()
}

/// llc reprints `%stack.0` as `%stack.0.name`.
pub(super) fn without_slot_name(text: &str) -> &str {
    let name =
        text.strip_prefix("%stack.").map_or("", |rest| rest.trim_start_matches(|digit: char| digit.is_ascii_digit()));
    &text[..text.len() - name.len()]
}

/// Compares all of two instructions with one opcode but the virtual registers that they name.
pub(super) fn compare_text(
    first: &Function,
    before: InstId,
    second: &Function,
    after: InstId,
    done: &[usize],
) -> Checked {
    let (old, new) = (first.operands(before), second.operands(after));
    if old.len() != new.len() || first.inst(before).bundled != second.inst(after).bundled {
        return Err(Failure::unknown("the instructions differ in their number of operands, or in being bundled"));
    }
    let kept = |flag| flags_of(first, before).split_ascii_whitespace().any(|old| old == flag);
    if let Some(flag) = flags_of(second, after).split_ascii_whitespace().find(|&flag| !kept(flag)) {
        return Err(Failure::unknown(format!("nothing in the first function justifies the flag `{flag}`")));
    }
    let roles = OperandFlags::DEF.with(OperandFlags::IMPLICIT).with(OperandFlags::EARLY_CLOBBER);
    for (index, (old, new)) in old.iter().zip(new).enumerate().filter(|(index, _)| !done.contains(index)) {
        let same = match (old.kind(), new.kind()) {
            (OperandKind::Virtual(was, _), OperandKind::Virtual(is, _)) if old.is_def() => {
                let types = [first.type_of(was), second.type_of(is)];
                // The narrower result of an extending load is the low half of the wider one.
                types[0] == types[1]
                    || (types == ["s16", "s32"]
                        && first.opcode(before).ends_with("EXTLOAD")
                        && matches!(first.memory(before), [memory] if suits_scalar_unit(memory)))
            }
            (OperandKind::Virtual(..), OperandKind::Virtual(..)) | (OperandKind::Block(_), OperandKind::Block(_)) => {
                true
            }
            // For wave32, llc reprints an implicit `$vcc` as `$vcc_lo`.
            (OperandKind::Physical(Physical::Vcc, _), OperandKind::Physical(Physical::Vcc, _))
                if old.flags.has(OperandFlags::IMPLICIT) =>
            {
                true
            }
            (OperandKind::Physical(_, old), OperandKind::Physical(_, new)) => first.slice(old) == second.slice(new),
            (OperandKind::Other, OperandKind::Other) => {
                without_slot_name(first.slice(old.span())) == without_slot_name(second.slice(new.span()))
            }
            (old, new) => old == new,
        };
        if !same || old.flags.only(roles) != new.flags.only(roles) {
            let message =
                format!("operand {index} was `{}` and is `{}`", first.slice(old.span()), second.slice(new.span()));
            let comparable = matches!(
                (old.kind(), new.kind()),
                (OperandKind::Imm(_), OperandKind::Imm(_)) | (OperandKind::Physical(..), OperandKind::Physical(..))
            );
            return Err(if comparable { Failure::refuted(message) } else { Failure::unknown(message) });
        }
    }
    let (old, new) = (first.memory(before), second.memory(after));
    let all = |test: fn(&Function, &MemOperand, &Function, &MemOperand) -> bool| {
        old.iter().zip(new).all(|(old, new)| test(first, old, second, new))
    };
    if old.len() != new.len() || !all(has_same_meaning) {
        return Err(Failure::refuted("the memory operands differ in their flags, size, ordering or address space"));
    }
    if !all(says_no_more) {
        return Err(Failure::unknown("a memory operand has a new pointer, offset or alignment"));
    }
    Ok(())
}

/// Whether a uniform load may be selected as a scalar one, as it is once its result fills a dword.
fn suits_scalar_unit(memory: &MemOperand) -> bool {
    let is_unwritten = memory.flags.has(MemFlags::INVARIANT.with(MemFlags::NO_CLOBBER));
    (matches!(memory.address_space, 4 | 6) || (memory.address_space == 1 && is_unwritten))
        && memory.size.is_some_and(|size| memory.align >= size)
}

/// Whether two memory operands agree in their flags, size, address space and ordering.
pub(super) fn has_same_meaning(first: &Function, was: &MemOperand, second: &Function, is: &MemOperand) -> bool {
    let is_ordering = |word: &&str| word.starts_with("syncscope") || MemOperand::ORDERINGS.contains(word);
    let words = [first.slice(was.span), second.slice(is.span)].map(str::split_ascii_whitespace);
    let [old, new] = words.map(|words| words.filter(is_ordering));
    (was.flags, was.size, was.address_space) == (is.flags, is.size, is.address_space)
        && (!was.flags.has(MemFlags::ATOMIC) || old.eq(new))
}

/// The pointer of a memory operand, less what llc's reprint changes.
pub(super) fn pointer_of<'a>(function: &Function<'a>, memory: &MemOperand) -> Option<&'a str> {
    match function.slice(function.provenance(memory).pointer) {
        "" | "unknown-address" => None,
        typed if typed.starts_with('`') && !typed.ends_with(")`") => typed.trim_matches('`').rsplit(' ').next(),
        pointer => Some(without_slot_name(pointer)),
    }
}

/// Whether, of two operands for the same bytes, the second has no new pointer and no greater alignment.
pub(super) fn says_no_more(first: &Function, was: &MemOperand, second: &Function, is: &MemOperand) -> bool {
    is.align <= was.align
        && pointer_of(second, is).is_none_or(|pointer| {
            pointer_of(first, was) == Some(pointer) && first.provenance(was).offset == second.provenance(is).offset
        })
}

/// Whether two functions with the same blocks differ in nothing but the names of their registers.
pub(super) fn are_identical(first: &Function, second: &Function) -> bool {
    let insts = |function: &Function| -> Vec<InstId> {
        function.inst_ids().filter(|&inst| !is_debug(function.opcode(inst))).collect()
    };
    let (mut forth, mut back) = (vec![None; first.regs.len()], vec![None; second.regs.len()]);
    let mut correspond = |old: RegId, new: RegId| {
        let (was, is) = (first.reg(old), second.reg(new));
        *forth[old.index()].get_or_insert(new) == new
            && *back[new.index()].get_or_insert(old) == old
            && (first.slice(was.class), first.type_of(old)) == (second.slice(is.class), second.type_of(new))
            && (first.definition(old).is_some() || first.slice(was.name) == second.slice(is.name))
    };
    let (old, new) = (insts(first), insts(second));
    old.len() == new.len()
        && old.into_iter().zip(new).all(|(old, new)| {
            (first.opcode(old), first.inst(old).block) == (second.opcode(new), second.inst(new).block)
                && compare_text(first, old, second, new, &[]).is_ok()
                && first.operands(old).iter().zip(second.operands(new)).all(|(old, new)| {
                    let claims = OperandFlags::UNDEF.with(OperandFlags::DEAD).with(OperandFlags::KILLED);
                    new.flags.only(claims).without(old.flags) == OperandFlags::NONE
                        && match (old.kind(), new.kind()) {
                            (OperandKind::Virtual(old, was), OperandKind::Virtual(new, is)) => {
                                was == is && correspond(old, new)
                            }
                            (OperandKind::Block(old), OperandKind::Block(new)) => old == new,
                            _ => true,
                        }
                })
        })
}
