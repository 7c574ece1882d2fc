"""Runs the ops' CUDA code on the CPU, by interpreting the PTX that nvcc compiled. See docs/gpu.md."""
