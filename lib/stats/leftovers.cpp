#include "stats/leftovers.hpp"

#include <algorithm>

#include "store/journal.hpp"
#include "sys/files.hpp"

namespace profrun::stats {
namespace {

namespace fs = std::filesystem;

/// A link, which a full disk still takes, to the name of the journal that the scratch belongs to.
fs::path marker(const protocol::Scratch& scratch) { return scratch.root / "kept"; }

/// Whether the journal or its sequel is whole, so that the spools are needed no more.
bool ends_on_disk(const fs::path& journal) {
  const fs::path sequel = store::Directory::recovered_journal(journal);
  store::JournalReader reader(fs::exists(sequel) ? sequel : journal);
  for (store::Record record; reader.next(record);) {
  }
  return reader.is_whole();
}

}  // namespace

bool has_unsaved_traces(const Run& run, const protocol::Scratch& scratch) {
  const auto is_unsaved = [&](const Window& window) {
    return !window.trace.empty() && fs::exists(scratch.agent_trace(window.update.id));
  };
  return std::ranges::any_of(run.ranks, [&](const auto& rank) {
    return std::ranges::any_of(rank.second.windows, is_unsaved);
  });
}

void keep_scratch(const store::Claim& claim, const protocol::Scratch& scratch) {
  std::error_code ignored;
  fs::create_symlink(claim.journal_path.filename(), marker(scratch), ignored);
}

bool is_kept(const protocol::Scratch& scratch) {
  std::error_code ignored;
  return fs::is_symlink(marker(scratch), ignored);
}

void take_in_leftovers(const store::Directory& directory, const Run& run) {
  for (const fs::path& journal : directory.journals()) {
    const fs::path sequel = store::Directory::recovered_journal(journal);
    std::optional<store::Header> header = store::read_header(journal);
    if (!header && fs::exists(sequel)) header = store::read_header(sequel);
    if (!header) continue;
    const protocol::Scratch scratch{header->scratch};
    if (!is_kept(scratch) || fs::read_symlink(marker(scratch)) != journal.filename()) continue;
    if (fs::is_symlink(sequel) && fs::read_symlink(sequel).parent_path() == scratch.root) {
      sys::replace_file(sequel, [&](const fs::path& draft) {
        fs::copy_file(sequel, draft, fs::copy_options::overwrite_existing);
      });
    }
    if (ends_on_disk(journal) && !has_unsaved_traces(run, scratch)) fs::remove_all(scratch.root);
  }
}

}  // namespace profrun::stats
