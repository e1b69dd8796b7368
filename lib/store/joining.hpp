#pragma once

#include "store/presence.hpp"

/// Tells apart what a launcher may find where it is to write: its peers, its own earlier life, an
/// earlier run, and another job that is still running. The rule is one for directories and buckets.
namespace profrun::store {

/// What a directory or a bucket shows of the launchers that have written there.
class Site {
 public:
  using Path = std::filesystem::path;
  virtual ~Site() = default;

  /// Looks anew. The other functions take the journals that this has given.
  virtual std::vector<Path> journals() = 0;
  virtual Liveness liveness(const Path& journal) = 0;
  virtual bool has_succeeded(const Path& journal) = 0;
  virtual std::chrono::nanoseconds age(const Path& journal) = 0;
};

struct Arrival {
  enum class Kind {
    join,       ///< The site is empty, or has this launcher's run.
    supersede,  ///< `journals` are an earlier run, which must move aside.
    wait,       ///< A later look will tell.
    in_use,     ///< Another job is running there.
  };
  Kind kind = Kind::join;
  /// With `join`: those of the launchers whose place this one takes.
  std::vector<std::filesystem::path> journals;

  /// For Header::replaces.
  [[nodiscard]] std::vector<std::string> names() const;
};

/// `all` are the journals of the site's latest look, and `waited` is the time since its first.
/// After a minute, the answer is never `wait`.
Arrival judge_arrival(Site& site, const std::vector<Site::Path>& all, const Header& header,
                      std::chrono::nanoseconds waited);

/// For the folder inside a site to which a launcher gives way: whether its peers have gone there.
bool awaits_launcher(Site& inner, const Header& header);

}  // namespace profrun::store
