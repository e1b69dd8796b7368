#include "agent/device_monitor.hpp"

#include "capture/nvml.hpp"

namespace profrun::agent {

void DeviceMonitor::on_step(std::chrono::nanoseconds now) {
  if (now < due_ || !ready_) return;
  due_ = now + std::chrono::seconds(1);
  try {
    if (!uuid_) uuid_ = capture::current_device_uuid();
  } catch (const std::runtime_error&) {
    ready_ = false;
  }
  if (!uuid_) return;
  ready_ = false;
  worker_.post([this, uuid = *uuid_] { sample(uuid); });
}

void DeviceMonitor::sample(const std::string& uuid) {
  try {
    const capture::DeviceReading reading = capture::read_device(uuid);
    outbox_.send(protocol::Device{reading.memory_used, reading.memory_total, reading.milliwatts,
                                  reading.clock_events, reading.megahertz, reading.max_megahertz});
    ready_ = true;
  } catch (const std::exception& error) {
    outbox_.send(protocol::Device{.problem = error.what()});
  }
}

}  // namespace profrun::agent
