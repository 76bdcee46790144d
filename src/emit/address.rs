//! Address operands: reused, rebuilt from their dwords, or moved by a constant.

use super::NewAccess;
use super::writer::{At, Writer};
use crate::analysis::{Atom, OperandSource};
use crate::extract::Planned;
use crate::isa::{Bank, Field, RegClass};
use crate::mir::Sub;
use crate::target::Features;

/// The address operands of `planned`, in order, after any instructions that they need.
pub fn operands(writer: &mut Writer, planned: &Planned, at: At) -> Option<Vec<String>> {
    let (access, function) = (&planned.template.access, writer.facts.function());
    let written = access.fields().filter(|(field, _)| field.is_address()).map(|(_, operand)| operand);
    let mut texts = Vec::new();
    for (source, operand) in planned.addressing.operands.iter().zip(written) {
        texts.push(match source {
            OperandSource::Written => writer.reuse(access.inst, operand, at.point),
            OperandSource::Built(atoms) => {
                let is_scalar =
                    planned.template.is_uniform || RegClass::of_operand(function, operand)?.bank == Bank::Scalar;
                build(writer, atoms, if is_scalar { Bank::Scalar } else { Bank::Vector }, at)?
            }
            OperandSource::Sum(atoms, constant) => {
                let mut parts = separate(writer, atoms, Bank::Scalar, at)?;
                let sum = format!("S_ADD_I32 {}, {}, implicit-def dead $scc", parts[0], *constant as i32);
                parts[0] = writer.compute(at, class(writer, Bank::Scalar, 1), sum).to_string();
                join(writer, &parts, Bank::Scalar, at)
            }
        });
    }
    if planned.addressing.added != 0 {
        let add = if planned.form.family == crate::isa::Family::Global { add_64 } else { add_32 };
        texts[0] = add(writer, &texts[0], planned.addressing.added, at);
    }
    Some(texts)
}

fn class(writer: &Writer, bank: Bank, dwords: usize) -> RegClass {
    RegClass::new(bank, dwords as u32, writer.facts.code.target.has(Features::ALIGNED_VGPRS))
}

/// A register that holds `atoms`.
fn build(writer: &mut Writer, atoms: &[Atom], bank: Bank, at: At) -> Option<String> {
    let count = atoms.len() as u32;
    let follows = |(index, atom): (usize, &Atom)| match (atoms[0], *atom) {
        (Atom::Reg(reg, first), Atom::Reg(other, dword)) => reg == other && dword == first + index as u8,
        (Atom::Fetched(access, first), Atom::Fetched(other, dword)) => access == other && dword == first + index as u8,
        _ => index == 0,
    };
    let (Atom::Reg(_, first) | Atom::Fetched(_, first)) = atoms[0] else { return sequence(writer, atoms, bank, at) };
    if !atoms.iter().enumerate().all(follows) || !u32::from(first).is_multiple_of(count.next_power_of_two().min(4)) {
        return sequence(writer, atoms, bank, at);
    }
    // A copy, because the operand may need a narrower class than the register has.
    let part = dwords(writer, atoms[0], count, bank, at)?;
    Some(writer.compute(at, class(writer, bank, atoms.len()), format_args!("COPY {part}")).to_string())
}

fn sequence(writer: &mut Writer, atoms: &[Atom], bank: Bank, at: At) -> Option<String> {
    let parts = separate(writer, atoms, bank, at)?;
    Some(join(writer, &parts, bank, at))
}

/// An operand for each of `atoms`.
fn separate(writer: &mut Writer, atoms: &[Atom], bank: Bank, at: At) -> Option<Vec<String>> {
    atoms.iter().map(|&atom| dwords(writer, atom, 1, bank, at)).collect()
}

fn join(writer: &mut Writer, parts: &[String], bank: Bank, at: At) -> String {
    match parts {
        [only] => only.clone(),
        _ => writer.compute(at, class(writer, bank, parts.len()), reg_sequence(parts.iter().enumerate())).to_string(),
    }
}

/// A `REG_SEQUENCE` of single dwords, each with its position.
pub fn reg_sequence<'t>(parts: impl Iterator<Item = (usize, &'t String)>) -> String {
    let operands: Vec<String> =
        parts.map(|(position, part)| format!("{part}, %subreg.{}", Sub::dwords(position, 1))).collect();
    format!("REG_SEQUENCE {}", operands.join(", "))
}

/// An operand for `count` dwords from `first` on.
fn dwords(writer: &mut Writer, first: Atom, count: u32, bank: Bank, at: At) -> Option<String> {
    match first {
        Atom::Reg(reg, dword) => Some(writer.read(reg, dword.into(), count, at.point)),
        Atom::Fetched(access, dword) => Some(writer.results[access as usize]?.part(dword.into(), count)),
        Atom::Const(value) => Some(constant(writer, value, bank, at)),
        Atom::Frame(_) | Atom::FixedFrame(_) => None,
    }
}

fn constant(writer: &mut Writer, value: u32, bank: Bank, at: At) -> String {
    let value = value as i32;
    let operation = if bank == Bank::Scalar {
        format!("S_MOV_B32 {value}")
    } else {
        format!("V_MOV_B32_e32 {value}, implicit $exec")
    };
    writer.compute(at, class(writer, bank, 1), operation).to_string()
}

/// A definition of a fresh carry register, and its name.
fn carry(writer: &mut Writer) -> (String, String) {
    let dwords = if writer.facts.code.target.has(Features::WAVE32) { 1 } else { 2 };
    let carry = writer.fresh(RegClass::new(Bank::Scalar, dwords, false));
    (carry.def(), carry.to_string())
}

fn add_32(writer: &mut Writer, base: &str, added: i64, at: At) -> String {
    let (constant, sum) =
        (constant(writer, added as u32, Bank::Scalar, at), writer.fresh(class(writer, Bank::Vector, 1)));
    let head = if writer.facts.code.target.generation() >= 9 {
        " = V_ADD_U32_e64".into()
    } else {
        format!(", dead {} = V_ADD_CO_U32_e64", carry(writer).0)
    };
    writer.insert(at, format!("{}{head} {constant}, {base}, 0, implicit $exec", sum.def()));
    sum.to_string()
}

fn add_64(writer: &mut Writer, base: &str, added: i64, at: At) -> String {
    let base = writer.compute(at, class(writer, Bank::Vector, 2), format_args!("COPY {base}"));
    let low = constant(writer, added as u32, Bank::Scalar, at);
    // Before GFX10 the carry is the one scalar operand that the second addition may have.
    let high = match (added >> 32) as i32 {
        inline @ -16..=64 => inline.to_string(),
        other => constant(writer, other as u32, Bank::Vector, at),
    };
    let [sum_low, sum_high] = [(); 2].map(|()| writer.fresh(class(writer, Bank::Vector, 1)));
    let ((carry_def, carry_name), (unused, _)) = (carry(writer), carry(writer));
    writer
        .insert(at, format!("{}, {carry_def} = V_ADD_CO_U32_e64 {base}.sub0, {low}, 0, implicit $exec", sum_low.def()));
    writer.insert(
        at,
        format!(
            "{}, dead {unused} = V_ADDC_U32_e64 {base}.sub1, {high}, killed {carry_name}, 0, implicit $exec",
            sum_high.def()
        ),
    );
    writer
        .compute(at, base.class, reg_sequence([sum_low.to_string(), sum_high.to_string()].iter().enumerate()))
        .to_string()
}

/// Makes the accesses that `planned` serves count from its base.
pub fn fold(writer: &mut Writer, planned: &Planned) -> Option<NewAccess> {
    let at = At { point: planned.place, ..writer.at(planned.served[0].site.access.inst) };
    let base = operands(writer, planned, at)?.pop()?;
    let base = writer.compute(at, class(writer, Bank::Vector, 2), format_args!("COPY {base}"));
    let edit = writer.last_edit();
    for served in &planned.served {
        let access = &served.site.access;
        writer.change(access.inst, access.operand(Field::VAddr)?, base.to_string());
        writer.change(
            access.inst,
            access.operand(Field::Offset)?,
            (served.taken.start() - planned.addressing.register_offset).to_string(),
        );
    }
    writer.results.push(None);
    Some(NewAccess { opcode: writer.facts.function().opcode(planned.served[0].site.access.inst).into(), edit })
}
