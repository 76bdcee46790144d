//! The body of a function as it is written: blocks, registers and small instructions.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::mir::Sub;
use crate::target::{Features, Target};

/// A virtual register, or some of its dwords.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    number: usize,
    pub vector: bool,
    pub dwords: usize,
    sub: Option<Sub>,
}

impl Value {
    pub fn dword(self, index: usize) -> Self {
        self.part(index, 1)
    }

    pub fn part(self, first: usize, dwords: usize) -> Self {
        let start = self.sub.map_or(0, |sub| sub.dword_range().start);
        if self.dwords == dwords {
            self
        } else {
            Self { dwords, sub: Some(Sub::dwords(start + first, dwords)), ..self }
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "%{}", self.number)?;
        self.sub.map_or(Ok(()), |sub| write!(out, ".{sub}"))
    }
}

struct Block {
    number: usize,
    successors: Vec<usize>,
    lines: Vec<String>,
}

pub struct Text {
    pub target: Target,
    /// Whether SCC is waiting for a reader, so that no write to it may be called dead.
    pub scc_is_live: bool,
    blocks: Vec<Block>,
    block_count: usize,
    register_count: usize,
    /// The copy of each argument, by its physical registers.
    arguments: BTreeMap<String, Value>,
}

impl Text {
    pub fn new(target: Target) -> Self {
        let entry = Block { number: 0, successors: Vec::new(), lines: Vec::new() };
        Self {
            target,
            scc_is_live: false,
            blocks: vec![entry],
            block_count: 1,
            register_count: 0,
            arguments: BTreeMap::new(),
        }
    }

    pub fn generation(&self) -> u8 {
        self.target.generation()
    }

    pub fn line(&mut self, line: String) {
        self.blocks.last_mut().expect("there is an entry block").lines.push(line);
    }

    pub fn block(&self) -> usize {
        self.blocks[self.blocks.len() - 1].number
    }

    pub fn reserve_block(&mut self) -> usize {
        self.block_count += 1;
        self.block_count - 1
    }

    /// Ends the block with a jump to the first of `successors`, and starts block `next`.
    pub fn branch(&mut self, successors: &[usize], next: usize) {
        if let Some(target) = successors.first() {
            self.line(format!("S_BRANCH %bb.{target}"));
        }
        self.blocks.last_mut().expect("there is an entry block").successors = successors.to_vec();
        self.blocks.push(Block { number: next, successors: Vec::new(), lines: Vec::new() });
    }

    /// Goes on in a new block.
    pub fn split_block(&mut self) {
        let next = self.reserve_block();
        self.branch(&[next], next);
    }

    pub fn fresh(&mut self, vector: bool, dwords: usize) -> Value {
        self.register_count += 1;
        Value { number: self.register_count - 1, vector, dwords, sub: None }
    }

    pub fn class(&self, value: Value) -> String {
        let aligned = if self.target.has(Features::ALIGNED_VGPRS) { "_align2" } else { "" };
        match (value.vector, value.dwords) {
            (true, 1) => "vgpr_32".into(),
            (true, dwords) => format!("vreg_{}{aligned}", 32 * dwords),
            (false, 1) => "sreg_32_xm0_xexec".into(),
            (false, 2) => "sreg_64_xexec_xnull".into(),
            (false, dwords) => format!("sgpr_{}", 32 * dwords),
        }
    }

    pub fn assign(&mut self, value: Value, instruction: &str) -> Value {
        self.line(format!("{value}:{} = {instruction}", self.class(value)));
        value
    }

    pub fn define(&mut self, vector: bool, dwords: usize, instruction: &str) -> Value {
        let value = self.fresh(vector, dwords);
        self.assign(value, instruction)
    }

    /// A scalar instruction that writes SCC.
    pub fn salu(&mut self, instruction: &str) -> Value {
        self.define(false, 1, &format!("{instruction}, {}", self.clobbers_scc()))
    }

    pub fn valu(&mut self, instruction: &str) -> Value {
        self.define(true, 1, &format!("{instruction}, implicit $exec"))
    }

    pub fn clobbers_scc(&self) -> &'static str {
        if self.scc_is_live { "implicit-def $scc" } else { "implicit-def dead $scc" }
    }

    /// The dwords of a lane mask.
    pub fn mask_dwords(&self) -> usize {
        if self.target.has(Features::WAVE32) { 1 } else { 2 }
    }

    pub fn mask(&mut self, instruction: &str) -> Value {
        self.define(false, self.mask_dwords(), instruction)
    }

    /// The argument in `dwords` physical registers from number `first` on.
    pub fn argument(&mut self, vector: bool, first: u32, dwords: usize) -> Value {
        let file = if vector { 'v' } else { 's' };
        let name =
            (first..first + dwords as u32).map(|number| format!("{file}gpr{number}")).collect::<Vec<_>>().join("_");
        if !self.arguments.contains_key(&name) {
            let value = self.fresh(vector, dwords);
            let line = format!("{value}:{} = COPY ${name}", self.class(value));
            self.blocks[0].lines.insert(self.arguments.len(), line);
            self.arguments.insert(name.clone(), value);
        }
        self.arguments[&name]
    }

    /// One of four 32-bit arguments.
    pub fn word(&mut self, vector: bool, which: usize) -> Value {
        self.argument(vector, 36 + which as u32 % 4, 1)
    }

    pub fn constant(&mut self, vector: bool, value: i32) -> Value {
        if vector {
            self.valu(&format!("V_MOV_B32_e32 {value}"))
        } else {
            self.define(false, 1, &format!("S_MOV_B32 {value}"))
        }
    }

    /// A constant as a source of a vector instruction, which takes only small ones inline.
    pub fn vector_source(&mut self, value: i32) -> String {
        if (-16..=64).contains(&value) { value.to_string() } else { self.constant(true, value).to_string() }
    }

    pub fn copy(&mut self, vector: bool, value: Value) -> Value {
        self.define(vector, value.dwords, &format!("COPY {value}"))
    }

    /// A tuple of single dwords.
    pub fn sequence(&mut self, parts: &[Value]) -> Value {
        if let [only] = parts {
            return *only;
        }
        let operands: Vec<String> =
            parts.iter().enumerate().map(|(index, part)| format!("{part}, %subreg.sub{index}")).collect();
        self.define(parts[0].vector, parts.len(), &format!("REG_SEQUENCE {}", operands.join(", ")))
    }

    /// The blocks as MIR. With `kill_flags`, the last use of a block's own register says so.
    pub fn finish(mut self, kill_flags: bool) -> String {
        if kill_flags {
            self.flag_kills();
        }
        let mut body = String::new();
        for block in &self.blocks {
            let successors: Vec<String> = block.successors.iter().map(|number| format!("%bb.{number}")).collect();
            let arguments =
                self.arguments.keys().filter(|_| block.number == 0).map(|name| format!("${name}")).collect();
            let _ = writeln!(body, "  bb.{}:", block.number);
            for (key, list) in [("successors", successors), ("liveins", arguments)] {
                if !list.is_empty() {
                    let _ = writeln!(body, "    {key}: {}", list.join(", "));
                }
            }
            block.lines.iter().for_each(|line| body.extend(["    ", line, "\n"]));
        }
        body
    }

    fn flag_kills(&mut self) {
        /// The block of the first mention, then the line and column of the last.
        type Mentions = (usize, usize, usize);
        let mut local: Vec<Option<Mentions>> = vec![None; self.register_count];
        let mut escapes = vec![false; self.register_count];
        for (block, Block { lines, .. }) in self.blocks.iter().enumerate() {
            for (row, line) in lines.iter().enumerate() {
                for (column, _) in line.match_indices('%') {
                    let digits = line[column + 1..].split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
                    let Ok(number) = digits.parse::<usize>() else { continue };
                    escapes[number] |= line.contains("PHI") || local[number].is_some_and(|(first, ..)| first != block);
                    local[number] = Some((block, row, column));
                }
            }
        }
        let mut last: Vec<Mentions> =
            local.into_iter().zip(escapes).filter_map(|(last, escapes)| last.filter(|_| !escapes)).collect();
        last.sort_unstable();
        for (block, row, column) in last.into_iter().rev() {
            let line = &mut self.blocks[block].lines[row];
            if !line[column..].contains(" = ") {
                line.insert_str(column, "killed ");
            }
        }
    }
}
