// The parser's tables of opcode and register names, filled with only the names in use.
//
// Left to itself, the parser indexes every opcode and register of AMDGPU on first use, which adds
// a third to the compile time of a small shader. It does that only for a table that is empty.

#pragma once

#include "llvm/ADT/StringExtras.h"
#include "llvm/CodeGen/MIRParser/MIParser.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

namespace egmerge {
using namespace llvm;

// The tables are private, and an explicit instantiation is the one place where C++ lets us name them.
inline StringMap<unsigned> &opcodeTable(PerTargetMIParsingState &);
inline StringMap<Register> &registerTable(PerTargetMIParsingState &);
template <auto Opcodes, auto Registers> struct Tables {
  friend StringMap<unsigned> &opcodeTable(PerTargetMIParsingState &State) { return State.*Opcodes; }
  friend StringMap<Register> &registerTable(PerTargetMIParsingState &State) { return State.*Registers; }
};
template struct Tables<&PerTargetMIParsingState::Names2InstrOpCodes, &PerTargetMIParsingState::Names2Regs>;

template <typename T, typename Predicate>
void learn(StringMap<T> &Table, StringRef Name, unsigned Count, Predicate HasName) {
  if (Table.contains(Name))
    return;
  auto Numbers = seq(Count);
  if (auto Found = find_if(Numbers, HasName); Found != Numbers.end())
    Table.try_emplace(Name, *Found);
}

// Makes the opcodes and physical registers that `Source` names known to `State`.
inline void learnNames(PerTargetMIParsingState &State, const TargetSubtargetInfo &Subtarget, StringRef Source) {
  const TargetInstrInfo &TII = *Subtarget.getInstrInfo();
  const TargetRegisterInfo &TRI = *Subtarget.getRegisterInfo();
  registerTable(State).try_emplace("noreg", Register());
  SmallVector<StringRef> Words;
  SplitString(Source, Words, " ,(\n");
  for (StringRef Word : Words) {
    if (isUpper(Word.front()))
      learn(opcodeTable(State), Word, TII.getNumOpcodes(),
            [&](unsigned Opcode) { return TII.getName(Opcode) == Word; });
    else if (Word.consume_front("$"))
      learn(registerTable(State), Word, TRI.getNumRegs(),
            [&](unsigned Reg) { return Word.equals_insensitive(TRI.getName(Reg)); });
  }
}

} // namespace egmerge
