//! The reference interpreter: one quad of one wave, run on concrete values.
//!
//! It reads opcodes and operands on its own, and takes from `isa` only the names of families
//! and the sizes of register classes, so a mistake in the optimizer's tables is not repeated.
//!
//! A run of the input program settles what that program relies on: the pages, descriptors and
//! constant bytes that exist. The output program then runs with those and nothing more.

mod alu;
mod image;
mod linear;
mod memory;
mod objects;
mod program;
mod registers;
mod transfer;
mod word;
mod world;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use image::{has_sampler, immediate_names, is_gather};
use memory::{Constant, Extent, Space, Touch};
pub(super) use memory::{Memory, Published};
pub(super) use program::Program;
use program::{Operation, Step};
use registers::defined;
pub(super) use transfer::{SCALED_OFFSET, encodable_offsets, has_size, typed_format};
use word::{ALL_LANES, LANES, Row, lanes_of};
pub(super) use word::{Word, mix};
use world::Draw;
pub(super) use world::{FIRST_UNALIASED_REGISTER, World};

use crate::mir::{BlockId, InstId, Operand, OperandKind, Physical};

/// More blocks than any terminating test runs.
const MAX_BLOCKS: usize = 200;

/// Why a run cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    #[error("takes an address or a condition from an undefined value")]
    Undefined,
    #[error("is less aligned than its memory operand says or the hardware needs")]
    Misaligned,
    #[error("reads bytes as constant that the function writes")]
    ConstantWritten,
    #[error("goes to LDS, although its memory operand names another address space")]
    WrongAddressSpace,
    #[error("uses a descriptor that the input does not use on this path")]
    UnusedDescriptor,
    #[error("lies in a loop that does not end")]
    Endless,
}

/// What works on some systems only, so that the output may do it only if the input does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Hazard {
    #[error("is not aligned to the size of its elements")]
    UnalignedAccess,
    #[error("may overwrite its own address before XNACK replays it")]
    ClobberedAddress,
    #[error("needs more than the scalar unit can do: LDS, fresh stores or an odd address")]
    BeyondScalarUnit,
    #[error("has a negative offset, which the scalar unit does not add")]
    NegativeScalarOffset,
    #[error("moves more bytes than its memory operand says")]
    SmallMemoryOperand,
}

/// Something that the world outside the wave can see.
#[derive(Clone, Debug)]
pub struct Event {
    pub inst: InstId,
    pub exec: u64,
    /// Register operands, dword by dword and lane by lane, or the addresses of an ordered access.
    pub values: Vec<Word>,
    /// The stores since the last fence, if this is one.
    pub stores: Published,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Input,
    /// After the input has run, its other paths show what is dereferenceable.
    Speculation,
    Output,
}

enum Flow {
    Next,
    Jump(BlockId),
    Exit,
}

/// The state of a run.
#[derive(Debug)]
pub struct Machine<'a> {
    pub program: &'a Program<'a>,
    pub memory: Memory,
    pub events: Vec<Event>,
    /// Each hazard with its scope: a result register, or nothing for the whole function.
    pub hazards: BTreeMap<(Hazard, Option<&'a str>), InstId>,
    world: World,
    phase: Phase,
    /// The instructions that have run, each with the memory epoch of its last run.
    ran: FxHashMap<InstId, u32>,
    /// The size of each valid descriptor.
    buffers: FxHashMap<u64, u64>,
    rows: Vec<Row>,
    /// What each PHI will take, gathered lane by lane from its predecessors.
    incoming: FxHashMap<InstId, Vec<Row>>,
    physical: FxHashMap<(Physical, u32), Row>,
    exec: u64,
    /// The lanes that no kill has removed.
    alive: u64,
    scc: Word,
    mode: u64,
}

/// A run that did not reach its end, and the instruction at fault.
pub type Stopped = (InstId, Stop);

impl<'a> Machine<'a> {
    /// Runs an input program. A stop means that it breaks its own promises in this world.
    pub fn run_input(program: &'a Program<'a>, world: World) -> Result<Self, Stopped> {
        let mut constants: Vec<Constant> = Vec::new();
        // Which bytes fences leave alone is known only afterwards, and may change addresses.
        for _ in 0..4 {
            let mut machine = Self::new(program, world, Phase::Input, Memory::with_constants(constants.clone()));
            machine.run()?;
            let memory = &machine.memory;
            if memory.promised.iter().any(|promise| promise.until == u32::MAX && memory.is_written(&promise.extent)) {
                return Err((InstId(0), Stop::ConstantWritten));
            }
            let had_fence = memory.epoch > 1;
            machine.speculate()?;
            let new: Vec<Constant> = machine.memory.promised.drain(..).filter(|new| !constants.contains(new)).collect();
            constants.extend(&new);
            if !had_fence || new.is_empty() {
                machine.memory.constants = constants;
                return Ok(machine);
            }
        }
        Err((InstId(0), Stop::Endless))
    }

    /// Runs the optimized form of this machine's program in the same world.
    pub fn run_output<'b>(&self, program: &'b Program<'b>) -> Result<Machine<'b>, Stopped> {
        let memory = Memory::with_constants(self.memory.constants.clone());
        let mut machine =
            Machine { buffers: self.buffers.clone(), ..Machine::new(program, self.world, Phase::Output, memory) };
        machine.run().map(|()| machine)
    }

    fn new(program: &'a Program<'a>, world: World, phase: Phase, memory: Memory) -> Self {
        Self {
            program,
            memory,
            events: Vec::new(),
            hazards: BTreeMap::new(),
            world,
            phase,
            ran: FxHashMap::default(),
            buffers: FxHashMap::default(),
            rows: vec![[Word::UNDEFINED.field(0, 32); LANES]; program.rows],
            incoming: FxHashMap::default(),
            physical: FxHashMap::default(),
            exec: world.entry_exec(),
            alive: ALL_LANES,
            scc: Word::UNDEFINED.field(0, 1),
            mode: 0,
        }
    }

    fn steps_in(&self, block: BlockId) -> &'a [Step<'a>] {
        let insts = &self.program.code.function.blocks[block.index()].insts;
        &self.program.steps[insts.start as usize..insts.end as usize]
    }

    fn run(&mut self) -> Result<(), Stopped> {
        let blocks = &self.program.code.function.blocks;
        let (mut block, mut last) = (BlockId(0), InstId(0));
        for _ in 0..MAX_BLOCKS {
            if block.index() >= blocks.len() {
                self.fence(last, Vec::new());
                return Ok(());
            }
            let mut next = BlockId(block.0 + 1);
            let mut exec_before_branch = None;
            for step in self.steps_in(block) {
                last = step.inst;
                self.ran.insert(step.inst, self.memory.epoch);
                if matches!(step.operation, Operation::If | Operation::Else | Operation::Loop) {
                    exec_before_branch = Some(self.exec);
                }
                let flow = self.execute(step).map_err(|stop| (step.inst, stop))?;
                self.forget_dead_values(step);
                match flow {
                    Flow::Next => continue,
                    Flow::Jump(target) => next = target,
                    Flow::Exit => next = BlockId(u32::MAX),
                }
                break;
            }
            self.feed_phis(block, exec_before_branch.unwrap_or(self.exec));
            block = next;
        }
        Err((last, Stop::Endless))
    }

    /// Lanes that leave by either edge hand their values to the PHIs there.
    fn feed_phis(&mut self, from: BlockId, exec: u64) {
        for &successor in &self.program.code.function.blocks[from.index()].successors {
            for phi in self.steps_in(successor).iter().take_while(|step| matches!(step.operation, Operation::Phi)) {
                let Some(pair) = phi.inputs.chunks_exact(2).find(|pair| pair[1].kind() == OperandKind::Block(from))
                else {
                    continue;
                };
                let lanes = if self.program.is_scalar(&phi.defs[0]) { ALL_LANES } else { exec };
                let rows = self.rows_of(&pair[0]);
                let held = self.incoming.entry(phi.inst).or_insert_with(|| vec![registers::UNDEFINED_ROW; rows.len()]);
                for (held, row) in held.iter_mut().zip(rows) {
                    lanes_of(lanes).for_each(|lane| held[lane] = row[lane]);
                }
            }
        }
    }

    fn phi(&mut self, step: &Step) {
        let block = self.program.code.function.inst(step.inst).block;
        let joins =
            self.steps_in(block).iter().any(|step| matches!(step.operation, Operation::EndCf | Operation::Else));
        let exec = self.exec;
        self.exec = if joins { ALL_LANES } else { exec };
        for (dword, row) in self.incoming.get(&step.inst).cloned().into_iter().flatten().enumerate() {
            self.set_row(&step.defs[0], dword, row);
        }
        self.exec = exec;
    }

    fn execute(&mut self, step: &Step) -> Result<Flow, Stop> {
        match &step.operation {
            Operation::Copy => self.copy(step),
            Operation::Constant(value) => self.set_mask(&step.defs[0], *value as u64),
            Operation::RegSequence | Operation::ImplicitDef => self.reg_sequence(step),
            Operation::Phi => self.phi(step),
            Operation::ReadFirstLane => self.read_first_lane(step),
            Operation::Alu(alu) => self.compute(step, alu),
            Operation::Transfer(transfer) => self.transfer(step, transfer)?,
            Operation::Image(image) => self.image(step, image)?,
            Operation::Ignore => {}
            Operation::SetMode => self.mode += 1,
            Operation::Observe => self.observe(step.inst, self.register_values(step), Published::new()),
            Operation::Fence | Operation::Opaque => {
                self.fence(step.inst, self.register_values(step));
                let fresh = self.world.draw(Draw::Exit, self.memory.epoch.into());
                step.defs.iter().for_each(|def| self.set_mask(def, fresh));
                if matches!(step.operation, Operation::Opaque) && fresh.is_multiple_of(3) {
                    return Ok(Flow::Exit);
                }
            }
            _ => return self.steer(step),
        }
        Ok(Flow::Next)
    }

    fn steer(&mut self, step: &Step) -> Result<Flow, Stop> {
        let before = self.exec;
        let jumps = match step.operation {
            Operation::If => {
                self.exec &= self.mask(&step.inputs[0])?;
                self.set_mask(&step.defs[0], before & !self.exec);
                self.exec == 0
            }
            Operation::Else => {
                self.exec = self.mask(&step.inputs[0])? & !before;
                self.set_mask(&step.defs[0], before);
                self.exec == 0
            }
            Operation::IfBreak => {
                self.set_mask(&step.defs[0], self.mask(&step.inputs[0])? & before | self.mask(&step.inputs[1])?);
                false
            }
            Operation::Loop => {
                self.exec &= !self.mask(&step.inputs[0])?;
                self.exec != 0
            }
            Operation::EndCf => {
                self.exec |= self.mask(&step.inputs[0])? & self.alive;
                false
            }
            Operation::Kill => {
                let condition = self.mask(&step.inputs[0])?;
                let killed = before & if step.inputs[1].imm() == Some(0) { !condition } else { condition };
                (self.alive, self.exec) = (self.alive & !killed, before & !killed);
                return Ok(if self.alive & self.world.entry_exec() == 0 { Flow::Exit } else { Flow::Next });
            }
            Operation::Branch(None) => true,
            Operation::Branch(Some(value)) => defined(self.scc)? == value,
            _ => {
                self.observe(step.inst, self.register_values(step), Published::new());
                return Ok(Flow::Exit);
            }
        };
        let target = step.inputs.iter().find_map(|operand| match operand.kind() {
            OperandKind::Block(block) if jumps => Some(block),
            _ => None,
        });
        Ok(target.map_or(Flow::Next, Flow::Jump))
    }

    fn register_values(&self, step: &Step) -> Vec<Word> {
        let is_register = |operand: &&Operand| operand.reg().is_some() && !operand.is_def();
        let mut values = Vec::new();
        for operand in step.inputs.iter().chain(step.implicit).filter(is_register) {
            let lanes = if self.program.is_scalar(operand) { 1 } else { self.exec };
            for row in self.rows_of(operand) {
                values.extend(lanes_of(lanes).map(|lane| row[lane]));
            }
        }
        values
    }

    fn observe(&mut self, inst: InstId, values: Vec<Word>, stores: Published) {
        self.events.push(Event { inst, exec: self.exec, values, stores });
    }

    fn fence(&mut self, inst: InstId, values: Vec<Word>) {
        let stores = self.memory.publish();
        self.observe(inst, values, stores);
    }

    /// Makes a volatile or atomic access visible.
    fn order(&mut self, step: &Step, addresses: Vec<Word>) {
        if step.claims.atomic {
            self.fence(step.inst, addresses);
        } else if step.claims.volatile {
            self.observe(step.inst, addresses, Published::new());
        }
    }

    fn note(&mut self, hazard: Hazard, step: &Step) {
        if self.phase != Phase::Speculation {
            // The other hazards depend on a mode, but a generic load that is written anew has no excuse.
            let function = self.program.code.function;
            let result = step.defs.first().and_then(Operand::reg).filter(|_| hazard == Hazard::BeyondScalarUnit);
            self.hazards.entry((hazard, result.map(|reg| function.slice(function.reg(reg).name)))).or_insert(step.inst);
        }
    }

    /// Maps what the signature promises, and what dereferenceable loads would read on paths and in
    /// lanes that did not run. Values that the run left behind are kept.
    fn speculate(&mut self) -> Result<(), Stopped> {
        let program = self.program;
        for &objects::Object { register, bytes, align } in &program.objects {
            let [low, high] = [0, 1].map(|index| self.argument(register, 2, index, None));
            let extent = Extent::new(Space::Global, high << 32 | low, bytes);
            // Whatever the pointer's alignment, no page ends within an aligned dword.
            self.memory.touched.push(Touch { extent, align: align.max(4), inst: InstId(0) });
        }
        if !program.steps.iter().any(|step| step.claims.dereferenceable) {
            return Ok(());
        }
        (self.phase, self.exec) = (Phase::Speculation, ALL_LANES);
        // What comes from loads that did not run. A pointer is valid only on the paths that load it.
        let mut unloaded = FxHashSet::default();
        for step in &program.steps {
            let computes = matches!(
                step.operation,
                Operation::Copy
                    | Operation::Constant(_)
                    | Operation::RegSequence
                    | Operation::ReadFirstLane
                    | Operation::Alu(_)
            );
            let loads = matches!(step.operation, Operation::Transfer(_) | Operation::Image(_))
                && !(step.defs.is_empty() || step.claims.volatile || step.claims.atomic);
            if !computes && !loads {
                continue;
            }
            let needs_unloaded = step.inputs.iter().filter_map(Operand::reg).any(|reg| unloaded.contains(&reg));
            if needs_unloaded || (loads && !self.ran.contains_key(&step.inst)) {
                unloaded.extend(step.defs.iter().filter_map(Operand::reg));
            }
            // A pointer that was loaded after a fence must come out the same again.
            self.memory.epoch = self.ran.get(&step.inst).copied().unwrap_or(0);
            // Only a dereferenceable load says anything of its address on other paths.
            if !needs_unloaded
                && let Err(stop) = self.execute(step)
                && step.claims.dereferenceable
            {
                return Err((step.inst, stop));
            }
        }
        Ok(())
    }
}
