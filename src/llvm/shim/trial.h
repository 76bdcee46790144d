// Trials: a forked copy of the compiler finishes one function, and reports what it needs.
//
// The copy has the very state and options of the compiler, so its figures are those of the real
// result. It has none of the compiler's files, and never returns to the compiler's caller.

#pragma once

#include "llvm/CodeGen/MachineOptimizationRemarkEmitter.h"
#include "llvm/IR/Function.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/ErrorHandling.h"
#include <csignal>
#include <fcntl.h>
#include <filesystem>
#include <sys/wait.h>
#include <unistd.h>

namespace egmerge {
using namespace llvm;

class Trial {
public:
  // Returns the report as `KEY=VALUE` words, none if there can be no trial. In the copy it returns nothing.
  static std::optional<std::string> run(Function &F) {
    // A lock that another thread holds would stay locked in the copy.
    int Ends[2];
    if (numbersIn("/proc/self/task").size() != 1 || pipe2(Ends, O_CLOEXEC))
      return "";
    pid_t Copy = fork();
    if (Copy == 0) {
      becomeCopy(F, Ends[1]);
      return std::nullopt;
    }
    close(Ends[1]);
    char Report[PIPE_BUF];
    ssize_t Length = sys::RetryAfterSignal(-1, ::read, Ends[0], &Report[0], sizeof Report);
    close(Ends[0]);
    if (Copy > 0)
      sys::RetryAfterSignal(-1, waitpid, Copy, nullptr, 0);
    return std::string(Report, std::max<ssize_t>(Length, 0));
  }

  // Ends a copy that will not get to its report.
  static void abandon() {
    if (IsCopy)
      _exit(1);
  }

private:
  static inline bool IsCopy = false;

  // Swallows every diagnostic, and ends the copy at the assembly printer's last figure.
  struct Reporter : DiagnosticHandler {
    static constexpr StringLiteral Figures = "kernel-resource-usage";
    const Function &F;
    int Pipe;
    std::string Report;

    Reporter(const Function &F, int Pipe) : F(F), Pipe(Pipe) {}

    bool isAnalysisRemarkEnabled(StringRef Pass) const override { return Pass == Figures; }
    bool isAnyRemarkEnabled() const override { return true; }

    bool handleDiagnostics(const DiagnosticInfo &Info) override {
      if (Info.getSeverity() == DS_Error)
        abandon();
      const auto *Remark = dyn_cast<MachineOptimizationRemarkAnalysis>(&Info);
      if (!Remark || Remark->getPassName() != Figures || &Remark->getFunction() != &F)
        return true;
      // A figure that depends on unknown callees is an expression, and is left out.
      for (const auto &Figure : Remark->getArgs())
        if (all_of(Figure.Val, isDigit))
          Report += Figure.Key + '=' + Figure.Val + ' ';
      if (Remark->getRemarkName() == "VGPRSpill")
        _exit(::write(Pipe, Report.data(), Report.size()) < 0);
      return true;
    }
  };

  // LLVM's ways of failing all delete the compiler's output file, so the copy must take none of them.
  static void becomeCopy(Function &F, int Pipe) {
    IsCopy = true;
    for (int Signal = 1; Signal < NSIG; ++Signal)
      std::signal(Signal, SIG_DFL);
    remove_fatal_error_handler();
    install_fatal_error_handler([](void *, const char *, bool) { abandon(); });
    std::atexit(abandon);
    for (int File : numbersIn("/proc/self/fd"))
      if (File != Pipe)
        close(File);
    F.getContext().setDiagnosticHandler(std::make_unique<Reporter>(F, Pipe));
  }

  static std::vector<int> numbersIn(const char *Folder) {
    std::vector<int> Numbers;
    std::error_code Unreadable;
    for (const auto &Entry : std::filesystem::directory_iterator(Folder, Unreadable))
      Numbers.push_back(std::atoi(Entry.path().filename().c_str()));
    return Numbers;
  }
};

} // namespace egmerge
