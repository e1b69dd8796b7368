#pragma once

#include <list>
#include <optional>
#include <string>

#include "launch/control/messages.hpp"
#include "launch/loop.hpp"
#include "protocol/scratch.hpp"
#include "sys/fd.hpp"

/// How `profrun ctl` talks to a launcher on its own host.
namespace profrun::launch {

/// None if no launcher listens there. Throws std::runtime_error if it does not answer.
std::optional<Answer> send_request(const protocol::Scratch& scratch, const Request& request);

class ControlServer {
 public:
  ControlServer(Loop& loop, protocol::Scratch scratch, RequestHandler handler);
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;
  ~ControlServer();

  void listen_again_if_deleted();

 private:
  struct Client {
    sys::Fd socket;
    Loop::Watch watch{};
    std::string received{};
  };

  void listen();
  void accept();
  /// Gives whether the connection can be dropped.
  bool serve(Client& client);

  Loop& loop_;
  RequestHandler handler_;
  protocol::Scratch scratch_;
  sys::Fd listener_;
  Loop::Watch watch_;
  std::list<Client> clients_;
};

}  // namespace profrun::launch
