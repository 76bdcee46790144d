//! Integer operations on terms. Those that only move whole bytes are carried out, so that
//! every way of cutting a byte or a half out of a register gives the same term.

use super::bytes::Fill;
use super::terms::{Node, Op, Term, Terms, ZERO};

impl Terms<'_> {
    pub fn binary(&mut self, op: Op, a: Term, b: Term) -> Term {
        let commutes = matches!(op, Op::Add | Op::AddNoWrap | Op::And | Op::Or | Op::OrDisjoint);
        let (a, b) = if commutes { self.constant_last(a, b) } else { (a, b) };
        let whole_bytes =
            self.value_of(b).map(|bits| bits as usize % 32).filter(|bits| bits % 8 == 0).map(|bits| bits / 8);
        let moved = match (op, whole_bytes) {
            (Op::Subtract, _) => self.value_of(b).map(|constant| {
                let negated = self.constant(constant.wrapping_neg());
                self.binary(Op::Add, a, negated)
            }),
            (Op::And, _) => self.masked(a, b),
            (Op::Or | Op::OrDisjoint, _) => self.interleaved(a, b),
            (Op::ShiftLeft, Some(by)) => {
                let bytes = self.bytes(a);
                Some(self.pack(std::array::from_fn(|index| index.checked_sub(by).map_or(ZERO, |from| bytes[from]))))
            }
            (Op::ShiftRight, Some(by)) => Some(self.slice(a, by..4, Fill::Zero)),
            (Op::ShiftRightSigned, Some(by)) => Some(self.slice(a, by..4, Fill::Sign)),
            (Op::ExtractPacked | Op::ExtractPackedSigned, _) => {
                let fields = self.value_of(b).map(|packed| (packed % 32, packed >> 16 & 0x7f));
                fields.filter(|&(_, width)| width < 32).map(|(offset, width)| {
                    let op = if op == Op::ExtractPacked { Op::Extract } else { Op::ExtractSigned };
                    let operands = [a, self.constant(offset), self.constant(width)];
                    self.ternary(op, operands)
                })
            }
            _ => None,
        };
        moved.unwrap_or_else(|| self.op(op, [a, b, ZERO]))
    }

    pub fn ternary(&mut self, op: Op, [a, b, c]: [Term; 3]) -> Term {
        let bytes = |term| self.value_of(term).filter(|bits| bits % 8 == 0 && *bits < 32).map(|bits| bits as usize / 8);
        match (op, bytes(b), bytes(c)) {
            (Op::Extract | Op::ExtractSigned, Some(first), Some(count)) if count > 0 && first + count <= 4 => {
                self.slice(a, first..first + count, if op == Op::Extract { Fill::Zero } else { Fill::Sign })
            }
            (Op::AlignBit, _, Some(by)) => {
                let both = [self.bytes(b), self.bytes(a)];
                self.pack(std::array::from_fn(|index| both.as_flattened()[by + index]))
            }
            (Op::AddWithCarry | Op::Carry, ..) => {
                let (a, b) = self.constant_last(a, b);
                self.op(op, [a, b, c])
            }
            _ => self.op(op, [a, b, c]),
        }
    }

    fn constant_last(&self, a: Term, b: Term) -> (Term, Term) {
        if self.value_of(a).is_some() && self.value_of(b).is_none() { (b, a) } else { (a, b) }
    }

    fn masked(&mut self, value: Term, mask: Term) -> Option<Term> {
        let mask = self.value_of(mask)?.to_le_bytes();
        mask.iter().all(|byte| matches!(byte, 0 | 0xff)).then(|| {
            let bytes = self.bytes(value);
            self.pack(std::array::from_fn(|index| if mask[index] == 0 { ZERO } else { bytes[index] }))
        })
    }

    /// The OR of two values of which, in each byte, one is zero.
    fn interleaved(&mut self, a: Term, b: Term) -> Option<Term> {
        if ![a, b].iter().all(|&term| matches!(self.node(term), Node::Bytes(_) | Node::Const(_))) {
            return None;
        }
        let (a, b) = (self.bytes(a), self.bytes(b));
        (0..4)
            .all(|index| a[index] == ZERO || b[index] == ZERO)
            .then(|| self.pack(std::array::from_fn(|index| if a[index] == ZERO { b[index] } else { a[index] })))
    }
}
