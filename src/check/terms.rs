//! Symbolic dwords and bytes, shared by both functions and hash-consed.
//!
//! Invariant: two equal ids are equal values in every lane that computed both. A load of
//! memory that can change is a term of its own; `equal` relates such terms across functions.
//! A term's *shape* is a hash that ignores which load it was. It only finds candidates.

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::bits::Bits;
use super::state::Version;
use crate::isa::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term(u32);

/// Any value. Where the first function has it, the second may have anything.
pub(super) const UNDEF: Term = Term(0);
pub(super) const ZERO: Term = Term(4);

/// An operation on up to three terms; absent ones are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Add,
    /// An addition, or an OR, that the input promises does not carry out.
    AddNoWrap,
    OrDisjoint,
    Subtract,
    /// The sum of two values and a carry.
    AddWithCarry,
    /// The carry out of two values; in a lane mask, the third is EXEC.
    Carry,
    /// Another flag that an operation sets, told apart by a chain of these.
    Flag,
    /// The upper half of a 64-lane mask.
    UpperLanes,
    And,
    Or,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    /// A bit field: value, offset and width.
    Extract,
    ExtractSigned,
    /// A bit field whose offset and width share the second value.
    ExtractPacked,
    ExtractPackedSigned,
    AlignBit,
    Mul,
    Mul24,
    Min,
    /// The value of the first lane of an EXEC.
    FirstLane,
    /// Where a load reads, and with which settings. Without any, the place alone is the source.
    Source,
}

/// Something besides the address that two accesses must share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Setting {
    Operand(Field),
    Opcode,
    Hints,
    Exec,
    M0,
    Mode,
    /// The size and phase of the pieces that a buffer checks against its range.
    Granule,
    /// The exact bytes of an access that is range-checked as a whole.
    CheckedWhole,
    /// The exact bytes or channels of an access whose result cannot be taken apart.
    Indivisible,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Undef,
    Const(u32),
    /// A dword of a register of the first function, defined by an instruction that both have.
    Result(u32, u8),
    /// A dword of something known only by its name.
    Symbol(u32, u8),
    /// A dword of a numbered `IMPLICIT_DEF`.
    Arbitrary(u32, u8),
    /// A physical register, by the symbol of its name.
    Physical(u32, Version),
    Exec(u32),
    /// The kind of an address, and how many terms it has.
    Space(u8, u8),
    Setting(Setting, i64, Term),
    Op(Op, [Term; 3]),
    /// A link of an operand list: the link before it, and three more terms.
    List([Term; 4]),
    /// What each lane computed in its last iteration of a divergent loop, seen from an outer one.
    Latched(Term, u32, u32),
    /// One execution of a load of changing memory: the function, the access and its source.
    Read(bool, u32, Term),
    /// Four cells of a source or a read, from this one on. A cell is a byte of a result.
    Word(Term, i64),
    Cell(Term, i64),
    Bytes([Term; 4]),
    Byte(Term, u8),
    /// Eight copies of a byte's top bit.
    Sign(Term),
}

#[derive(Clone, Copy)]
pub(super) struct Facts {
    /// The node and the shape of the first term of the quad.
    node: Node,
    shape: u64,
    /// Its place in the table of known bits.
    bits: u32,
    /// The rank of the last block whose execution can change it.
    pub born: u32,
    /// The same for those of its parts that a scalar register can hold, and that are not latched.
    pub scalar_born: u32,
    /// Whether all lanes have the same value.
    pub uniform: bool,
}

pub(super) struct Terms<'a> {
    /// By quad: four neighbouring dwords of a register or a load share an entry.
    facts: Vec<Facts>,
    quads: HashTable<u32>,
    /// Most terms share the first entry, which says nothing.
    known_bits: Vec<Bits>,
    symbols: FxHashMap<&'a str, u32>,
}

impl Term {
    /// The term `dwords` further on in its quad, or in those made after it.
    pub fn plus(self, dwords: usize) -> Self {
        Self(self.0.wrapping_add(dwords as u32))
    }

    fn place_in_quad(self) -> u8 {
        (self.0 % 4) as u8
    }
}

impl Node {
    /// The dword at `place` in this node's quad, and the place of this node.
    #[inline]
    fn in_quad(self, place: u8) -> (Self, u8) {
        match self {
            Self::Result(reg, dword) => (Self::Result(reg, dword & !3 | place), dword % 4),
            Self::Arbitrary(id, dword) => (Self::Arbitrary(id, dword & !3 | place), dword % 4),
            Self::Word(origin, cell) => (Self::Word(origin, cell & !12 | i64::from(4 * place)), (cell >> 2 & 3) as u8),
            _ => (self, 0),
        }
    }
}

pub(super) fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x9e37_79b9_7f4a_7c15) * u128::from(b ^ 0xd6e8_feb8_6659_fd93);
    (product >> 64) as u64 ^ product as u64
}

pub(super) fn hash_of(value: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(&FxBuildHasher, value)
}

impl<'a> std::ops::Index<Term> for Terms<'a> {
    type Output = Facts;

    fn index(&self, term: Term) -> &Facts {
        &self.facts[term.0 as usize / 4]
    }
}

impl<'a> Terms<'a> {
    /// With room for the terms of a function of this many instructions.
    pub fn new(insts: usize) -> Self {
        let (facts, quads) = (Vec::with_capacity(2 * insts), HashTable::with_capacity(insts / 2));
        let mut terms = Self { facts, quads, known_bits: vec![Bits::ANY], symbols: FxHashMap::default() };
        terms.atom(Node::Undef, 0, true);
        terms.constant(0);
        terms
    }

    pub fn symbol(&mut self, name: &'a str) -> u32 {
        let next = self.symbols.len() as u32;
        *self.symbols.entry(name).or_insert(next)
    }

    /// The name behind a symbol. It is slow, and only for messages.
    pub fn name(&self, symbol: u32) -> &'a str {
        self.symbols.iter().find(|entry| *entry.1 == symbol).map_or("", |entry| entry.0)
    }

    pub fn constant(&mut self, value: u32) -> Term {
        self.atom(Node::Const(value), 0, true)
    }

    pub fn value_of(&self, term: Term) -> Option<u32> {
        self.bits(term).constant()
    }

    pub fn op(&mut self, op: Op, operands: [Term; 3]) -> Term {
        self.make(Node::Op(op, operands))
    }

    /// A term that is made of other terms alone.
    pub fn make(&mut self, node: Node) -> Term {
        self.atom(node, 0, true)
    }

    /// A term that also depends on the block of rank `born`, and perhaps on the lane.
    pub fn atom(&mut self, node: Node, born: u32, uniform: bool) -> Term {
        let (node, place) = node.in_quad(0);
        let hash = hash_of(node);
        let quad = match self.quads.find(hash, |&quad| self.facts[quad as usize].node == node) {
            Some(&quad) => quad,
            None => {
                let quad = self.facts.len() as u32;
                let facts = self.facts_of(node, born, uniform);
                self.facts.push(facts);
                self.quads.insert_unique(hash, quad, |&quad| hash_of(self.facts[quad as usize].node));
                quad
            }
        };
        Term(4 * quad + u32::from(place))
    }

    #[inline]
    pub fn node(&self, term: Term) -> Node {
        self[term].node.in_quad(term.place_in_quad()).0
    }

    #[inline]
    pub fn shape(&self, term: Term) -> u64 {
        if term.place_in_quad() == 0 { self[term].shape } else { self.shape_of(self.node(term)) }
    }

    #[inline]
    pub fn bits(&self, term: Term) -> Bits {
        self.known_bits[self[term].bits as usize]
    }

    fn facts_of(&mut self, node: Node, born: u32, uniform: bool) -> Facts {
        let bits = match self.bits_of(node) {
            Bits::ANY => 0,
            known => {
                self.known_bits.push(known);
                self.known_bits.len() as u32 - 1
            }
        };
        let mut facts = Facts { node, shape: self.shape_of(node), bits, born, scalar_born: 0, uniform };
        for &part in parts(&node) {
            facts.born = facts.born.max(self[part].born);
            facts.scalar_born = facts.scalar_born.max(self[part].scalar_born);
            facts.uniform &= self[part].uniform;
        }
        facts.uniform |= matches!(node, Node::Op(Op::FirstLane, _));
        if matches!(node, Node::Latched(..)) {
            facts.scalar_born = 0;
        } else if facts.uniform || matches!(node, Node::Exec(_)) {
            facts.scalar_born = facts.born;
        }
        facts
    }

    fn shape_of(&self, node: Node) -> u64 {
        let cell = |origin: Term, cell: i64| mix(self.shape(origin), cell as u64);
        let with_parts = |seed| parts(&node).iter().fold(seed, |shape, &part| mix(shape, self.shape(part)));
        match node {
            Node::Read(_, _, inner) | Node::Latched(inner, ..) => self.shape(inner),
            Node::Cell(origin, at) => cell(origin, at),
            Node::Word(origin, at) => (at..at + 4).map(|at| cell(origin, at)).fold(0, mix),
            Node::Bytes(_) => with_parts(0),
            Node::Sign(_) => with_parts(1),
            Node::Byte(_, index) => with_parts(2 + u64::from(index)),
            Node::List(_) => with_parts(6),
            Node::Op(op, _) => with_parts(8 + op as u64),
            _ => hash_of(node),
        }
    }

    fn bits_of(&self, node: Node) -> Bits {
        let shift = |bytes: usize| Bits::exactly(8 * bytes as u32);
        match node {
            Node::Const(value) => Bits::exactly(value),
            Node::Cell(..) | Node::Sign(_) => Bits::BYTE,
            Node::Latched(inner, ..) => self.bits(inner),
            Node::Byte(of, index) => self.bits(of).shift_right(shift(index.into())).field(8),
            Node::Bytes(bytes) => (0..4).fold(Bits::exactly(0), |so_far, index| {
                so_far.or(self.bits(bytes[index]).field(8).shift_left(shift(index)))
            }),
            Node::Op(op, operands) => {
                let [a, b, c] = operands.map(|operand| self.bits(operand));
                match op {
                    Op::Add | Op::AddNoWrap => a.add(b),
                    Op::And => a.and(b),
                    Op::Or | Op::OrDisjoint => a.or(b),
                    Op::ShiftLeft => a.shift_left(b),
                    Op::ShiftRight => a.shift_right(b),
                    Op::Extract => match c.constant() {
                        Some(width) => a.shift_right(b).field(width % 32),
                        None => a.shift_right(Bits::ANY),
                    },
                    Op::ExtractPacked => a.shift_right(Bits::ANY),
                    Op::Mul => a.mul(b),
                    Op::Mul24 => a.field(24).mul(b.field(24)),
                    Op::Min => a.min(b),
                    Op::FirstLane => a,
                    _ => Bits::ANY,
                }
            }
            _ => Bits::ANY,
        }
    }

    /// The shape of a loaded dword's lowest byte.
    pub fn first_shape(&self, term: Term) -> u64 {
        match self.node(term) {
            Node::Word(origin, at) => self.shape_of(Node::Cell(origin, at)),
            Node::Bytes([first, ..]) => self.shape(first),
            _ => self.shape(term),
        }
    }

    /// One term for a list of them that starts with `head`.
    pub fn list(&mut self, head: Term, items: &[Term]) -> Term {
        items.chunks(3).fold(head, |list, items| {
            let mut link = [list, ZERO, ZERO, ZERO];
            link[1..=items.len()].copy_from_slice(items);
            self.make(Node::List(link))
        })
    }

    pub fn source(&mut self, place: Term, settings: Term) -> Term {
        if settings == ZERO { place } else { self.op(Op::Source, [place, settings, ZERO]) }
    }

    /// The place and the settings of a source.
    pub fn source_parts(&self, source: Term) -> [Term; 2] {
        match self.node(source) {
            Node::Op(Op::Source, [place, settings, _]) => [place, settings],
            _ => [source, ZERO],
        }
    }

    /// The access behind the origin of some cells, if it stands for one execution, and its source.
    pub fn read_parts(&self, origin: Term) -> (Option<u32>, Term) {
        match self.node(origin) {
            Node::Read(_, transfer, source) => (Some(transfer), source),
            _ => (None, origin),
        }
    }
}

fn parts(node: &Node) -> &[Term] {
    match node {
        Node::Op(_, operands) => operands,
        Node::Bytes(parts) | Node::List(parts) => parts,
        Node::Latched(part, ..)
        | Node::Read(_, _, part)
        | Node::Word(part, _)
        | Node::Cell(part, _)
        | Node::Byte(part, _)
        | Node::Sign(part) => std::slice::from_ref(part),
        _ => &[],
    }
}
