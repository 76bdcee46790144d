// The optimizer's edits, made all or not at all.
//
// Every new instruction and operand is first parsed into a block outside the function. Only when
// all of that has worked is the function touched.

#pragma once

#include "describe.h"
#include "names.h"
#include "llvm/AsmParser/SlotMapping.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

namespace egmerge {

// One line of a reply: `VERB PLACE TEXT`. The server's documentation lists the verbs.
struct Command {
  std::string Verb;
  size_t Place = 0;
  std::string Text;

  bool hasInstruction() const { return Verb == "insert" || Verb == "append" || Verb == "operand"; }
  bool isEdit() const { return hasInstruction() || Verb == "remove"; }
};

class Editor {
public:
  Editor(MachineFunction &MF, const Description &Described, ArrayRef<Command> Commands)
      : MF(MF), Described(Described), Commands(Commands), Scratch(MF.CreateMachineBasicBlock()) {}

  ~Editor() {
    Scratch->clear();
    MF.deleteMachineBasicBlock(Scratch);
  }

  // Checks the edits and parses their instructions, without a change to the function's code.
  Error prepare(PerTargetMIParsingState &Target) {
    std::string Source = "bb.0:\n";
    for (const Command &Edit : Commands)
      if (Edit.hasInstruction())
        Source += Edit.Text + '\n';
    if (Error Failure = parse(Source, Target))
      return Failure;
    if (Scratch->size() != size_t(count_if(Commands, std::mem_fn(&Command::hasInstruction))))
      return createStringError("an edit is not one instruction");

    auto New = Scratch->begin();
    for (const Command &Edit : Commands) {
      const MachineInstr *Parsed = Edit.hasInstruction() ? &*New++ : nullptr;
      if (Edit.isEdit() && !fits(Edit, Parsed))
        return createStringError("an edit does not fit the function");
    }
    return Error::success();
  }

  void apply() {
    auto Next = Scratch->begin();
    for (const Command &Edit : Commands) {
      if (!Edit.hasInstruction())
        continue;
      MachineInstr &New = *Next++;
      if (Edit.Verb == "append") {
        MachineBasicBlock &Block = *Described.Blocks[Edit.Place];
        Block.splice(Block.end(), Scratch, &New);
        continue;
      }
      MachineInstr &Old = *Described.Instructions[Edit.Place];
      if (Edit.Verb == "insert")
        Old.getParent()->splice(&Old, Scratch, &New);
      else
        assign(Old.getOperand(New.getOperand(0).getImm()), New.getOperand(1));
    }
    // Last, because the other edits use these as landmarks.
    SetVector<MachineInstr *> Removed;
    for (const Command &Edit : Commands)
      if (Edit.Verb == "remove")
        Removed.insert(Described.Instructions[Edit.Place]);
    for (MachineInstr *Old : Removed)
      Old->eraseFromParent();
  }

private:
  MachineFunction &MF;
  const Description &Described;
  ArrayRef<Command> Commands;
  MachineBasicBlock *Scratch;

  bool fits(const Command &Edit, const MachineInstr *Parsed) const {
    if (Edit.Verb == "append")
      return Edit.Place < Described.Blocks.size();
    if (Edit.Place >= Described.Instructions.size())
      return false;
    const MachineInstr &Old = *Described.Instructions[Edit.Place];
    if (Edit.Verb != "operand")
      return Edit.Verb == "remove" ? !Old.isBundled() : !Old.isBundledWithPred();
    return Parsed->getNumOperands() == 2 && Parsed->getOperand(0).isImm() &&
           uint64_t(Parsed->getOperand(0).getImm()) < Old.getNumOperands() &&
           Old.getOperand(Parsed->getOperand(0).getImm()).getType() == Parsed->getOperand(1).getType() &&
           (Parsed->getOperand(1).isReg() || Parsed->getOperand(1).isImm());
  }

  static void assign(MachineOperand &Old, const MachineOperand &New) {
    if (New.isImm())
      return Old.setImm(New.getImm());
    Old.setReg(New.getReg());
    Old.setSubReg(New.getSubReg());
    Old.setIsKill(New.isKill());
  }

  Error parse(StringRef Source, PerTargetMIParsingState &Target) {
    learnNames(Target, MF.getSubtarget(), Source);
    SourceMgr Sources;
    Sources.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(Source), SMLoc());
    SlotMapping Slots;
    for (auto [Node, Number] : Described.Nodes)
      Slots.MetadataNodes[Number].reset(const_cast<MDNode *>(Node));
    PerFunctionMIParsingState State(MF, Sources, Slots, Target);
    State.MBBSlots[0] = Scratch;
    for (auto [Pointer, Number] : Described.Pointers)
      State.Slots2Values[Number] = Pointer;
    const MachineFrameInfo &Frame = MF.getFrameInfo();
    for (int Index = Frame.getObjectIndexBegin(); Index < Frame.getObjectIndexEnd(); ++Index) {
      if (Index < 0)
        State.FixedStackObjectSlots[Index - Frame.getObjectIndexBegin()] = Index;
      else
        State.StackObjectSlots[Index] = Index;
    }
    MachineRegisterInfo &MRI = MF.getRegInfo();
    for (Register Reg : Described.Registers) {
      VRegInfo *Info = State.VRegInfos[Reg.virtRegIndex()] = new (State.Allocator) VRegInfo;
      Info->Kind = VRegInfo::NORMAL;
      Info->Explicit = true;
      Info->D.RC = MRI.getRegClassOrNull(Reg);
      Info->VReg = Reg;
    }

    unsigned FirstNew = MRI.getNumVirtRegs();
    SMDiagnostic Diagnostic;
    bool Failed = parseMachineInstructions(State, Source, Diagnostic);
    for (auto [Number, Info] : State.VRegInfos)
      if (Info->VReg.virtRegIndex() >= FirstNew && Info->Kind == VRegInfo::NORMAL && Info->D.RC->isAllocatable())
        MRI.setRegClass(Info->VReg, Info->D.RC);
    // A register cannot be taken back, and later passes expect a class on each.
    bool Classless = false;
    for (unsigned Index = FirstNew; Index < MRI.getNumVirtRegs(); ++Index) {
      Register Reg = Register::index2VirtReg(Index);
      if (!MRI.getRegClassOrNull(Reg)) {
        MRI.setRegClass(Reg, Target.getRegClass("vgpr_32"));
        Classless = true;
      }
      MRI.noteNewVirtualRegister(Reg);
    }
    if (Failed)
      return createStringError(Diagnostic.getMessage() + " in `" + Diagnostic.getLineContents() + "`");
    return Classless ? createStringError("a new register has no allocatable class") : Error::success();
  }
};

} // namespace egmerge
