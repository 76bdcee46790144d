//! Addresses as a base and a constant.

use rustc_hash::FxHashMap;

use super::terms::{Node, Op, Term, Terms, ZERO};

/// The rule by which a constant may be taken out of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Sum {
    /// The address is computed in 64 bits from two dwords.
    Wide,
    /// The address wraps at 32 bits, as the register does.
    Wrapping,
    /// The register is zero-extended, so its own addition must not wrap.
    Unsigned,
    /// The register must not be negative either.
    NonNegative,
}

type Base = [Term; 2];

/// Remembers every step, so that a long chain of additions is walked once.
#[derive(Default)]
pub(super) struct Offsets {
    known: FxHashMap<(Sum, Base), (Base, i64)>,
    path: Vec<(Base, i64)>,
}

impl Offsets {
    /// Splits a value of one dword, or of two for [`Sum::Wide`], into a base and a constant.
    pub fn split(&mut self, terms: &mut Terms, sum: Sum, value: Base) -> (Base, i64) {
        let (mut base, mut offset, outside) = (value, 0i64, self.path.len());
        while let Some((inner, constant)) = step(terms, sum, base).or_else(|| self.regroup(terms, sum, base)) {
            if let Some(&known) = self.known.get(&(sum, base)) {
                (base, offset) = known;
                break;
            }
            self.path.push((base, constant));
            base = inner;
        }
        for (outer, constant) in self.path.drain(outside..).rev() {
            offset = offset.wrapping_add(constant);
            self.known.insert((sum, outer), (base, offset));
        }
        (base, offset)
    }

    /// Spells additions that may wrap as one, less the part of its constant that cannot carry.
    fn regroup(&mut self, terms: &mut Terms, sum: Sum, [value, high]: Base) -> Option<(Base, i64)> {
        if sum == Sum::Wrapping || !is_in_range(terms, sum, value) || !matches!(terms.node(value), Node::Op(Op::Add, _))
        {
            return None;
        }
        let ([root, _], total) = self.split(terms, Sum::Wrapping, [value, ZERO]);
        let low = total as u32 & below_alignment(terms, root);
        let rest = terms.constant(total as u32 - low);
        let inner = if rest == ZERO { root } else { terms.binary(Op::Add, root, rest) };
        (inner != value).then_some(([inner, high], low.into()))
    }
}

/// The low bits of `value` that are all zero, so that nothing added there carries.
fn below_alignment(terms: &Terms, value: Term) -> u32 {
    let zeros = terms.bits(value).zeros;
    (zeros ^ zeros.wrapping_add(1)) & zeros
}

fn is_in_range(terms: &Terms, sum: Sum, value: Term) -> bool {
    sum != Sum::NonNegative || terms.bits(value).max <= i32::MAX as u32
}

/// A 64-bit address as one term and an offset that is too small to overflow in later sums.
pub(super) fn rebase(terms: &mut Terms, halves: Base, offset: i64) -> (Term, i64) {
    const BITS: u32 = 47;
    // Keeps the places where the term changes away from round numbers.
    const BIAS: i64 = 0x3555_5555_5000;
    let upper = offset.wrapping_add(BIAS) >> BITS;
    let head = terms.constant(upper as u32);
    (terms.list(head, &halves), offset.wrapping_sub(upper << BITS))
}

fn step(terms: &mut Terms, sum: Sum, [low, high]: Base) -> Option<(Base, i64)> {
    if sum == Sum::Wide
        && let Some(found) = wide_step(terms, low, high)
    {
        return Some(found);
    }
    let (inner, constant) = narrow_step(terms, sum, low)?;
    Some(([inner, high], constant.into()))
}

/// An addition whose upper half takes the carry of its lower half.
fn wide_step(terms: &mut Terms, low: Term, high: Term) -> Option<(Base, i64)> {
    if let Some(constant) = terms.value_of(high).filter(|_| high != ZERO) {
        return Some(([low, ZERO], i64::from(constant) << 32));
    }
    let (Node::Op(Op::Add | Op::AddNoWrap, [x, c, _]), Node::Op(Op::AddWithCarry, [y, d, carry])) =
        (terms.node(low), terms.node(high))
    else {
        return None;
    };
    let Node::Op(Op::Carry, [carry_x, carry_c, _]) = terms.node(carry) else { return None };
    let (c_value, d_value) = (terms.value_of(c)?, terms.value_of(d)?);
    // Where both halves of a sum are constants, either may be the base's.
    let (y, d_value) = match terms.value_of(y) {
        Some(y_value) => (ZERO, y_value.wrapping_add(d_value)),
        None => (y, d_value),
    };
    ((carry_x, carry_c) == (x, c)).then_some(([x, y], i64::from(d_value) << 32 | i64::from(c_value)))
}

fn narrow_step(terms: &mut Terms, sum: Sum, value: Term) -> Option<(Term, u32)> {
    if !is_in_range(terms, sum, value) {
        return None;
    }
    let as_constant = terms.value_of(value).filter(|_| value != ZERO).map(|constant| (ZERO, constant));
    without_addend(terms, sum, value).or(as_constant)
}

fn without_addend(terms: &mut Terms, sum: Sum, value: Term) -> Option<(Term, u32)> {
    match terms.node(value) {
        Node::Op(op @ (Op::Add | Op::AddNoWrap | Op::Or | Op::OrDisjoint), [x, c, _]) => {
            let (constant, bits) = (terms.value_of(c)?, terms.bits(x));
            let exact = match op {
                Op::Add => {
                    sum == Sum::Wrapping
                        || bits.max.checked_add(constant).is_some()
                        || constant <= below_alignment(terms, x)
                }
                Op::Or => constant & !bits.zeros == 0,
                _ => true,
            };
            exact.then_some((x, constant))
        }
        Node::Bytes(bytes) => {
            let constants = bytes.map(|byte| if let Node::Const(value) = terms.node(byte) { value as u8 } else { 0 });
            let rest = std::array::from_fn(|index| if constants[index] == 0 { bytes[index] } else { ZERO });
            (constants != [0; 4]).then(|| (terms.pack(rest), u32::from_le_bytes(constants)))
        }
        _ => None,
    }
}
