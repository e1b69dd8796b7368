#include "agent/device_monitor.hpp"

#include <utility>

#include "capture/backend.hpp"

namespace profrun::agent {

void DeviceMonitor::on_step(std::chrono::nanoseconds now) {
  if (now < due_ || !ready_) return;
  due_ = now + std::chrono::seconds(1);
  try {
    const int ordinal = ordinal_;
    if (std::exchange(uuid_ordinal_, ordinal) != ordinal || !uuid_)
      uuid_ = capture::device_uuid(ordinal >= 0 ? std::optional(ordinal) : std::nullopt);
  } catch (const std::runtime_error&) {
    ready_ = false;
  }
  if (!uuid_) return;
  ready_ = false;
  worker_.post([this, uuid = *uuid_] { sample(uuid); });
}

void DeviceMonitor::read_again() {
  if (!has_reading_) return;
  worker_.post([this] {
    if (device_) sample(device_->uuid());
  });
  finish();
}

void DeviceMonitor::sample(const std::string& uuid) {
  try {
    if (!device_ || device_->uuid() != uuid) device_.emplace(uuid);
    for (const protocol::Device& event : device_->read()) outbox_.send(event);
    has_reading_ = true;
    ready_ = true;
  } catch (const std::exception& error) {
    outbox_.send(protocol::Device{.problem = error.what()});
  }
}

}  // namespace profrun::agent
