//! Symbolic dwords and bytes, shared by both functions and hash-consed.
//!
//! Invariant: two equal ids are equal values in every lane that computed both. A load of
//! memory that can change is a term of its own; `equal` relates such terms across functions.
//! A term's *shape* is a hash that ignores which load it was. It only finds candidates.

use indexmap::{Equivalent, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::bits::Bits;
use super::state::Version;
use crate::isa::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term(u32);

/// Any value. Where the first function has it, the second may have anything.
pub(super) const UNDEF: Term = Term(0);
pub(super) const ZERO: Term = Term(1);

/// An operation on up to three terms; absent ones are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Add,
    /// An addition, or an OR, that the input promises does not carry out.
    AddNoWrap,
    OrDisjoint,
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
    /// A link of an operand list.
    List,
    /// Where a load reads, and with which settings.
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
    pub node: Node,
    pub shape: u64,
    pub bits: Bits,
    /// The rank of the last block whose execution can change it.
    pub born: u32,
    /// The same for those of its parts that a scalar register can hold, and that are not latched.
    pub scalar_born: u32,
    /// Whether all lanes have the same value.
    pub uniform: bool,
}

// Facts follow from their node, and are looked up by it.
impl std::hash::Hash for Facts {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.node.hash(state);
    }
}

impl PartialEq for Facts {
    fn eq(&self, other: &Self) -> bool {
        self.node == other.node
    }
}

impl Eq for Facts {}

impl Equivalent<Facts> for Node {
    fn equivalent(&self, facts: &Facts) -> bool {
        *self == facts.node
    }
}

pub(super) struct Terms<'a> {
    facts: IndexSet<Facts, FxBuildHasher>,
    symbols: FxHashMap<&'a str, u32>,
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
        &self.facts[term.0 as usize]
    }
}

impl<'a> Terms<'a> {
    pub fn new(capacity: usize) -> Self {
        let facts = IndexSet::with_capacity_and_hasher(capacity, FxBuildHasher);
        let mut terms = Self { facts, symbols: FxHashMap::default() };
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
        self[term].bits.constant()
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
        if let Some(index) = self.facts.get_index_of(&node) {
            return Term(index as u32);
        }
        let mut facts = Facts { node, shape: self.shape(node), bits: self.bits(node), born, scalar_born: 0, uniform };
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
        Term(self.facts.insert_full(facts).0 as u32)
    }

    fn shape(&self, node: Node) -> u64 {
        let cell = |origin: Term, cell: i64| mix(self[origin].shape, cell as u64);
        let with_parts = |seed| parts(&node).iter().fold(seed, |shape, &part| mix(shape, self[part].shape));
        match node {
            Node::Read(_, _, inner) | Node::Latched(inner, ..) => self[inner].shape,
            Node::Cell(origin, at) => cell(origin, at),
            Node::Word(origin, at) => (at..at + 4).map(|at| cell(origin, at)).fold(0, mix),
            Node::Bytes(_) => with_parts(0),
            Node::Sign(_) => with_parts(1),
            Node::Byte(_, index) => with_parts(2 + u64::from(index)),
            Node::Op(op, _) => with_parts(8 + op as u64),
            _ => hash_of(node),
        }
    }

    fn bits(&self, node: Node) -> Bits {
        let shift = |bytes: usize| Bits::exactly(8 * bytes as u32);
        match node {
            Node::Const(value) => Bits::exactly(value),
            Node::Cell(..) | Node::Sign(_) => Bits::BYTE,
            Node::Latched(inner, ..) => self[inner].bits,
            Node::Byte(of, index) => self[of].bits.shift_right(shift(index.into())).field(8),
            Node::Bytes(bytes) => (0..4).fold(Bits::exactly(0), |so_far, index| {
                so_far.or(self[bytes[index]].bits.field(8).shift_left(shift(index)))
            }),
            Node::Op(op, operands) => {
                let [a, b, c] = operands.map(|operand| self[operand].bits);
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
        match self[term].node {
            Node::Word(origin, at) => self.shape(Node::Cell(origin, at)),
            Node::Bytes([first, ..]) => self[first].shape,
            _ => self[term].shape,
        }
    }

    /// The bytes of a dword, lowest first.
    pub fn bytes(&mut self, term: Term) -> [Term; 4] {
        match self[term].node {
            Node::Bytes(bytes) => bytes,
            Node::Undef => [UNDEF; 4],
            Node::Const(value) => value.to_le_bytes().map(|byte| self.constant(byte.into())),
            Node::Word(origin, at) => [0, 1, 2, 3].map(|index| self.make(Node::Cell(origin, at + index))),
            _ => [0, 1, 2, 3].map(|index| self.make(Node::Byte(term, index))),
        }
    }

    /// The dword with these bytes.
    pub fn pack(&mut self, bytes: [Term; 4]) -> Term {
        let nodes = bytes.map(|byte| self[byte].node);
        let are = |expected: &dyn Fn(u8) -> Node| (1..4).all(|index| nodes[usize::from(index)] == expected(index));
        match nodes {
            [Node::Const(a), Node::Const(b), Node::Const(c), Node::Const(d)] => {
                self.constant(a | b << 8 | c << 16 | d << 24)
            }
            [Node::Undef, ..] if bytes == [UNDEF; 4] => UNDEF,
            [Node::Byte(of, 0), ..] if are(&|index| Node::Byte(of, index)) => of,
            [Node::Cell(origin, at), ..] if are(&|index| Node::Cell(origin, at + i64::from(index))) => {
                self.make(Node::Word(origin, at))
            }
            _ => self.make(Node::Bytes(bytes)),
        }
    }

    /// One to four bytes as a dword.
    pub fn extend(&mut self, low: &[Term], fill: Fill) -> Term {
        let top = low[low.len() - 1];
        let upper = match (fill, self[top].node) {
            (Fill::Zero, _) => ZERO,
            (Fill::Undef, _) | (Fill::Sign, Node::Undef) => UNDEF,
            (Fill::Sign, Node::Sign(_)) => top,
            (Fill::Sign, Node::Const(byte)) => self.constant(if byte < 0x80 { 0 } else { 0xff }),
            (Fill::Sign, _) => self.make(Node::Sign(top)),
        };
        self.pack(std::array::from_fn(|index| low.get(index).copied().unwrap_or(upper)))
    }

    /// Some bytes of a dword, extended to a dword.
    pub fn slice(&mut self, term: Term, bytes: std::ops::Range<usize>, fill: Fill) -> Term {
        let all = self.bytes(term);
        self.extend(&all[bytes], fill)
    }

    /// One term for a list of them that starts with `head`.
    pub fn list(&mut self, head: Term, items: &[Term]) -> Term {
        items
            .chunks(2)
            .fold(head, |list, pair| self.op(Op::List, [list, pair[0], pair.get(1).copied().unwrap_or(ZERO)]))
    }
}

/// What fills the upper bytes of a short value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fill {
    Zero,
    Sign,
    Undef,
}

fn parts(node: &Node) -> &[Term] {
    match node {
        Node::Op(_, operands) => operands,
        Node::Bytes(bytes) => bytes,
        Node::Latched(part, ..)
        | Node::Read(_, _, part)
        | Node::Word(part, _)
        | Node::Cell(part, _)
        | Node::Byte(part, _)
        | Node::Sign(part) => std::slice::from_ref(part),
        _ => &[],
    }
}
