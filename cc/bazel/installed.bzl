"""Repositories of the TensorFlow and the CUDA toolkit that cc/probe.py finds on this machine."""

def _probe(ctx, subject):
    python = ctx.os.environ.get("PYTHON", "python3")
    answer = ctx.execute([python, ctx.path(Label("//cc:probe.py")), subject])
    if answer.return_code:
        fail(answer.stderr)
    return json.decode(answer.stdout)

def _values(flags, option):
    return [flag.removeprefix(option) for flag in flags if flag.startswith(option)]

def _tensorflow(ctx):
    found = _probe(ctx, "tensorflow")
    if not found:
        fail("python3 has no TensorFlow. Activate an environment with one, or pass --repo_env=PYTHON=PATH.")
    [headers] = _values(found["compile_flags"], "-I")
    [folder] = _values(found["link_flags"], "-L")
    [library] = _values(found["link_flags"], "-l:")
    ctx.symlink(headers, "include")
    ctx.symlink(folder + "/" + library, library)
    ctx.file("BUILD.bazel", _TENSORFLOW % (library, _values(found["compile_flags"], "-D")))

_TENSORFLOW = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "framework",
    srcs = [%r],
    hdrs = glob(["include/**"]),
    defines = %r,
    includes = ["include"],
    visibility = ["//visibility:public"],
)
"""

def _cuda(ctx):
    found = _probe(ctx, "cuda")
    if not found:
        fail("The CUDA kernels need nvcc 12 or 13. Put it on PATH, or pass --repo_env=NVCC=PATH.")
    runtimes = [ctx.path(folder + "/libcudart_static.a") for folder in found["library_folders"]]
    ctx.symlink([path for path in runtimes if path.exists][0], "libcudart_static.a")

    # Not a link, since nvcc looks for its toolkit beside the name by which it was called.
    command = '"%s" %s' % (found["nvcc"], " ".join(found["flags"]))
    ctx.file("nvcc", '#!/bin/sh\n# %s\nexec %s "$@"\n' % (found["description"], command))
    ctx.file("BUILD.bazel", _CUDA % repr(found["defines"]))

_CUDA = """
load("@rules_cc//cc:defs.bzl", "cc_library")

exports_files(["nvcc"])

cc_library(
    name = "runtime",
    srcs = ["libcudart_static.a"],
    defines = %s,
    linkopts = ["-ldl", "-lpthread", "-lrt"],
    visibility = ["//visibility:public"],
)
"""

installed_tensorflow = repository_rule(_tensorflow, environ = ["PATH", "PYTHON"], local = True)
installed_cuda = repository_rule(_cuda, environ = ["PATH", "PYTHON", "NVCC", "CUDA_HOME"], local = True)
