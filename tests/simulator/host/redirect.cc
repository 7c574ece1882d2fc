// Makes a process load the simulated library wherever it asks for the real one. See rtld-audit(7).
#include <link.h>

#include <cstdlib>
#include <cstring>

extern "C" unsigned la_version(unsigned) { return 1; }

extern "C" char* la_objsearch(const char* name, uintptr_t*, unsigned) {
  char* const simulated = std::getenv("TF_SPLINE_SIMULATOR_LIBRARY");
  const bool same_name = simulated && std::strcmp(basename(name), basename(simulated)) == 0;
  return same_name ? simulated : const_cast<char*>(name);
}
