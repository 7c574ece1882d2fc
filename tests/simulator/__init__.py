"""Runs the ops' CUDA code on the CPU, by interpreting the PTX that nvcc made of it. See docs/gpu.md."""
