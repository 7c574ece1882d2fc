// A program that only depends on //cc:ops must find each op, with its kernels, in TensorFlow's registries.
#include <iostream>
#include <set>
#include <string>
#include <vector>

#include "tensorflow/core/framework/kernel_def.pb.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

int main() {
#ifdef TFS_CUDA
  const std::set<std::string> wanted = {"CPU", "GPU"};
#else
  const std::set<std::string> wanted = {"CPU"};
#endif
  std::vector<tensorflow::OpDef> ops;
  tensorflow::OpRegistry::Global()->GetRegisteredOps(&ops);
  int found = 0, complete = 0;
  for (const tensorflow::OpDef& op : ops) {
    if (op.name().rfind("TfSpline", 0) != 0) continue;
    const tensorflow::KernelList kernels = tensorflow::GetRegisteredKernelsForOp(op.name());
    std::set<std::string> devices;
    for (const tensorflow::KernelDef& kernel : kernels.kernel()) devices.emplace(kernel.device_type());
    std::cout << op.name();
    for (const std::string& device : devices) std::cout << " " << device;
    std::cout << "\n";
    found += 1;
    complete += devices == wanted;
  }
  std::cout << complete << " of " << found << " ops have all their kernels.\n";
  return found > 0 && complete == found ? 0 : 1;
}
