// Stands in for the headers that cuda_runtime.h covers.
#include <cuda_runtime.h>
