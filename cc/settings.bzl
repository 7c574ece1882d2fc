"""What is compiled, how, and against what. Python and Bazel both read this file, so it must suit both."""

OLDEST_TENSORFLOW = (2, 21)
DEFAULT_TENSORFLOW = "tensorflow==2.22.*"  # for a user who has none yet
NUMPY = "numpy<2.6"  # TensorFlow admits later ones, but then fails to import.

# Compiled once, with TensorFlow's headers.
HOST_SOURCES = ["runtime/*.cc", "ops/*.cc"]

# Compiled once per instruction set. Those not named for the CPU are compiled for CUDA too.
KERNEL_SOURCES = ["spline/*.cc", "gaussian/*.cc", "graph/*.cc", "search/*.cc"]
CPU_ONLY_SOURCES = ["*/*_cpu.cc"]
CUDA_SOURCES = ["*/*_gpu.cu"]

_LANGUAGE = ["-std=c++17", "-DNDEBUG"]
_CODE = ["-fPIC", "-fvisibility=hidden"]
_CXX = _LANGUAGE + _CODE + ["-Wall", "-Wno-psabi"]

HOST_FLAGS = _CXX + ["-O1"]
KERNEL_FLAGS = _CXX + ["-O3", "-fno-trapping-math", "-fno-math-errno"]

# Narrowest first: the linker keeps the first copy of an inline function, which every processor must run.
# The flags decide which kernels a file defines, so each set undoes the wider ones of a user's -march.
# Other processors have only a baseline, without flags.
X86_INSTRUCTION_SETS = {
    "baseline": ["-mno-avx2"],
    "avx2": ["-mavx2", "-mfma", "-mno-avx512f"],
    "avx512": ["-mavx2", "-mfma", "-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw"],
}

# Those that nvcc knows are built: 70 needs nvcc 12. Each has instructions that the one before lacks (see
# runtime/tensor_core_gpu.h). A binary also runs on the later minor versions of its architecture, and newer GPUs
# compile the last one's PTX.
CUDA_ARCHITECTURES = [70, 75, 80, 90]
CUDA_FLAGS = (
    _LANGUAGE +
    ["-x", "cu", "-O3", "--extended-lambda", "--expt-relaxed-constexpr", "-Xfatbin=-compress-all"] +
    ["-Xcompiler=" + ",".join(_CODE)]
)
