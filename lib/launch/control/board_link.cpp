#include "launch/control/board_link.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include <boost/circular_buffer.hpp>

#include "launch/ingest/journal_clock.hpp"
#include "protocol/json_fields.hpp"
#include "store/board.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"
#include "sys/locked.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

/// Not the user's own id, which a network file system may map to another.
uid_t owner_of(const store::Claim& claim) {
  struct stat journal{};
  return ::fstat(claim.journal.get(), &journal) == 0 ? journal.st_uid : ::geteuid();
}

std::string board_text(const BoardLine& line) {
  return std::visit([](const auto& each) { return protocol::to_json(each); }, line);
}

/// Equal for two launchers' news of the same thing, though its details differ.
std::string subject_of(const BoardLine& line) {
  if (const auto* order = std::get_if<JobOrder>(&line)) return order->subject;
  const auto* evaluation = std::get_if<store::PeerEvaluation>(&line);
  return evaluation != nullptr ? std::to_string(evaluation->key) : board_text(line);
}

}  // namespace

struct Inbox {
  std::vector<BoardLine> lines;
  std::string problem;
};

struct BoardLink::Shared {
  explicit Shared(const store::Claim& claim)
      : directory(claim.directory),
        answer_name(claim.journal_path.filename()),
        board(directory, owner_of(claim)) {}

  void exchange(const std::vector<BoardLine>& news) try {
    take(board.read());
    if (unposted(news).empty()) return;
    board.append([&](const std::vector<std::string>& lines) {
      take(lines);
      return unposted(news);
    });
  } catch (const std::system_error&) {
    return;  // Whoever merges the snapshots makes up for news that was missed.
  } catch (const std::runtime_error& error) {
    if (!std::exchange(has_warned, true)) inbox->problem = error.what();
  }

  [[nodiscard]] bool is_posted(const BoardLine& line) const {
    return std::ranges::find(posted, subject_of(line)) != posted.end();
  }

  [[nodiscard]] std::vector<std::string> unposted(const std::vector<BoardLine>& news) const {
    std::vector<std::string> lines;
    for (const BoardLine& each : news) {
      if (!is_posted(each)) lines.push_back(board_text(each));
    }
    return lines;
  }

  void take(const std::vector<std::string>& lines) {
    for (const std::string& line : lines) take_line(line);
  }

  void take_line(const std::string& text) try {
    auto line = protocol::from_json<BoardLine>(text);
    // Without its folder, a request is old, or the user has seen it fail: it must not take effect
    // now.
    const auto* request = std::get_if<Request>(&line);
    if (request != nullptr && (request->id.find('/') != std::string::npos ||
                               !board.is_trusted(directory.answers(request->id))))
      return;
    if (is_posted(line)) return;
    posted.push_front(subject_of(line));
    inbox->lines.push_back(std::move(line));
  } catch (const std::invalid_argument&) {
    return;  // A torn line.
  }

  void answer(const std::string& request_id, const std::string& text) const try {
    sys::replace_file(directory.answers(request_id) / answer_name, text);
  } catch (const std::system_error&) {
    return;  // ctl has gone, or will say that this launcher did not answer.
  }

  // For the thread alone.
  const store::Directory directory;
  const std::string answer_name;
  store::Board board;
  boost::circular_buffer<std::string> posted{512};  ///< The subjects of the latest lines.
  bool has_warned = false;

  sys::Locked<Inbox> inbox;
};

BoardLink::BoardLink(const store::Claim& claim, const store::Header& header, Handlers handlers)
    : shared_(std::make_shared<Shared>(claim)),
      handlers_(std::move(handlers)),
      has_peers_(header.may_have_peers()),
      awaits_first_peer_(has_peers_ && header.launchers == 1),
      posting_delay_(header.launcher == 0 || header.launchers <= 16 ? 0s : 2s),
      next_look_(sys::monotonic_now() + 250ms) {
  if (awaits_first_peer_) tell(store::PeerJoined{shared_->answer_name}, true);
}

void BoardLink::tell(const BoardLine& news, bool is_urgent) {
  constexpr size_t max_unposted = 256;
  if (!has_peers_ || (!is_urgent && unposted_.size() >= max_unposted) ||
      (!unposted_.empty() && subject_of(unposted_.back().second) == subject_of(news)))
    return;
  unposted_.emplace_back(sys::monotonic_now() + (is_urgent ? 0s : posting_delay_), news);
  if (is_urgent) next_look_ = {};
}

void BoardLink::tell_of_timeout() {
  if (!has_peers_) return;
  own_timeout_ = journal_time();
  tell(Timeout{*own_timeout_}, true);
}

void BoardLink::tick() {
  const Inbox inbox = std::exchange(shared_->inbox.lock().value, {});
  const Time now = sys::monotonic_now();
  if (!inbox.problem.empty()) handlers_.on_problem(inbox.problem);
  for (const BoardLine& line : inbox.lines) {
    if (const auto* window = std::get_if<store::PeerWindow>(&line)) handlers_.on_news(*window);
    if (const auto* evaluation = std::get_if<store::PeerEvaluation>(&line))
      handlers_.on_news(*evaluation);
    if (const auto* peer = std::get_if<store::PeerJoined>(&line);
        peer != nullptr && peer->journal != shared_->answer_name &&
        std::exchange(awaits_first_peer_, false))
      handlers_.on_news(*peer);
    if (const auto* order = std::get_if<JobOrder>(&line)) handlers_.on_order(*order);
    if (const auto* timeout = std::get_if<Timeout>(&line);
        timeout != nullptr && timeout->at != own_timeout_)
      handlers_.on_timeout();
    if (const auto* request = std::get_if<Request>(&line)) serve(*request);
  }
  if (sys::monotonic_now() < next_look_ || !worker_.drain(0ms)) return;
  next_look_ = now + (now < alert_until_ ? 200ms : 1000ms);
  look(now);
}

void BoardLink::serve(const Request& request) {
  handlers_.on_request(request, [this, id = request.id](const Answer& answer) {
    worker_.post(
        [shared = shared_, id, text = protocol::to_json(answer)] { shared->answer(id, text); });
  });
  // After such a question, the order follows at once.
  if (request.action != Request::Action::status || !request.window) return;
  next_look_ = sys::monotonic_now();
  alert_until_ = next_look_ + 4s;
}

void BoardLink::look(Time due) {
  std::vector<BoardLine> news;
  std::erase_if(unposted_, [&](const auto& each) {
    if (each.first <= due) news.push_back(each.second);
    return each.first <= due;
  });
  worker_.post([shared = shared_, news = std::move(news)] { shared->exchange(news); });
}

void BoardLink::finish() {
  if (!unposted_.empty()) look(Time::max());
  worker_.drain(1s);
  if (own_timeout_) std::this_thread::sleep_for(*own_timeout_ + 2s - journal_time());
}

}  // namespace profrun::launch
