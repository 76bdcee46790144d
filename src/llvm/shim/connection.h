// The optimizer as a child process, so that its failure cannot end the compiler.

#pragma once

#include "apply.h"
#include "llvm/Support/Errno.h"
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

namespace egmerge {

class Connection {
public:
  explicit Connection(std::vector<std::string> Arguments) : Program(Arguments.front()) {
    // Unlike a pipe, a socket can be written without the risk of SIGPIPE.
    int Ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, Ends)) {
      StartError = errno;
      return;
    }
    std::vector<char *> Pointers;
    for (std::string &Argument : Arguments)
      Pointers.push_back(Argument.data());
    Pointers.push_back(nullptr);
    posix_spawn_file_actions_t Actions;
    posix_spawn_file_actions_init(&Actions);
    posix_spawn_file_actions_adddup2(&Actions, Ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&Actions, Ends[1], STDOUT_FILENO);
    StartError = posix_spawn(&Child, Program.c_str(), &Actions, nullptr, Pointers.data(), environ);
    posix_spawn_file_actions_destroy(&Actions);
    close(Ends[1]);
    Socket = Ends[0];
  }

  Connection(const Connection &) = delete;

  ~Connection() {
    if (Socket >= 0)
      close(Socket);
    if (!StartError)
      sys::RetryAfterSignal(-1, waitpid, Child, nullptr, 0);
  }

  Expected<std::vector<Command>> ask(StringRef Name, StringRef Text) {
    return exchange({utostr(Name.size()) + ' ' + utostr(Text.size()) + '\n', Name, Text});
  }

  // Sends a message in parts, and reads the reply.
  Expected<std::vector<Command>> exchange(ArrayRef<StringRef> Message) {
    if (StartError)
      return createStringError("cannot run " + Program + ": " + sys::StrError(StartError));
    std::string Reply;
    if (!all_of(Message, [&](StringRef Part) { return send(Part); }) || !receive(Reply))
      return createStringError("the optimizer stopped without an answer");
    std::vector<Command> Commands;
    for (StringRef Line : split(StringRef(Reply).drop_back(End.size()), '\n')) {
      auto [Verb, Rest] = Line.split(' ');
      auto [Place, Words] = Rest.split(' ');
      Command Parsed{Verb.str(), 0, Words.str()};
      if (!Place.getAsInteger(10, Parsed.Place))
        Commands.push_back(Parsed);
      else if (!Line.empty())
        return createStringError("the optimizer's answer is malformed");
    }
    return Commands;
  }

private:
  static constexpr StringLiteral End = "\nend\n";
  std::string Program;
  pid_t Child = 0;
  int Socket = -1;
  int StartError = 0;

  bool send(StringRef Bytes) {
    while (!Bytes.empty()) {
      ssize_t Sent = sys::RetryAfterSignal(-1, ::send, Socket, Bytes.data(), Bytes.size(), MSG_NOSIGNAL);
      if (Sent < 0)
        return false;
      Bytes = Bytes.drop_front(Sent);
    }
    return true;
  }

  bool receive(std::string &Reply) {
    char Buffer[1 << 14];
    while (!StringRef(Reply).ends_with(End)) {
      ssize_t Received = sys::RetryAfterSignal(-1, ::read, Socket, &Buffer[0], sizeof Buffer);
      if (Received <= 0)
        return false;
      Reply.append(Buffer, Received);
    }
    return true;
  }
};

} // namespace egmerge
