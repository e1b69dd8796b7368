#include "sampler/interpreter.hpp"

namespace profrun::sampler {
namespace {

constexpr int most_attempts = 3;
constexpr size_t most_threads = 1024;

}  // namespace

std::unique_ptr<Interpreter> Interpreter::find(pid_t pid, Frames& frames) {
  std::optional<Runtime> runtime = find_runtime(RemoteMemory(pid));
  if (!runtime) return nullptr;
  return std::unique_ptr<Interpreter>(new Interpreter(pid, std::move(*runtime), frames));
}

Interpreter::Interpreter(pid_t pid, Runtime runtime, Frames& frames)
    : memory_(pid), runtime_(std::move(runtime)), codes_(memory_, runtime_, frames) {}

std::span<const ThreadStack> Interpreter::read(Threads threads) {
  stack_count_ = 0;
  is_gone_ = is_gone_ || !take_snapshot(threads);
  if (is_gone_) {
    word_.clear();
    return {};
  }
  choose_walkers(threads);
  walk();
  for (int attempt = 1; attempt < most_attempts && !pending_.empty(); ++attempt) {
    for (StackWalker* walker : pending_) walker->queue();
    memory_.flush();
    walk();
  }
  return std::span(stacks_).first(stack_count_);
}

std::optional<std::array<uint64_t, 2>> Interpreter::words() const {
  if (word_.empty()) return std::nullopt;
  return std::array{field<uint64_t>(word_, 0), field<uint64_t>(word_, 8)};
}

/// False if the interpreter is gone.
bool Interpreter::take_snapshot(Threads threads) {
  memory_.queue(runtime_.exec_mark, exec_mark_);
  memory_.queue(runtime_.status(), status_);
  if (watched_) memory_.queue({*watched_, 16}, word_);
  if (threads == Threads::main && main_ != nullptr) {
    first_thread_.clear();
    main_->queue();
  } else {
    memory_.queue(runtime_.first_thread(), first_thread_);
    for (auto& [address, walker] : walkers_) walker.queue();
  }
  memory_.flush();
  return exec_mark_ == runtime_.exec_mark_bytes &&
         runtime_.running_interpreter(status_) == runtime_.interpreter;
}

void Interpreter::choose_walkers(Threads threads) {
  pending_.clear();
  if (main_ != nullptr) {
    const auto state = main_->state();
    if (!state || (state->id != preferred_ && state->id != runtime_.main_thread(status_)))
      main_ = nullptr;
  }
  if (first_thread_.empty() && main_ == nullptr) {
    // A fork has made another thread the main one, and the snapshot has only the former.
    walkers_.clear();
    first_thread_ = memory_.read(runtime_.first_thread());
  }
  if (!first_thread_.empty()) list_threads();
  if (threads == Threads::main) pending_.assign(main_ != nullptr ? 1 : 0, main_);
}

void Interpreter::list_threads() {
  std::map<uintptr_t, StackWalker> listed;
  StackWalker* main = nullptr;
  StackWalker* preferred = nullptr;
  uintptr_t address = field(first_thread_, 0);
  while (address != 0 && !listed.contains(address) && listed.size() < most_threads) {
    walkers_.try_emplace(address, memory_, runtime_, address);
    StackWalker& walker = listed.insert(walkers_.extract(address)).position->second;
    const auto state = walker.state();
    if (!state) break;
    // The oldest state comes last. Until a new thread starts, its state has its creator's id.
    if (state->id == runtime_.main_thread(status_)) main = &walker;
    if (state->id == preferred_) preferred = &walker;
    pending_.push_back(&walker);
    address = state->next;
  }
  if (address == 0 && (main_ == nullptr || preferred != nullptr))
    main_ = preferred != nullptr ? preferred : main;
  // A thread that ends cuts the list short, which must not lose the main thread behind it.
  for (auto each = walkers_.begin(); each != walkers_.end(); ++each) {
    if (&each->second != main_) continue;
    listed.insert(walkers_.extract(each));
    pending_.push_back(main_);
    break;
  }
  walkers_ = std::move(listed);
}

void Interpreter::walk() {
  codes_.begin_round();
  for (StackWalker* walker : pending_) walker->follow_links(codes_);
  codes_.check();
  std::erase_if(pending_, [&](StackWalker* walker) {
    if (stacks_.size() == stack_count_) stacks_.emplace_back();
    ThreadStack& stack = stacks_[stack_count_];
    if (!walker->resolve(codes_, stack.frames)) return false;
    if (stack.frames.empty()) return true;
    stack.thread = walker->id();
    stack.is_main = walker == main_;
    stack.gil = walker->gil(stack.is_main);
    ++stack_count_;
    return true;
  });
}

}  // namespace profrun::sampler
