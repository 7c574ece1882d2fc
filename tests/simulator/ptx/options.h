// The settings that tests/simulator/launcher.py passes in the environment.
#pragma once

#include <cstdlib>
#include <string>

namespace simulator {

inline std::string Setting(const std::string& name) {
  const char* value = std::getenv(("TF_SPLINE_SIMULATOR_" + name).c_str());
  return value ? value : "";
}

struct Options {
  std::string ptx = Setting("PTX");  // files, separated by colons
  std::string log = Setting("LOG");
  int architecture = std::atoi(Setting("ARCHITECTURE").c_str());
  bool reverse = !Setting("REVERSE").empty();
  bool sample = !Setting("SAMPLE").empty();
};

inline Options& GetOptions() {
  static Options* const options = new Options;
  return *options;
}

}  // namespace simulator
