#pragma once

#include <map>

#include "launch/control/messages.hpp"
#include "store/directory.hpp"

namespace profrun::launch {

/// What the launchers have said to one request.
struct Answers {
  std::map<std::filesystem::path, Answer> given;  ///< By the journal of the launcher.
  std::vector<std::filesystem::path> silent;      ///< Of launchers that neither answered nor ended.
};

/// `profrun ctl`'s way to the launchers of a job: through the board in its run directory, or
/// through their sockets where that is quicker or the only way.
class JobContact {
 public:
  /// Throws std::runtime_error if no job is running there.
  explicit JobContact(store::Directory directory);

  /// That of one of the running launchers.
  [[nodiscard]] const store::Header& header() const { return header_; }
  [[nodiscard]] const std::vector<std::filesystem::path>& journals() const { return journals_; }

  /// Calls `meanwhile`, perhaps on another thread, while it waits. Throws std::runtime_error if a
  /// launcher refuses, or none answers.
  Answers ask(const Request& request, const std::function<void()>& meanwhile = [] {});

 private:
  [[nodiscard]] Answers ask_by_sockets(const Request& request) const;
  Answers ask_by_board(Request request, const std::function<void()>& meanwhile) const;
  [[noreturn]] void throw_no_answer(const std::string& problem) const;
  [[noreturn]] void throw_no_job() const;

  store::Directory directory_;
  std::vector<std::filesystem::path> journals_;
  std::vector<std::filesystem::path> running_;
  store::Header header_;
  bool has_board_failed_ = false;
};

}  // namespace profrun::launch
