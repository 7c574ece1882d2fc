// What the simulator throws when a kernel misbehaves, or uses something that is not simulated.
#pragma once

#include <sstream>
#include <stdexcept>

namespace simulator {

struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(Parts... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Fault(message.str());
}

}  // namespace simulator
