#pragma once

#include <exception>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "stats/observer.hpp"

namespace profrun::launch {

/// Keeps a failure of profrun's own from ending the job: each task that throws costs one warning.
class FaultGuard {
 public:
  explicit FaultGuard(std::function<void(const std::string&)> warn) : warn_(std::move(warn)) {}

  /// `task` completes "profrun failed at", as "writing reports" does.
  template <typename Work>
  void run(const char* task, const Work& work) {
    try {
      work();
    } catch (const std::exception& error) {
      report(task, error);
    }
  }

  void report(const std::string& task, const std::exception& error) {
    if (failed_tasks_.insert(task).second)
      warn_("profrun failed at " + task + ": " + error.what() + "; the job goes on");
  }

 private:
  std::function<void(const std::string&)> warn_;
  std::set<std::string> failed_tasks_;
};

/// Passes each of the fold's calls to every sink, in order. A sink that throws disturbs neither the
/// fold nor the other sinks, and still gets the later calls.
class SinkList : public stats::Observer {
 public:
  struct Sink {
    const char* task;
    stats::Observer& observer;
  };

  SinkList(FaultGuard& guard, std::vector<Sink> sinks) : guard_(guard), sinks_(std::move(sinks)) {}

  void on_hello(int rank, const protocol::Hello& hello) override {
    call(&Observer::on_hello, rank, hello);
  }
  void on_step(const stats::FoldedStep& step) override { call(&Observer::on_step, step); }
  void on_late(const stats::LateMetrics& late) override { call(&Observer::on_late, late); }
  void on_device_time(const stats::DeviceTimedStep& step) override {
    call(&Observer::on_device_time, step);
  }
  void on_exit(int rank, const protocol::Exit& exit) override {
    call(&Observer::on_exit, rank, exit);
  }
  void on_stall(int rank, bool on) override { call(&Observer::on_stall, rank, on); }
  void on_activity() override { call(&Observer::on_activity); }
  void on_replaced(int rank, protocol::Stage stage) override {
    call(&Observer::on_replaced, rank, stage);
  }
  void on_profile(std::optional<int> rank, bool start) override {
    call(&Observer::on_profile, rank, start);
  }
  void on_slow(const stats::SlowSpell& spell) override { call(&Observer::on_slow, spell); }
  void on_window_closed(const store::PeerWindow& window) override {
    call(&Observer::on_window_closed, window);
  }
  void on_evaluation(const store::PeerEvaluation& evaluation) override {
    call(&Observer::on_evaluation, evaluation);
  }
  void on_window_done() override { call(&Observer::on_window_done); }
  void on_warning(const std::string& text) override { call(&Observer::on_warning, text); }

 private:
  template <typename Method, typename... Arguments>
  void call(Method method, const Arguments&... arguments) {
    for (const Sink& sink : sinks_)
      guard_.run(sink.task, [&] { (sink.observer.*method)(arguments...); });
  }

  FaultGuard& guard_;
  std::vector<Sink> sinks_;
};

}  // namespace profrun::launch
