//! A static graph to fused kernels, replayed as one CUDA graph.
