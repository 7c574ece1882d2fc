"""What is compiled, how, and against what. Python and Bazel both read this file, so it must suit both."""

OLDEST_TENSORFLOW = (2, 21)
DEFAULT_TENSORFLOW = "tensorflow==2.22.*"  # for a user who has none yet
NUMPY = "numpy<2.6"  # TensorFlow admits later ones, but then fails to import.

# Compiled once, with TensorFlow's headers.
HOST_SOURCES = ["runtime/*.cc", "ops/*.cc"]

# Compiled once per instruction set. Those not named for the CPU are compiled for CUDA too.
KERNEL_SOURCES = ["spline/*.cc", "gaussian/*.cc", "graph/*.cc"]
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

# A binary also runs on the later minor versions of its architecture; newer GPUs compile the last one's PTX.
CUDA_ARCHITECTURES = [80, 90]
CUDA_FLAGS = (
    _LANGUAGE +
    ["-x", "cu", "-O3", "--extended-lambda", "--expt-relaxed-constexpr"] +
    ["-gencode=arch=compute_{0},code=sm_{0}".format(number) for number in CUDA_ARCHITECTURES] +
    ["-gencode=arch=compute_{0},code=compute_{0}".format(CUDA_ARCHITECTURES[-1])] +
    ["-Xcompiler=" + ",".join(_CODE)]
)
