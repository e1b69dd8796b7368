#include "run/replay.hpp"

#include <stdexcept>

#include "run/fold.hpp"
#include "run/journal.hpp"
#include "run/spool.hpp"
#include "sys/process.hpp"

namespace profrun::run {

Run replay(const Directory& directory) {
  const auto journals = directory.journals();
  if (journals.empty()) {
    throw std::runtime_error(directory.root.string() + " holds no profrun run: it has no journal");
  }
  Run run;
  Observer nobody;
  Fold fold(run, nobody);
  for (const auto& path : {journals.front(), Directory::sequel(journals.front())}) {
    if (!std::filesystem::exists(path)) continue;
    JournalReader reader(path);
    for (Record record; reader.next(record);) fold.add(record);
  }
  const auto& header = fold.header();
  if (!header)
    throw std::runtime_error(journals.front().string() + " was cut before its first entry");
  // On the launcher's own node, the spools have what had not reached the journal yet.
  if (!run.ending && header->host == sys::host_name()) {
    read_spools({header->scratch}, [&](const Record& record) { fold.add(record); });
  }
  return run;
}

}  // namespace profrun::run
