// One machine function as a small MIR file of its own.
//
// LLVM's printer numbers the metadata of the whole module for every function, which is
// quadratic. This one numbers only what the function mentions, and keeps those numbers so that
// new instructions can refer to the same values and nodes.

#pragma once

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/CodeGen/MIRYamlMapping.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ModuleSlotTracker.h"
#include "llvm/IR/Operator.h"
#include "llvm/Target/TargetMachine.h"

namespace egmerge {
using namespace llvm;

// Numbers things in the order in which they are first seen.
template <typename T> struct Numbering : MapVector<T, unsigned> {
  unsigned number(T Item) { return this->try_emplace(Item, this->size()).first->second; }
};

class Description {
public:
  std::string Text;
  std::vector<MachineBasicBlock *> Blocks;
  std::vector<MachineInstr *> Instructions;
  DenseSet<Register> Registers;
  Numbering<const Value *> Pointers;
  Numbering<const MDNode *> Nodes;

  explicit Description(MachineFunction &MF)
      : MF(MF), MRI(MF.getRegInfo()), TII(*MF.getSubtarget().getInstrInfo()),
        TRI(*MF.getSubtarget().getRegisterInfo()) {
    Out.SetBufferSize(1 << 12);
    // The body comes last in the file, but it decides what the IR has to hold.
    for (MachineBasicBlock &Block : MF)
      printBlock(Block);
    Out.flush();
    std::string Body = std::exchange(Text, {});
    printIR();
    printProperties();
    Out << "body: |\n" << Body;
    Out.flush();
  }

private:
  MachineFunction &MF;
  const MachineRegisterInfo &MRI;
  const TargetInstrInfo &TII;
  const TargetRegisterInfo &TRI;
  raw_string_ostream Out{Text};
  ModuleSlotTracker NoSlots{nullptr};
  SmallVector<StringRef> SyncScopes;
  SetVector<const MDNode *> ScopeLists;

  void printIR() {
    const Function &F = MF.getFunction();
    Out << "--- |\n  target triple = \"" << MF.getTarget().getTargetTriple().str() << "\"\n  define "
        << callingConvention(F.getCallingConv()) << " void @" << FUNCTION_NAME << '(';
    for (const Argument &Arg : F.args())
      Out << (Arg.getArgNo() ? ", ptr " : "ptr ") << F.getAttributes().getParamAttrs(Arg.getArgNo()).getAsString()
          << " %argument" << Arg.getArgNo();
    Out << ") #0 {\n";
    printPointers();
    // The first attribute of a name counts, so the subtarget's stand before the function's own.
    Out << "  }\n  attributes #0 = { \"target-cpu\"=\"" << MF.getSubtarget().getCPU() << "\" \"target-features\"=\""
        << MF.getSubtarget().getFeatureString() << "\" " << F.getAttributes().getFnAttrs().getAsString() << " }\n";
    printModuleFlags(*F.getParent());
    printScopes();
  }

  static StringRef callingConvention(CallingConv::ID Convention) {
    switch (Convention) {
    case CallingConv::AMDGPU_KERNEL: return "amdgpu_kernel";
    case CallingConv::AMDGPU_VS: return "amdgpu_vs";
    case CallingConv::AMDGPU_LS: return "amdgpu_ls";
    case CallingConv::AMDGPU_HS: return "amdgpu_hs";
    case CallingConv::AMDGPU_ES: return "amdgpu_es";
    case CallingConv::AMDGPU_GS: return "amdgpu_gs";
    case CallingConv::AMDGPU_PS: return "amdgpu_ps";
    case CallingConv::AMDGPU_CS: return "amdgpu_cs";
    case CallingConv::AMDGPU_CS_Chain: return "amdgpu_cs_chain";
    case CallingConv::AMDGPU_CS_ChainPreserve: return "amdgpu_cs_chain_preserve";
    case CallingConv::AMDGPU_Gfx: return "amdgpu_gfx";
    case CallingConv::AMDGPU_Gfx_WholeWave: return "amdgpu_gfx_whole_wave";
    default: return "ccc";
    }
  }

  // How each pointer is derived, less the indices. The values that this names join the list.
  void printPointers() {
    for (unsigned Number = 0; Number < Pointers.size(); ++Number) {
      const Value *Pointer = Pointers.begin()[Number].first;
      Out << "    %" << Number << " = ";
      const auto *Step = dyn_cast<Operator>(Pointer);
      if (isa<AllocaInst>(Pointer)) {
        Out << "alloca i8";
      } else if (isa<Argument, GlobalVariable, GEPOperator>(Pointer)) {
        Out << "getelementptr i8, ";
        printValue(Step ? Step->getOperand(0) : Pointer);
      } else if (Step && Instruction::isCast(Step->getOpcode())) {
        Out << Instruction::getOpcodeName(Step->getOpcode()) << ' ';
        printValue(Step->getOperand(0));
        Out << " to " << *Step->getType();
      } else if (isa<InsertElementInst>(Pointer)) {
        Out << "insertelement ";
        interleaveComma(Step->operand_values(), Out, [&](const Value *Operand) { printValue(Operand); });
      } else {
        Out << "call ptr @opaque()";
      }
      Out << '\n';
    }
  }

  void printValue(const Value *Operand) {
    if (isa<ConstantData, ConstantVector>(Operand))
      Operand->printAsOperand(Out, /*PrintType=*/true, NoSlots);
    else if (const auto *Arg = dyn_cast<Argument>(Operand))
      Out << *Arg->getType() << " %argument" << Arg->getArgNo();
    else
      Out << *Operand->getType() << (isa<GlobalVariable>(Operand) ? " @" : " %") << Pointers.number(Operand);
  }

  void printModuleFlags(const Module &M) {
    SmallVector<Module::ModuleFlagEntry> Flags;
    M.getModuleFlagsMetadata(Flags);
    SmallVector<std::string> Names;
    for (const Module::ModuleFlagEntry &Flag : Flags) {
      if (const auto *Value = mdconst::dyn_extract_or_null<ConstantInt>(Flag.Val)) {
        Out << "  " << Names.emplace_back("!flag" + utostr(Names.size())) << " = !{i32 1, !\"";
        printEscapedString(Flag.Key->getString(), Out);
        Out << "\", i32 " << Value->getValue() << "}\n";
      }
    }
    Out << "  !llvm.module.flags = !{" << join(Names, ", ") << "}\n";
  }

  void printScopes() {
    SetVector<const MDNode *> Scopes;
    for (const MDNode *List : ScopeLists) {
      Out << "  !" << Nodes.number(List) << " = !{";
      ListSeparator Comma;
      for (const MDOperand &Element : List->operands()) {
        if (const auto *Scope = dyn_cast_or_null<MDNode>(Element)) {
          Scopes.insert(Scope);
          Out << Comma << '!' << Nodes.number(Scope);
        }
      }
      Out << "}\n";
    }
    for (const MDNode *Scope : Scopes)
      if (const MDNode *Domain = AliasScopeNode(Scope).getDomain())
        Out << "  !" << Nodes.number(Scope) << " = !{!\"\", !" << Nodes.number(Domain) << "}\n";
  }

  void printProperties() {
    std::unique_ptr<yaml::MachineFunctionInfo> Info(MF.getTarget().convertFuncInfoToYAML(MF));
    std::string Document;
    raw_string_ostream Stream(Document);
    yaml::Output Yaml(Stream);
    Yaml.setWriteDefaultValues(true);
    Yaml << Info;
    Out << "---\nname: " << FUNCTION_NAME << "\nisSSA: " << toStringRef(MRI.isSSA()) << "\nmachineFunctionInfo:\n";
    for (StringRef Line : split(Document, '\n'))
      if (!Line.empty() && Line != "---" && Line != "...")
        Out << "  " << Line << '\n';
  }

  void printBlock(MachineBasicBlock &Block) {
    Blocks.push_back(&Block);
    Out << "  bb." << Block.getNumber() << ":\n    successors:";
    ListSeparator Comma(",");
    for (const MachineBasicBlock *Successor : Block.successors())
      Out << Comma << " %bb." << Successor->getNumber();
    Out << '\n';
    for (MachineInstr &MI : Block.instrs()) {
      Instructions.push_back(&MI);
      printInstruction(MI);
      if (MI.isBundledWithSucc() != MI.isBundledWithPred())
        Out << (MI.isBundledWithSucc() ? " {" : "\n    }");
      Out << '\n';
    }
  }

  void printInstruction(const MachineInstr &MI) {
    static const std::pair<MachineInstr::MIFlag, const char *> Flags[] = {
        {MachineInstr::NoUWrap, "nuw "},
        {MachineInstr::NoSWrap, "nsw "},
        {MachineInstr::Disjoint, "disjoint "},
        {MachineInstr::NoMerge, "nomerge "},
        {MachineInstr::NoConvergent, "noconvergent "},
    };
    auto IsResult = [](const MachineOperand &Op) { return Op.isReg() && Op.isDef() && !Op.isImplicit(); };
    unsigned Results = find_if_not(MI.operands(), IsResult) - MI.operands_begin();
    Out << "    ";
    for (unsigned Index = 0; Index < Results; ++Index) {
      printRegister(MI.getOperand(Index), /*IsResult=*/true);
      Out << (Index + 1 < Results ? ", " : " = ");
    }
    for (auto [Flag, Word] : Flags)
      if (MI.getFlag(Flag))
        Out << Word;
    Out << TII.getName(MI.getOpcode());

    ListSeparator Comma(",");
    bool PrintTies = MI.hasComplexRegisterTies();
    for (unsigned Index = Results; Index < MI.getNumOperands(); ++Index) {
      const MachineOperand &Op = MI.getOperand(Index);
      Out << Comma << ' ';
      printOperand(MI, Index);
      if (PrintTies && Op.isReg() && Op.isTied() && !Op.isDef())
        Out << "(tied-def " << MI.findTiedOperandIdx(Index) << ')';
    }
    for (auto [Word, Node] : {std::pair{" pcsections !", MI.getPCSections()},
                              std::pair{" mmra !", MI.getMMRAMetadata()},
                              std::pair{" debug-location !", MI.getDebugLoc().getAsMDNode()}})
      if (Node)
        Out << Comma << Word << Nodes.number(Node);
    for (auto [Index, Memory] : enumerate(MI.memoperands())) {
      Out << (Index ? ", " : " :: ");
      printMemory(*Memory);
    }
  }

  void printOperand(const MachineInstr &MI, unsigned Index) {
    const MachineOperand &Op = MI.getOperand(Index);
    if (Op.isReg())
      printRegister(Op, /*IsResult=*/false);
    else if (Op.isImm() && MI.isOperandSubregIdx(Index))
      MachineOperand::printSubRegIdx(Out, Op.getImm(), &TRI);
    else if (Op.isImm())
      Out << Op.getImm();
    else if (Op.isMetadata())
      Out << '!' << Nodes.number(Op.getMetadata());
    else if (Op.isRegMask())
      Out << "regmask";
    else
      Op.print(Out, NoSlots, LLT(), Index, false, false, false, 0, &TRI);
  }

  void printRegister(const MachineOperand &Op, bool IsResult) {
    if (Op.isImplicit())
      Out << (Op.isDef() ? "implicit-def " : "implicit ");
    else if (Op.isDef() && !IsResult)
      Out << "def ";
    for (auto [IsSet, Word] : {std::pair{Op.isDead(), "dead "}, std::pair{Op.isKill(), "killed "},
                               std::pair{Op.isUndef(), "undef "}, std::pair{Op.isEarlyClobber(), "early-clobber "}})
      if (IsSet)
        Out << Word;
    Register Reg = Op.getReg();
    Out << printReg(Reg, &TRI);
    if (Op.getSubReg())
      Out << '.' << TRI.getSubRegIndexName(Op.getSubReg());
    if (Reg.isVirtual()) {
      Registers.insert(Reg);
      if (Op.isDef() || MRI.def_empty(Reg))
        Out << ':' << printRegClassOrBank(Reg, MRI, &TRI);
    }
  }

  // LLVM prints a copy without the pointer and the metadata, which then get their numbers here.
  void printMemory(const MachineMemOperand &Memory) {
    MachinePointerInfo Address = Memory.getPointerInfo();
    if (Memory.getValue())
      Address.V = static_cast<const Value *>(nullptr);
    MachineMemOperand Bare(Address, Memory.getFlags(), Memory.getMemoryType(), Memory.getBaseAlign(), AAMDNodes(),
                           nullptr, Memory.getSyncScopeID(), Memory.getSuccessOrdering(), Memory.getFailureOrdering());
    SmallString<128> Printed;
    raw_svector_ostream Stream(Printed);
    Bare.print(Stream, NoSlots, SyncScopes, MF.getFunction().getContext(), &MF.getFrameInfo(), &TII);
    StringRef Rest = Printed.str().drop_back();

    if (const Value *Pointer = Memory.getValue()) {
      StringRef Preposition = !Memory.isStore() ? " from " : Memory.isLoad() ? " on " : " into ";
      StringRef Head = Rest.take_front(std::min(Rest.find(Preposition), Rest.find(", ")));
      Out << Head << Preposition << "%ir." << Pointers.number(Pointer);
      Rest = Rest.drop_front(Head.size());
      if (Rest.consume_front(Preposition))
        Rest.consume_front("unknown-address");
    }
    Out << Rest;

    AAMDNodes Aliasing = Memory.getAAInfo();
    for (const MDNode *List : {Aliasing.Scope, Aliasing.NoAlias})
      if (List)
        ScopeLists.insert(List);
    const std::pair<const char *, const MDNode *> Attached[] = {
        {"tbaa", Aliasing.TBAA},       {"alias.scope", Aliasing.Scope},
        {"noalias", Aliasing.NoAlias}, {"noalias.addrspace", Aliasing.NoAliasAddrSpace},
        {"range", Memory.getRanges()},
    };
    for (auto [Kind, Node] : Attached)
      if (Node)
        Out << ", !" << Kind << " !" << Nodes.number(Node);
    Out << ')';
  }
};

} // namespace egmerge
