#pragma once

#include <set>

#include "launch/control/messages.hpp"
#include "store/directory.hpp"

namespace profrun::launch {

/// What the launchers have said to one request.
struct Answers {
  struct Answer {
    std::string host;
    std::string text;
  };

  std::vector<Answer> given;
  std::set<std::filesystem::path> journals;   ///< Of the launchers that gave them.
  std::vector<std::filesystem::path> silent;  ///< Of launchers that neither answered nor ended.
};

/// `profrun ctl`'s way to the launchers of a job: through the board in its run directory, or
/// through their sockets where that is quicker or the only way.
class JobContact {
 public:
  /// Throws std::runtime_error if no job is running there.
  explicit JobContact(store::Directory directory);

  /// That of one of the running launchers.
  [[nodiscard]] const store::Header& header() const { return header_; }
  [[nodiscard]] const store::Directory& directory() const { return directory_; }
  [[nodiscard]] const std::vector<std::filesystem::path>& journals() const { return journals_; }
  /// Whether several launchers get each request, and so must be made to agree.
  [[nodiscard]] bool asks_whole_job() const { return has_board_ && header_.launchers > 1; }

  /// Calls `meanwhile` before it waits. Throws std::runtime_error if a launcher refuses, or none
  /// answers.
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
  bool has_board_;
  bool has_board_failed_ = false;
};

}  // namespace profrun::launch
