// The pass that takes the place of si-load-store-opt. It decides nothing: a function goes to
// `egmerge serve` as text, and edits come back.

// Written by `egmerge plugin`: FUNCTION_NAME, PROTOCOL and OPTIONS.
#include "settings.h"

#include "connection.h"
#include "trial.h"
#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineOptimizationRemarkEmitter.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include <deque>
#include <dlfcn.h>

namespace egmerge {
namespace {

cl::OptionCategory Category("egmerge options");

// The options `-egmerge-NAME`, which are handed on as `--NAME`.
struct Options {
  std::deque<cl::opt<bool>> Switches;
  std::deque<cl::list<std::string>> Lists;

  Options() {
    for (const auto &Option : OPTIONS) {
      if (Option.TakesValue)
        Lists.emplace_back(StringRef(Option.Name), cl::desc(Option.Help), cl::cat(Category));
      else
        Switches.emplace_back(StringRef(Option.Name), cl::desc(Option.Help), cl::cat(Category));
    }
  }
} Given;

// The command line of the child. A link to the program lies next to this library.
std::vector<std::string> serverCommand() {
  Dl_info Library{};
  dladdr(&Given, &Library);
  SmallString<256> Program;
  sys::fs::real_path(Library.dli_fname, Program);
  sys::path::remove_filename(Program);
  sys::path::append(Program, "egmerge");

  std::vector<std::string> Arguments{Program.str().str(), "serve", PROTOCOL};
  auto Flag = [](const cl::Option &Option) { return "--" + Option.ArgStr.split('-').second.str(); };
  for (const cl::opt<bool> &Switch : Given.Switches)
    if (Switch)
      Arguments.push_back(Flag(Switch));
  for (const cl::list<std::string> &List : Given.Lists)
    for (const std::string &Value : List)
      Arguments.push_back(Flag(List) + '=' + Value);
  return Arguments;
}

const PassInfo *stockPass() { return PassRegistry::getPassRegistry()->getPassInfo(StringRef("si-load-store-opt")); }

class MergePass : public MachineFunctionPass {
public:
  static char ID;

  MergePass() : MachineFunctionPass(ID) {}

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesCFG();
    // For trials of the stock pass.
    Usage.addRequired<AAResultsWrapperPass>();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  // Started this early, the child reads its rules while the first function is being selected.
  bool doInitialization(Module &M) override {
    Server.emplace(serverCommand());
    return MachineFunctionPass::doInitialization(M);
  }

  bool doFinalization(Module &) override {
    Trial::abandon();
    Server.reset();
    return false;
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    Trial::abandon();
    auto HasAccess = [](const MachineBasicBlock &Block) {
      return any_of(Block, [](const MachineInstr &MI) { return MI.mayLoadOrStore(); });
    };
    if (IsMisconfigured || skipFunction(MF.getFunction()) || none_of(MF, HasAccess))
      return false;
    Expected<bool> Changed = optimize(MF);
    if (Changed)
      return *Changed;
    Trial::abandon();
    Server.reset();
    warn(MF, "left unmerged: " + toString(Changed.takeError()));
    return false;
  }

private:
  std::optional<Connection> Server;
  bool IsMisconfigured = false;
  // Names of opcodes and registers, which are the same for all subtargets.
  std::optional<PerTargetMIParsingState> Names;

  Expected<bool> optimize(MachineFunction &MF) {
    if (!Server)
      Server.emplace(serverCommand());
    Description Described(MF);
    StringRef Name = GlobalValue::dropLLVMManglingEscape(MF.getName());
    Expected<std::vector<Command>> Commands = Server->ask(Name, Described.Text);
    while (Commands && !Commands->empty() && Commands->front().Verb == "trial") {
      if (std::optional<std::string> Report = Trial::run(MF.getFunction()))
        Commands = Server->exchange({*Report, "\n"});
      else if (Commands->front().Text == "stock")
        return runStockPass(MF);
      else
        break;
    }
    if (!Commands)
      return Commands.takeError();
    for (const Command &Message : *Commands) {
      if (Message.Verb == "warning") {
        warn(MF, Message.Text);
      } else if (Message.Verb == "error") {
        IsMisconfigured = true;
        MF.getFunction().getContext().emitError("egmerge: " + Message.Text);
      }
    }
    if (none_of(*Commands, std::mem_fn(&Command::isEdit)))
      return false;

    if (!Names)
      Names.emplace(MF.getSubtarget());
    Editor Edits(MF, Described, *Commands);
    if (Error Failure = Edits.prepare(*Names))
      return Failure;
    MachineOptimizationRemarkEmitter Remarks(MF, nullptr);
    for (const Command &Message : *Commands) {
      if (Message.Verb == "remark" && Message.Place < Described.Instructions.size()) {
        const MachineInstr &At = *Described.Instructions[Message.Place];
        Remarks.emit([&] {
          return MachineOptimizationRemark("egmerge", "Merged", At.getDebugLoc(), At.getParent()) << Message.Text;
        });
      }
    }
    Edits.apply();
    return true;
  }

  // Only in a trial's copy, which ends before the borrowed analyses would be freed twice.
  bool runStockPass(MachineFunction &MF) {
    auto *Stock = static_cast<FunctionPass *>(stockPass()->createPass());
    Stock->setResolver(getResolver());
    return Stock->runOnFunction(MF.getFunction());
  }

  static void warn(const MachineFunction &MF, const Twine &Message) {
    MF.getFunction().getContext().diagnose(
        DiagnosticInfoGeneric("egmerge: in function " + MF.getName() + ": " + Message, DS_Warning));
  }
};

char MergePass::ID = 0;

RegisterPass<MergePass> Registration("egmerge", "Merge memory instructions with egmerge");

void substitute(TargetMachine &TM, legacy::PassManagerBase &, TargetPassConfig *Config) {
  const PassInfo *Stock = stockPass();
  if (Stock && TM.getTargetTriple().isAMDGCN())
    Config->substitutePass(Stock->getTypeInfo(), &MergePass::ID);
}

RegisterTargetPassConfigCallback Substitution(substitute);

} // namespace
} // namespace egmerge
